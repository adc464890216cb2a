"""Dygraph on several trainers, each of which reads its own batches."""

import os
from dataclasses import dataclass, field
from typing import Any

from demitasse.core.context import context
from demitasse.core.errors import DTypeError
from demitasse.core.wording import a_type
from demitasse.paddle import processes
from demitasse.paddle.fluid.dygraph.layers import Layer
from demitasse.paddle.fluid.graph.defaults import mode
from demitasse.paddle.fluid.layer_helper import Var
from demitasse.paddle.unsupported import refusing
from demitasse.ranks import count, rank
from demitasse.ranks.aligning import align, require_same_update, set_apart
from demitasse.ranks.collectives import combined
from demitasse.ranks.group import Group

__all__ = ["DataParallel", "Env", "ParallelEnv", "ParallelStrategy", "prepare_context"]
__getattr__ = refusing(__name__, __all__)


class ParallelEnv:
    """This process's place among the trainers."""

    def __init__(self) -> None:
        ranks = processes.trainers()
        self.nranks, self.local_rank = count(), rank()
        self.dev_id = processes.from_environment(processes.SELECTED_GPUS, ranks.local_rank if ranks else 0)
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
    processes.trainers(strategy.nranks)
    return strategy


class DataParallel(Layer):
    """Computes what `layers` does, and has the same state dict. Its first call takes the first trainer's weights."""

    def __init__(self, layers: Layer, strategy: ParallelStrategy | None) -> None:
        if not isinstance(layers, Layer):
            raise DTypeError(f"DataParallel got {a_type(layers)}, but needs a Layer")
        super().__init__(f"{layers.full_name()}_data_parallel")
        self._layers, self._strategy = layers, prepare_context(strategy)
        self._ranks, self._aligned = processes.trainers(), 0
        if self._ranks:
            set_apart(self._ranks, mode.tracer.stream())

    def _align(self, ranks: Group) -> None:
        """A Layer that makes parameters at its first call has more afterwards."""
        state = {f"parameter {number}": p._variable for number, p in enumerate(self._layers.parameters())}
        if len(state) != self._aligned:
            if context.trace and mode.tracer.step:  # this call is no guide to the next
                mode.tracer.step.note_new_parameter()
            align(ranks, state, [type(layer).__name__ for layer in self._layers.sublayers()])
            self._aligned = len(state)

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        if self._ranks and not self._aligned and mode.tracer._train_mode:
            self._align(self._ranks)
        return self._layers(*inputs, **kwargs)

    def scale_loss(self, loss: Var) -> Var:
        """The loss over the number of trainers, so that the sum of their gradients is a mean."""
        return loss / self._ranks.count if self._ranks else loss

    def apply_collective_grads(self) -> None:
        """Replace each parameter's gradient by its sum over the trainers."""
        if self._ranks is None:
            return
        named = dict(self._layers.named_parameters())
        processes.note_summed(p._variable for p in named.values())
        with self._ranks.together():
            self._align(self._ranks)
            found = {name: g for name, p in named.items() if (g := p._gradient()) is not None}
            require_same_update(self._ranks, list(found))
            for name, gradient in combined(self._ranks, found, weight=1).items():
                holder = named[name]._holder
                if context.trace and mode.tracer.step:
                    mode.tracer.step.note_gradient(holder)
                holder.gradient = gradient

    def state_dict(
        self,
        destination: dict[str, Var] | None = None,
        include_sublayers: bool = True,
        structured_name_prefix: str = "",
    ) -> dict[str, Var]:
        return self._layers.state_dict(destination, include_sublayers, structured_name_prefix)
