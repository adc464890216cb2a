"""Of Fluid's rewriters of programs, those that need no parameter servers."""

import sys
from collections.abc import Sized
from typing import Any

from demitasse.ops.rules import whole_number
from demitasse.paddle import processes
from demitasse.paddle.fluid.graph.members import Refusing
from demitasse.paddle.fluid.releases import memory_optimize
from demitasse.paddle.unsupported import NotSupportedError, refusing

__all__ = ["DistributeTranspiler", "DistributeTranspilerConfig", "memory_optimize"]
__getattr__ = refusing(__name__, __all__)

memory_optimization_transpiler = sys.modules[__name__]  # the module that held it in 1.8


class DistributeTranspilerConfig:
    """Its `mode` needs to be set to "nccl2" or "collective"."""

    mode = "pserver"


class DistributeTranspiler(Refusing):
    """Makes the script one of several trainers. The Executor combines their gradients, so no program changes."""

    def __init__(self, config: DistributeTranspilerConfig | None = None) -> None:
        self.config = config or DistributeTranspilerConfig()

    def transpile(
        self, trainer_id: int, program: Any = None, pservers: str = "", trainers: Any = 1, *args: Any, **kwargs: Any
    ) -> None:
        """`trainers` is their endpoints, as a list or with commas between them. Only their number matters."""
        if self.config.mode not in ("nccl2", "collective"):
            raise NotSupportedError("parameter servers are not supported; set the config's mode to 'nccl2'")
        if getattr(self.config, "collective_mode", None) == "local_sgd":
            raise NotSupportedError("the collective_mode local_sgd is not supported")
        endpoints = trainers.split(",") if isinstance(trainers, str) else trainers
        processes.trainers(len(endpoints) if isinstance(endpoints, Sized) else whole_number(trainers, "trainers", 1))
