"""A recurrence over sequences with a LoD, as a While over a batch that shrinks as they end."""

# ruff: noqa: E741
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from demitasse.core.errors import ArgumentError, ShapeError
from demitasse.core.tensor import Tensor, tensor
from demitasse.ops.ragged import Ragged
from demitasse.ops.regrouping import Ranking
from demitasse.ops.stepping import Items
from demitasse.paddle.fluid.catalog.arrays import array_read, array_write, create_array, items_of
from demitasse.paddle.fluid.catalog.blocks import only_number, require_variable, static_helper
from demitasse.paddle.fluid.catalog.loops import While
from demitasse.paddle.fluid.graph.blocks import Block
from demitasse.paddle.fluid.graph.dtypes import VarType, var_type
from demitasse.paddle.fluid.graph.lowering import Described, TensorArray, lowers
from demitasse.paddle.fluid.layer_helper import Var

__all__ = ["DynamicRNN"]


class DynamicRNN:
    """Runs the layers of `with rnn.block():` for each step of its sequences. Calling it then gives its outputs.

    Within the block the sequences are sorted, longest first, and those that have ended are left out.
    """

    def __init__(self, name: str | None = None) -> None:
        self.helper = static_helper("dynamic_rnn", name, "for")
        self.outputs: list[Var] = []
        self.step_idx: Var = None
        self.lod_rank_table: Var = None
        self.max_seq_len: Var = None
        self.cond = self.helper.create_variable_for_type_inference("bool", stop_gradient=True)
        self._outside: Block | None = None  # while its own block is being built
        self._first_input: Var = None
        self._memories: dict[str, Var] = {}  # each one's array
        self._updated: dict[str, Var] = {}
        self._collected: list[Var] = []

    @contextmanager
    def block(self) -> Iterator[None]:
        """One step's layers."""
        self._require(self.step_idx is None, "it has its block already")
        self.step_idx, self._zero = (
            self.helper._apply("fill_constant", {}, shape=[1], dtype=VarType.INT64, value=0) for _ in range(2)
        )
        self._outside = self.helper.main_program.current_block()
        with While(self.cond).block():
            yield
            self._require(self.lod_rank_table is not None, "it needs a step_input, which gives the steps")
            self._require(self._updated.keys() == self._memories.keys(), "each memory needs an update_memory")
            self.helper._apply("increment", {"X": self.step_idx}, {"Out": self.step_idx}, step=1.0)
            for name, array in self._memories.items():
                array_write(self._updated[name], self.step_idx, array)
            self._test()
        self._outside = None
        self.outputs = [self._ranked("array_to_lod_tensor", {"X": array}) for array in self._collected]

    def _require(self, holds: bool, problem: str) -> None:
        with self.helper._blamed():
            if not holds:
                raise ArgumentError(problem)

    @contextmanager
    def _before_loop(self, method: str, *variables: Var, needs_input: bool = True) -> Iterator[None]:
        """Check a method's call, and have layers go before the loop."""
        self._require(self._outside is not None, f"{method} must be called inside `with rnn.block():`")
        self._require(self.lod_rank_table is not None or not needs_input, f"step_input must come before this {method}")
        with self.helper._blamed():
            for x in variables:
                require_variable(x, f"an argument of {method}")
        assert self._outside is not None
        with self.helper.main_program._adding_to(self._outside):
            yield

    def _ranked(self, type: str, inputs: Mapping[str, Var]) -> Var:
        return self.helper._apply(type, {**inputs, "RankTable": self.lod_rank_table})

    def _test(self) -> None:
        self.helper._apply("less_than", {"X": self.step_idx, "Y": self.max_seq_len}, {"Out": self.cond})

    def step_input(self, x: Var, level: int = 0) -> Var:
        """This step of the sequences at a level of `x`'s LoD. All step inputs must have the same lengths."""
        with self._before_loop("step_input", x, needs_input=False):
            if self.lod_rank_table is None:
                self.lod_rank_table = self.helper._apply("lod_rank_table", {"X": x}, level=level)
                self.max_seq_len = self._ranked("max_sequence_len", {})
                self._test()
            steps = self._ranked("lod_tensor_to_array", {"X": x})
        if self._first_input is None:
            self._first_input = steps
        return array_read(steps, self.step_idx)

    def static_input(self, x: Var) -> Var:
        """The whole row or sequence of `x` for each sequence of this step."""
        with self._before_loop("static_input", x):
            x = self._ranked("reorder_lod_tensor_by_rank", {"X": x})
        return self._ranked("shrink_rnn_memory", {"X": x, "I": self.step_idx})

    def memory(
        self,
        init: Var = None,
        shape: Sequence[int] | None = None,
        value: float = 0.0,
        need_reorder: bool = False,
        dtype: Any = "float32",
    ) -> Var:
        """What the step before gave to `update_memory`. At first it is `init`, or else rows of `shape` full of `value`.

        An `init` in the order of the batch needs `need_reorder=True`.
        """
        self._require(init is not None or shape is not None, "memory needs either init or shape")
        with self._before_loop("memory", *([] if init is None else [init])):
            if init is None:
                inputs = {"Input": array_read(self._first_input, self._zero)}
                attrs = {"shape": [-1, *(shape or ())], "value": value, "dtype": var_type(dtype)}
                init = self.helper._apply("fill_constant_batch_size_like", inputs, **attrs)
            elif need_reorder:
                init = self._ranked("reorder_lod_tensor_by_rank", {"X": init})
            array = array_write(init, self._zero)
        memory = self._ranked("shrink_rnn_memory", {"X": array_read(array, self.step_idx), "I": self.step_idx})
        self._memories[memory.name] = array
        return memory

    def update_memory(self, ex_mem: Var, new_mem: Var) -> None:
        """Make `new_mem` the next step's `ex_mem`."""
        with self._before_loop("update_memory", ex_mem, new_mem):
            self._require(ex_mem.name in self._memories, f"update_memory got {ex_mem.name}, which is no memory")
            self._updated[ex_mem.name] = new_mem

    def output(self, *outputs: Var) -> None:
        """Collect each of these over the steps."""
        for x in outputs:
            with self._before_loop("output", x, needs_input=False):
                self._collected.append(create_array(x.dtype))
            array_write(x, self.step_idx, self._collected[-1])

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """The output, with the input's LoD and order; or a list if there are several."""
        self._require(self.step_idx is not None and self._outside is None, "it has outputs only after its block")
        return self.outputs[0] if len(self.outputs) == 1 else self.outputs


def _describe_table(X: Var, level: int = 0) -> Described:
    return Described(None, "int64", level + 1, VarType.LOD_RANK_TABLE)  # with the levels that a step loses


def _describe_rows(X: Var, lod_level: int, type: VarType = VarType.LOD_TENSOR) -> Described:
    return Described((-1, *X.shape[1:]) if X._known else None, X.dtype, max(lod_level, 0), type)


def _describe_steps(X: Var, RankTable: Var) -> Described:
    return _describe_rows(X, X.lod_level - RankTable.lod_level, VarType.LOD_TENSOR_ARRAY)


def _describe_sequences(X: Var, RankTable: Var) -> Described:
    return _describe_rows(X, X.lod_level + RankTable.lod_level)


@lowers("lod_rank_table", lod=None, describe=_describe_table)
def _lod_rank_table(X: Ragged, *, level: int = 0) -> Ranking:
    if not 0 <= level < len(X.offsets):
        raise ShapeError(f"got level={level}, but the LoD has {len(X.offsets)} levels")
    return Ranking.of(X.offsets[: level + 1])


@lowers("max_sequence_len", lod=None, describe=lambda RankTable: Described([1], "int64"))
def _max_sequence_len(RankTable: Ranking) -> Tensor:
    return tensor([len(RankTable.counts)], "int64")


@lowers("lod_tensor_to_array", lod=None, describe=_describe_steps)
def _lod_tensor_to_array(X: Ragged, RankTable: Ranking) -> TensorArray:
    if not RankTable.counts:
        raise ShapeError("got only empty sequences, but needs at least one step")
    return TensorArray(RankTable.to_steps(X))


@lowers("array_to_lod_tensor", lod=None, describe=_describe_sequences)
def _array_to_lod_tensor(X: TensorArray, RankTable: Ranking) -> Ragged:
    return RankTable.from_steps(items_of(X))


@lowers("reorder_lod_tensor_by_rank", lod=None, describe=lambda X, RankTable: X._described)
def _reorder_lod_tensor_by_rank(X: Any, RankTable: Ranking) -> Items:
    return RankTable.sort(X)


@lowers("shrink_rnn_memory", lod=None, describe=lambda X, RankTable, I: _describe_rows(X, X.lod_level))
def _shrink_rnn_memory(X: Any, RankTable: Ranking, I: Tensor) -> Items:
    return RankTable.still_going(X, only_number(I, "index"))
