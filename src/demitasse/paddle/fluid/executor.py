"""Running programs."""

from collections.abc import Sequence
from typing import Any

from demitasse.core.errors import DTypeError
from demitasse.core.wording import a_type
from demitasse.paddle import processes
from demitasse.paddle.fluid.compiler import BuildStrategy, CompiledProgram, ExecutionStrategy
from demitasse.paddle.fluid.graph.defaults import default_main_program
from demitasse.paddle.fluid.graph.lowering import TensorArray
from demitasse.paddle.fluid.graph.members import Refusing
from demitasse.paddle.fluid.graph.operators import Operator, as_list, name_of
from demitasse.paddle.fluid.graph.program import Program
from demitasse.paddle.fluid.running.feeds import Feed, fed_values
from demitasse.paddle.fluid.running.lod_tensor import LoDTensor, fetched_array
from demitasse.paddle.fluid.running.places import (
    CPUPlace,
    CUDAPlace,
    Place,
    cpu_places,
    cuda_places,
    default_place,
    require_place,
    running_at,
)
from demitasse.paddle.fluid.running.run import Run, warn_of_unreached
from demitasse.paddle.fluid.running.scope import Scope, global_scope, scope_guard
from demitasse.paddle.fluid.running.shared_run import SharedRun
from demitasse.paddle.unsupported import refusing
from demitasse.ranks.joining import group

__all__ = ["Executor", "ParallelExecutor", "global_scope", "scope_guard"]
__getattr__ = refusing(__name__, __all__)

_MOST_RUNS = 16  # of one program


class Executor(Refusing):
    """Runs programs on a device."""

    def __init__(self, place: Place | None = None) -> None:
        require_place(place, "Executor")
        self.place = place or default_place()

    def run(
        self,
        program: Program | CompiledProgram | None = None,
        feed: Feed = None,
        fetch_list: Any = None,
        feed_var_name: str = "feed",
        fetch_var_name: str = "fetch",
        scope: Scope | None = None,
        return_numpy: bool = True,
        use_program_cache: bool = False,
        return_merged: bool = True,
        use_prune: bool = False,
    ) -> list[Any]:
        """Run the whole program, or with `use_prune` what the fetches and updates need, and return the fetched values.

        A fetch is a variable or its name. What `minimize` returned may stand among them: that prunes too, and leaves
        out all other updates. Without `return_numpy` the values are LoDTensors. If the run raises, nothing in the
        scope has changed.
        """
        program = default_main_program() if program is None else program
        program, places = program._for_place(self.place) if isinstance(program, CompiledProgram) else (program, 1)
        if not isinstance(program, Program):
            raise DTypeError(f"Executor.run got {a_type(program)}, but needs a Program")
        values = fed_values(program, feed)
        fetches, operators = _fetches(fetch_list)
        for reader in program._readers:
            if unfed := [name for name in reader.names if name not in values and program.global_block().has_var(name)]:
                values |= fed_values(program, [{name: x[name] for name in unfed} for x in reader._next_feed(places)])
        if use_prune or operators:
            key = "pruned", fetches, operators, tuple(values)
            if key not in program._runs:
                warn_of_unreached(program)
                program._runs[key] = program._pruned(fetches, values, operators or program._updates())
            program = program._runs[key]
        with running_at(self.place):
            results = [_fetched(x, return_numpy) for x in prepared(program, scope or global_scope(), fetches)(values)]
        return results if return_merged else [[result] for result in results]

    def close(self) -> None:
        """There is nothing to release."""


def prepared(program: Program, scope: Scope, fetches: tuple[str, ...]) -> Run:
    """The program's Run. A kept one is dropped if the scope has other Variables or LoDs by now."""
    runs = program._runs.setdefault("runs", {})
    layout, variables, run = runs.pop((scope, fetches), (None, None, None))
    if layout != Scope._layout:
        names = [*fetches, *(variable.name for variable in program.list_vars())]
        now = [held and (id(held._data), held.lod()) for held in map(scope.find_var, names)]
        if variables != now:  # the old plan holds the old Variables, so their ids cannot come again
            variables, run = now, _new_run(program, scope, fetches)
    if run.is_reusable:
        runs[scope, fetches] = Scope._layout, variables, run
        if len(runs) > _MOST_RUNS:
            del runs[next(iter(runs))]
    assert isinstance(run, Run)
    return run


def _new_run(program: Program, scope: Scope, fetches: tuple[str, ...]) -> Run:
    if ranks := group():
        return SharedRun(program, scope, fetches, ranks)
    run = Run(program, scope, fetches)
    if run._trains and processes.has_own_batches():
        processes.trainers()  # which raises if there should be others
    return run


def _fetches(fetch_list: Any) -> tuple[tuple[str, ...], tuple[Operator, ...]]:
    """The names to fetch, and the operators that `minimize` returned."""
    items: list[Any] = []
    for item in as_list(fetch_list):
        is_update = isinstance(item, tuple) and item and isinstance(item[0], list)
        items += item[0] if is_update else as_list(item) or [item]
    names = tuple(name_of(item) for item in items if not isinstance(item, Operator))
    return names, tuple(item for item in items if isinstance(item, Operator))


def _fetched(value: Any, as_array: bool) -> Any:
    if isinstance(value, TensorArray):
        return [_fetched(item, as_array) for item in value]
    return fetched_array(value) if as_array else LoDTensor._of(value)


class ParallelExecutor(Refusing):
    """An Executor with its program. The places' feeds are joined into one batch, which all cores or ranks share."""

    def __init__(
        self,
        use_cuda: bool,
        loss_name: str | None = None,
        main_program: Program | None = None,
        share_vars_from: "ParallelExecutor | None" = None,
        exec_strategy: ExecutionStrategy | None = None,
        build_strategy: BuildStrategy | None = None,
        num_trainers: int = 1,
        trainer_id: int = 0,
        scope: Scope | None = None,
    ) -> None:
        if num_trainers > 1:
            processes.trainers(num_trainers)
        self._executor = Executor(CUDAPlace(0) if use_cuda else CPUPlace())
        self._scope: Scope = share_vars_from._scope if share_vars_from else scope or global_scope()
        places = cuda_places() if use_cuda else cpu_places()
        self.device_count = len(places)
        self._program = CompiledProgram(main_program or default_main_program(), build_strategy)
        self._program.with_data_parallel(loss_name, places=places)

    def run(
        self, fetch_list: Sequence[Any], feed: Feed = None, feed_dict: Feed = None, return_numpy: bool = True
    ) -> list[Any]:
        """See `Executor.run`."""
        feed = feed_dict if feed is None else feed
        return self._executor.run(self._program, feed, fetch_list, scope=self._scope, return_numpy=return_numpy)

    def drop_local_exe_scopes(self) -> None:
        """There is nothing to release."""
