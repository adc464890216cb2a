"""Trainers that each read their own batches, and step by the mean of their gradients."""

from typing import Any

from demitasse.paddle import processes
from demitasse.paddle.fluid import io
from demitasse.paddle.fluid.compiler import BuildStrategy, ExecutionStrategy, require_plain
from demitasse.paddle.fluid.graph.defaults import default_startup_program
from demitasse.paddle.fluid.graph.program import Program
from demitasse.paddle.fluid.incubate.fleet.base.role_maker import Role
from demitasse.paddle.unsupported import NotSupportedError, refusing

__all__ = ["DistributedStrategy", "fleet"]
__getattr__ = refusing(__name__, __all__)


class DistributedStrategy(BuildStrategy):
    """Options that only tuned the traffic or the memory have no effect. Those that change results are refused."""

    def __init__(self) -> None:
        super().__init__()
        self.use_local_sgd = self.use_dist_fc = self.use_amp = False
        self.mode, self.exec_strategy = "nccl2", ExecutionStrategy()


class Collective(Role):
    """`minimize` sets the programs."""

    main_program: Program | None = None
    startup_program: Program | None = None
    _origin_program: Program | None = None

    def init(self, role_maker: Role | None = None) -> None:
        """Join the other trainers."""
        processes.trainers()

    def barrier_worker(self) -> None:
        """Wait until every trainer has come here."""
        if ranks := processes.trainers():
            ranks.meet("at fleet.barrier_worker", unhurried=True)

    def distributed_optimizer(self, optimizer: Any, strategy: DistributedStrategy | None = None) -> "_Optimizer":
        """Return an optimizer whose `minimize` sets `main_program` and `startup_program`."""
        processes.trainers()
        require_plain(strategy)
        for option in "use_local_sgd", "use_dist_fc", "use_amp":
            if getattr(strategy, option, False):
                raise NotSupportedError(f"DistributedStrategy's {option} is not supported")
        return _Optimizer(optimizer)

    def save_persistables(
        self, executor: Any, dirname: str, main_program: Program | None = None, filename: str | None = None
    ) -> None:
        """`io.save_persistables`, by default of `main_program`."""
        io.save_persistables(executor, dirname, main_program or self.main_program, filename)

    def save_inference_model(
        self,
        executor: Any,
        dirname: str,
        feeded_var_names: Any = None,
        target_vars: Any = None,
        main_program: Program | None = None,
        export_for_deployment: bool = True,
    ) -> None:
        """`io.save_inference_model`, by default of `main_program`."""
        program = main_program or self.main_program
        io.save_inference_model(
            dirname, feeded_var_names, target_vars, executor, program, export_for_deployment=export_for_deployment
        )


class _Optimizer:
    """The Executor combines the gradients, so the program stays as it is."""

    def __init__(self, optimizer: Any) -> None:
        self._optimizer = optimizer

    def __getattr__(self, name: str) -> Any:
        return getattr(self._optimizer, name)

    def minimize(self, loss: Any, startup_program: Program | None = None, *args: Any, **kwargs: Any) -> Any:
        fleet.main_program = fleet._origin_program = loss.block.program
        fleet.startup_program = startup_program or default_startup_program()
        return self._optimizer.minimize(loss, startup_program, *args, **kwargs)


fleet = Collective()
