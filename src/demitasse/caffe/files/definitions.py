"""Nets and solvers, from a prototxt or a message, in today's form."""

from collections.abc import Collection
from typing import Any

from google.protobuf import text_format
from google.protobuf.message import Message

from demitasse.caffe.errors import DefinitionError, UsageError
from demitasse.caffe.files import text
from demitasse.caffe.files.extensions import extended, is_ours
from demitasse.caffe.files.opening import PathLike
from demitasse.caffe.files.outline import Entry
from demitasse.caffe.files.places import located, place_of, set_place
from demitasse.caffe.files.upgrade import upgrade_net, upgrade_solver
from demitasse.caffe.proto import caffe_pb2
from demitasse.caffe.proto.schema import converted
from demitasse.core.wording import with_article


def read_net(source: PathLike | Message, known_types: Collection[str]) -> caffe_pb2.NetParameter:
    """Return an upgraded copy of a net, whose layers know their places.

    `known_types` only serves the error for a text that cannot be parsed, which lists the layers of other types.
    """
    net = _read(source, "NetParameter", known_types)
    _check_inputs_have_shapes(net)
    upgrade_net(net)
    return net


def read_solver(source: PathLike | Message, known_types: Collection[str]) -> caffe_pb2.SolverParameter:
    """Return an upgraded copy of a solver. The nets written inside it are as from `read_net`."""
    solver = _read(source, "SolverParameter", known_types)
    upgrade_solver(solver)
    return solver


def parse_text(path: PathLike, message_class: Any) -> Any:
    """Return the message in a text file just as it is: not upgraded, and without places."""
    return text.parse_file(path, message_class)[0]


def _read(source: PathLike | Message, name: str, known_types: Collection[str]) -> Any:
    if isinstance(source, Message):
        return _copy(source, name, known_types)
    parsed, root = text.parse_file(source, extended(name), known_types)
    message = converted(parsed, getattr(caffe_pb2, name))
    (_place_net if name == "NetParameter" else _place_solver)(message, root, str(source))
    return message


def _copy(message: Any, name: str, known_types: Collection[str]) -> Any:
    if message.DESCRIPTOR.name != name:
        raise UsageError(f"got {with_article(message.DESCRIPTOR.name)}, but needs a {name} or the path of a prototxt")
    if not message.IsInitialized():
        raise DefinitionError(f"the {name} lacks {' and '.join(message.FindInitializationErrors())}")
    if not is_ours(message):  # a fork's numbers may mean other fields here, so go by the names
        message = text.parse(text_format.MessageToString(message), f"<{name}>", extended(name), known_types)[0]
    return converted(message, getattr(caffe_pb2, name))


def _place_net(net: caffe_pb2.NetParameter, block: Entry, origin: str) -> None:
    """The net's own place is that of its inputs, which the Input layer made of them takes over."""
    for entry in block.all("input")[:1]:
        set_place(net, f"{origin}:{entry.line}")
    for name in ("layer", "layers"):
        for layer, entry in zip(getattr(net, name), _blocks(block, name), strict=False):
            set_place(layer, f"{origin}:{entry.line}")


def _place_solver(solver: caffe_pb2.SolverParameter, root: Entry, origin: str) -> None:
    for entry in root.all("solver_type"):
        if solver.HasField("type"):  # the one mistake that an upgrade can find
            set_place(solver, f"{origin}:{entry.line}")
    for entry in root.all("net_param", "train_net_param"):
        _place_net(getattr(solver, entry.name), entry, origin)
    for net, entry in zip(solver.test_net_param, _blocks(root, "test_net_param"), strict=False):
        _place_net(net, entry, origin)


def _blocks(parent: Entry, name: str) -> list[Entry]:
    return [entry for entry in parent.all(name) if entry.is_block]


def _check_inputs_have_shapes(net: caffe_pb2.NetParameter) -> None:
    """An upgrade drops inputs without a shape, and their readers would then be blamed."""
    if net.input and not net.input_shape and not net.input_dim:
        layers = [*net.layer, *net.layers]
        unmade = {name for layer in layers for name in layer.bottom} - {name for layer in layers for name in layer.top}
        for name in filter(unmade.__contains__, net.input):
            raise DefinitionError(
                located(f"input {name} has no shape; add `input_shape {{ dim: ... }}`", place_of(net))
            )
