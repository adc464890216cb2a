"""A program's variables. They have names and shapes, and no values."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NoReturn

from demitasse.core.errors import ArgumentError, DTypeError
from demitasse.core.spec import is_whole
from demitasse.paddle.fluid.graph.arithmetic import Arithmetic
from demitasse.paddle.fluid.graph.dtypes import VarType, numpy_type, var_type
from demitasse.paddle.fluid.graph.lowering import Described
from demitasse.paddle.fluid.graph.members import Refusing

if TYPE_CHECKING:
    from demitasse.paddle.fluid.graph.blocks import Block
    from demitasse.paddle.fluid.graph.operators import Operator

GRAD = "@GRAD"


def checked_shape(shape: Sequence[int | None]) -> tuple[int, ...]:
    """With -1 for each unknown size."""
    if not hasattr(shape, "__iter__") or not all(size is None or is_whole(size) for size in shape):
        raise ArgumentError(f"got the shape {shape!r}, but needs a list of whole numbers, with None for an unknown one")
    return tuple(-1 if size is None else max(int(size), -1) for size in shape)


class Variable(Arithmetic, Refusing):
    """A name in a block. `shape` has -1 for each size that is known only when the program runs.

    It has Python's arithmetic, comparisons and indexing, each of which adds an operator.
    """

    def __init__(
        self,
        block: "Block",
        name: str,
        shape: Sequence[int | None] | None = None,
        dtype: Any = None,
        lod_level: int | None = None,
        type: VarType = VarType.LOD_TENSOR,
        persistable: bool | None = None,
        stop_gradient: bool = False,
        is_data: bool = False,
        need_check_feed: bool = False,
    ) -> None:
        self.block, self.name = block, name
        self._describe(Described(shape, VarType.FP32 if dtype is None else dtype, lod_level or 0, type))  # type: ignore[arg-type]
        self._persistable, self.stop_gradient = bool(persistable), stop_gradient
        self.is_data, self.need_check_feed = is_data, need_check_feed
        self.op: Operator | None = None  # the latest that writes it

    def _describe(self, described: Described) -> None:
        self._known = described.shape is not None
        self.shape = () if described.shape is None else checked_shape(described.shape)
        self.dtype, self.lod_level, self.type = var_type(described.dtype), described.lod_level, VarType(described.type)

    @property
    def _described(self) -> Described:
        return Described(self.shape if self._known else None, self.dtype, self.lod_level, self.type)

    @property
    def persistable(self) -> bool:
        """Whether its value lives in the scope, from one run to the next."""
        return self._persistable

    @persistable.setter
    def persistable(self, value: bool) -> None:
        self._persistable = bool(value)
        self.block.program._changed()

    @property
    def grad_name(self) -> str:
        """The name under which its gradient can be fetched: NAME@GRAD."""
        return self.name + GRAD

    def to_string(self, throw_on_error: bool = False, with_details: bool = False) -> str:
        """Its name, type and shape as text."""
        kind = "param" if isinstance(self, Parameter) else "persistable var" if self.persistable else "var"
        lod = f", lod_level {self.lod_level}" * bool(self.lod_level)
        return f"{kind} {self.name}: {numpy_type(self.dtype)}{list(self.shape) if self._known else '[?]'}{lod}"

    def __repr__(self) -> str:
        return self.to_string()

    def _has_no_value(self, *args: Any, **kwargs: Any) -> NoReturn:
        """Raise: only dygraph's variables have values. In a program, fetch it with `Executor.run`."""
        raise DTypeError(f"{self.name} has no value while its program is built; put it in Executor.run's fetch_list")

    numpy = gradient = __array__ = __float__ = _has_no_value


class Parameter(Variable):
    """A persistable variable that an optimizer moves, if it is `trainable`."""

    def __init__(
        self,
        block: "Block",
        name: str,
        shape: Sequence[int],
        dtype: Any,
        trainable: bool = True,
        optimize_attr: dict[str, Any] | None = None,
        regularizer: Any = None,
        do_model_average: bool | None = None,
        stop_gradient: bool = False,
    ) -> None:
        super().__init__(block, name, shape, dtype, persistable=True, stop_gradient=stop_gradient)
        self.trainable, self.regularizer, self.do_model_average = trainable, regularizer, do_model_average
        self.optimize_attr = optimize_attr or {"learning_rate": 1.0}
        self.gradient_clip_attr: Any = None
