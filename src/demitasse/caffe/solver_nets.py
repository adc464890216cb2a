"""The training net and the test nets that a solver's settings name."""

from typing import Any

from demitasse.caffe import loading, log
from demitasse.caffe.errors import DefinitionError, SettingError
from demitasse.caffe.net import Net
from demitasse.caffe.proto import caffe_pb2

_TRAIN_SOURCES = "net", "net_param", "train_net", "train_net_param"


def check_sources(param: Any) -> None:
    given = list(filter(param.HasField, _TRAIN_SOURCES))
    if len(given) != 1:
        found = " and ".join(given) or "no training net"
        raise DefinitionError(f"it has {found}, but needs exactly one of {', '.join(_TRAIN_SOURCES)}")
    named, counts = len(param.test_net_param) + len(param.test_net), len(param.test_iter)
    if counts < named or (counts > named and given[0].startswith("train")):
        problem = f"it has `test_iter` {counts} times, but needs it once for each of {named} test nets"
        raise SettingError(problem, "test_iter")
    if min(param.test_iter, default=0) < 0:
        raise SettingError(f"got `test_iter: {min(param.test_iter)}`, but needs a number of batches", "test_iter")
    if len(param.test_state) not in (0, counts):
        raise SettingError(f"it has `test_state` {len(param.test_state)} times, but {counts} test nets", "test_state")
    if counts and param.test_interval <= 0:
        raise SettingError("it has test nets, so it needs a `test_interval` above 0", "test_interval")


def make_nets(param: Any) -> tuple[Net, list[Net]]:
    source = getattr(param, next(filter(param.HasField, _TRAIN_SOURCES)))
    log.info(f"Creating training net from {_described(source)}")
    net, test_nets = _net(source, caffe_pb2.TRAIN, param.train_state), []
    sources = [*param.test_net_param, *param.test_net]
    for index, source in enumerate(sources + [source] * (len(param.test_iter) - len(sources))):  # noqa: B020
        log.info(f"Creating test net (#{index}) specified by {_described(source)}")
        state = param.test_state[index] if param.test_state else caffe_pb2.NetState()
        test_nets.append(_net(source, caffe_pb2.TEST, state))
        test_nets[-1].debug_info = param.debug_info
    paths = [path.strip() for paths in param.weights for path in paths.split(",")]
    for path in paths:
        log.info(f"Finetuning from {path}")
    loading.load([each._assembly for each in (net, *test_nets)], paths)
    return net, test_nets


def _described(source: Any) -> str:
    return f"net file: {source}" if isinstance(source, str) else "the solver's own text"


def _net(source: Any, phase: int, state: Any) -> Net:
    """The net's own state goes before the phase, and the solver's before both."""
    message, merged = Net._read(source), caffe_pb2.NetState(phase=phase)
    merged.MergeFrom(message.state)
    merged.MergeFrom(state)
    message.state.CopyFrom(merged)
    return Net(message)
