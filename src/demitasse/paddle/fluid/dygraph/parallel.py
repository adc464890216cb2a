"""What programs for several devices call, as it is for one process."""

import os
from dataclasses import dataclass, field
from typing import Any

from demitasse.core.errors import DTypeError
from demitasse.ops.rules import whole_number
from demitasse.paddle.fluid.dygraph.layers import Layer
from demitasse.paddle.fluid.layer_helper import Var
from demitasse.paddle.unsupported import NotSupportedError, refusing

__all__ = ["DataParallel", "Env", "ParallelEnv", "ParallelStrategy", "prepare_context"]
__getattr__ = refusing(__name__, __all__)


def _number(variable: str, default: int) -> int:
    given = os.environ.get(variable) or str(default)
    return whole_number(int(given) if given.isdecimal() else given, variable)


class ParallelEnv:
    """This process's place among the trainers, from the variables that a launcher sets."""

    def __init__(self) -> None:
        self.nranks, self.local_rank = _number("PADDLE_TRAINERS_NUM", 1), _number("PADDLE_TRAINER_ID", 0)
        self.dev_id = _number("FLAGS_selected_gpus", 0)
        self.trainer_endpoints = os.environ.get("PADDLE_TRAINER_ENDPOINTS", "").split(",")
        self.current_endpoint = os.environ.get("PADDLE_CURRENT_ENDPOINT", "")


Env = ParallelEnv


@dataclass
class ParallelStrategy:
    """The trainers that work together."""

    nranks: int = 1
    local_rank: int = 0
    trainer_endpoints: list[str] = field(default_factory=list)
    current_endpoint: str = ""


def prepare_context(strategy: ParallelStrategy | None = None) -> ParallelStrategy:
    """The strategy to give DataParallel."""
    if strategy is None:
        env = ParallelEnv()
        strategy = ParallelStrategy(env.nranks, env.local_rank, env.trainer_endpoints, env.current_endpoint)
    if strategy.nranks > 1:  # each would train a model of its own, in silence
        raise NotSupportedError(f"training in {strategy.nranks} processes is not supported; start just one")
    return strategy


class DataParallel(Layer):
    """Computes what `layers` does, and has the same state dict."""

    def __init__(self, layers: Layer, strategy: ParallelStrategy | None) -> None:
        if not isinstance(layers, Layer):
            raise DTypeError(f"DataParallel got a {type(layers).__name__}, but needs a Layer")
        super().__init__(f"{layers.full_name()}_data_parallel")
        self._layers, self._strategy = layers, prepare_context(strategy)

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        return self._layers(*inputs, **kwargs)

    def scale_loss(self, loss: Var) -> Var:
        """The loss over the number of trainers, which is one."""
        return loss

    def apply_collective_grads(self) -> None:
        """One trainer's gradients are already the sum over all."""

    def state_dict(
        self,
        destination: dict[str, Var] | None = None,
        include_sublayers: bool = True,
        structured_name_prefix: str = "",
    ) -> dict[str, Var]:
        return self._layers.state_dict(destination, include_sublayers, structured_name_prefix)
