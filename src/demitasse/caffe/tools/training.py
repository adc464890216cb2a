"""`caffe train`"""

import os
from argparse import Namespace

from demitasse.caffe import log, settings
from demitasse.caffe.errors import UsageError
from demitasse.caffe.proto import caffe_pb2
from demitasse.caffe.solver import read_settings, solver_of
from demitasse.caffe.tools import devices
from demitasse.caffe.tools.flags import listed
from demitasse.caffe.tools.signals import requested_by_signals
from demitasse.core.errors import DemitasseError


def train(flags: Namespace) -> None:
    """Run the solver that the flags describe to its end, or until a signal stops it."""
    if flags.snapshot and flags.weights:
        raise UsageError("-snapshot goes on with a run and -weights starts a new one; give only one")
    param = read_settings(flags.solver)
    _apply_flags(param, flags)
    if not flags.gpu and param.HasField("solver_mode") and param.solver_mode == caffe_pb2.SolverParameter.GPU:
        try:
            settings.set_device(param.device_id)
            settings.set_mode_gpu()
        except DemitasseError:
            problem = f"{flags.solver} says solver_mode: GPU, but there is no GPU to use"
            log.warning(f"{problem}; training on the CPU. `caffe device_query -gpu {param.device_id}` says why")
    devices.choose(flags.gpu)
    if (count := settings.solver_count()) > 1:
        log.info(f"Training on {count} ranks, each with a batch of its own")

    with requested_by_signals(flags.sigint_effect, flags.sighup_effect) as requested_action:
        solver = solver_of(param, flags.solver)
        solver.requested_action = requested_action
        if flags.snapshot:
            log.info(f"Resuming from {flags.snapshot}")
            solver.restore(_state_file(flags.snapshot))
        log.info("Starting Optimization")
        solver.solve()
    log.info("Optimization Done.")


def _apply_flags(param: caffe_pb2.SolverParameter, flags: Namespace) -> None:
    if param.train_state.level and not flags.level:
        level = param.train_state.level
        log.warning(f"as in Caffe, -level (0) replaces the level in the train_state of {flags.solver} ({level})")
    param.train_state.level = flags.level
    param.train_state.stage.extend(listed(flags.stage))
    if flags.snapshot or flags.weights:
        param.weights[:] = listed(flags.weights)


def _state_file(path: str) -> str:
    """BVLC's own examples/cifar10/train_full.sh leaves the `.h5` off the states that it has written."""
    if not os.path.exists(path) and os.path.isfile(f"{path}.h5"):
        log.warning(f"there is no file {path}; using {path}.h5")
        return f"{path}.h5"
    return path
