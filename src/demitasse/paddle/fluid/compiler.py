"""Fluid's ways to ask for a faster program. Every program is compiled anyway, so they only carry it."""

import enum
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from demitasse.core.errors import DemitasseWarning, DTypeError
from demitasse.paddle.fluid.graph.blame import user_line
from demitasse.paddle.fluid.graph.members import Refusing
from demitasse.paddle.fluid.graph.operators import as_list, name_of
from demitasse.paddle.fluid.graph.program import Program
from demitasse.paddle.fluid.running.places import Place, cpu_places
from demitasse.paddle.unsupported import NotSupportedError, refusing

__all__ = ["BuildStrategy", "CompiledProgram", "ExecutionStrategy"]
__getattr__ = refusing(__name__, __all__)


@dataclass(slots=True)
class ExecutionStrategy:
    """None of these changes a result."""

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
    """A program, for `Executor.run`."""

    def __init__(self, program_or_graph: Program, build_strategy: BuildStrategy | None = None) -> None:
        if not isinstance(program_or_graph, Program):
            raise DTypeError(f"CompiledProgram got a {type(program_or_graph).__name__}, but needs a Program")
        self._program, self._places = program_or_graph, 1  # a run takes a started reader's batch for each place
        _require_plain(build_strategy)

    def with_data_parallel(
        self,
        loss_name: str | None = None,
        build_strategy: BuildStrategy | None = None,
        exec_strategy: ExecutionStrategy | None = None,
        share_vars_from: Any = None,
        places: Sequence[Place] | None = None,
    ) -> "CompiledProgram":
        """The places' feeds are joined into one batch, which all cores share."""
        _require_plain(build_strategy)
        self._places = len(as_list(places) or cpu_places())
        loss = None if loss_name is None else self._program.global_block().var(name_of(loss_name))
        if self._places > 1 and loss is not None and loss.op and loss.op.type == "reduce_sum":
            message = (
                f"the loss {loss.name} is a sum, which PaddlePaddle would average over the {self._places} places. "
            )
            message += f"Here they make one batch, so its gradient is {self._places} times as large; scale it to match"
            warnings.warn_explicit(message, DemitasseWarning, *user_line())
        return self


def _require_plain(strategy: BuildStrategy | None) -> None:
    if strategy and strategy.gradient_scale_strategy is not BuildStrategy.GradientScaleStrategy.CoeffNumDevice:
        raise NotSupportedError(f"{strategy.gradient_scale_strategy} is not supported; scale the loss instead")
    if strategy and strategy.num_trainers > 1:
        raise NotSupportedError("several trainers are not supported")
