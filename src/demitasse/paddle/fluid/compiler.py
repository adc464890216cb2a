"""Fluid's ways to ask for a faster program. Every program is compiled anyway, so they only carry it."""

import enum
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from demitasse.core.errors import DTypeError
from demitasse.core.warning import warn
from demitasse.core.wording import a_type
from demitasse.paddle import processes
from demitasse.paddle.fluid.graph.members import Refusing
from demitasse.paddle.fluid.graph.operators import as_list, name_of
from demitasse.paddle.fluid.graph.program import Program
from demitasse.paddle.fluid.running.places import CUDAPlace, Place, cpu_places, cuda_places
from demitasse.paddle.unsupported import NotSupportedError, refusing
from demitasse.ranks.joining import group

__all__ = ["BuildStrategy", "CompiledProgram", "ExecutionStrategy"]
__getattr__ = refusing(__name__, __all__)


@dataclass(slots=True)
class ExecutionStrategy:
    """PaddlePaddle's options for running on several places. None of them changes a result."""

    allow_op_delay: bool = False
    num_iteration_per_drop_scope: int = 1
    num_iteration_per_run: int = 1
    num_threads: int = 0
    use_cuda: bool = False
    use_experimental_executor: bool = False
    use_thread_barrier: bool = False


@dataclass(slots=True)
class BuildStrategy:
    """Only `gradient_scale_strategy` could change a result, and it has to stay as it is."""

    class ReduceStrategy(enum.Enum):
        AllReduce, Reduce = range(2)

    class GradientScaleStrategy(enum.Enum):
        CoeffNumDevice, One, Customized = range(3)

    gradient_scale_strategy: GradientScaleStrategy = GradientScaleStrategy.CoeffNumDevice
    reduce_strategy: ReduceStrategy = ReduceStrategy.AllReduce
    cache_runtime_context: bool = False
    debug_graphviz_path: str = ""
    enable_auto_fusion: bool = False
    enable_backward_optimizer_op_deps: bool = True
    enable_inplace: bool = True
    enable_sequential_execution: bool = False
    fuse_all_optimizer_ops: bool = False
    fuse_all_reduce_ops: bool | None = None
    fuse_bn_act_ops: bool = False
    fuse_broadcast_ops: bool | None = None
    fuse_elewise_add_act_ops: bool = False
    fuse_relu_depthwise_conv: bool = False
    memory_optimize: bool | None = None
    nccl_comm_num: int = 1
    num_trainers: int = 1
    remove_unnecessary_lock: bool = True
    sync_batch_norm: bool = False
    trainer_id: int = 0
    trainers_endpoints: list[str] = field(default_factory=list)


class CompiledProgram(Refusing):
    """A program, for `Executor.run`. Every program is compiled anyway, so this makes it no faster."""

    _takes_every_gpu = False  # if an Executor on a GPU runs it

    def __init__(self, program_or_graph: Program, build_strategy: BuildStrategy | None = None) -> None:
        if not isinstance(program_or_graph, Program):
            raise DTypeError(f"CompiledProgram got {a_type(program_or_graph)}, but needs a Program")
        self._program, self._places = program_or_graph, 1  # a run takes a started reader's batch for each place
        require_plain(build_strategy)

    def with_data_parallel(
        self,
        loss_name: str | None = None,
        build_strategy: BuildStrategy | None = None,
        exec_strategy: ExecutionStrategy | None = None,
        share_vars_from: Any = None,
        places: Sequence[Place] | None = None,
    ) -> "CompiledProgram":
        """The places' feeds are joined into one batch, which all cores share. Several GPUs get a rank each."""
        require_plain(build_strategy)
        self._takes_every_gpu = loss_name is not None and places is None
        if loss_name is not None:
            gpus = {place.device_id for place in as_list(places) if isinstance(place, CUDAPlace)}
            processes.spread_over(sorted(gpus), "with_data_parallel")
        self._places = len(as_list(places) or cpu_places())
        loss = None if loss_name is None else self._program.global_block().var(name_of(loss_name))
        if self._places > 1 and loss is not None and loss.op and loss.op.type == "reduce_sum":
            message = (
                f"the loss {loss.name} is a sum, which PaddlePaddle would average over the {self._places} places. "
            )
            message += f"Here they make one batch, so its gradient is {self._places} times as large; scale it to match"
            warn(message)
        return self

    def _for_place(self, place: Place) -> tuple[Program, int]:
        """The program and its number of places."""
        if self._takes_every_gpu and isinstance(place, CUDAPlace):
            cards = [each.device_id for each in cuda_places()]
            self._takes_every_gpu, self._places = False, len(cards)
            processes.spread_over(cards, "with_data_parallel")
        return self._program, self._places


def require_plain(strategy: BuildStrategy | None) -> None:
    if strategy and strategy.gradient_scale_strategy is not BuildStrategy.GradientScaleStrategy.CoeffNumDevice:
        raise NotSupportedError(f"{strategy.gradient_scale_strategy} is not supported; scale the loss instead")
    if strategy and strategy.num_trainers > 1:
        processes.trainers(strategy.num_trainers)
    if strategy and strategy.sync_batch_norm and group():
        message = "sync_batch_norm has no effect: each rank normalises by the statistics of its own share"
        warn(message)
