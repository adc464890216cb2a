"""Python's operators on variables, in both modes."""

import numbers
from collections.abc import Callable
from typing import Any

import numpy as np

from demitasse.core.errors import DTypeError
from demitasse.core.warning import warn
from demitasse.paddle.fluid import unique_name
from demitasse.paddle.fluid.catalog.creation import cast_attributes, value_attributes
from demitasse.paddle.fluid.graph.arithmetic import Arithmetic, method
from demitasse.paddle.fluid.graph.defaults import mode
from demitasse.paddle.fluid.graph.dtypes import VarType
from demitasse.paddle.fluid.layer_helper import Var

__all__: list[str] = []

_FLOATS = (VarType.FP32, VarType.FP64, VarType.FP16)


def _apply(near: Var, kind: str, inputs: dict[str, Var], **attrs: Any) -> Var:
    """Like a layer, but in the program of the variable `near`, and with an output named tmp_N."""
    if mode.tracer is not None:
        return mode.tracer.apply(kind, inputs, {}, attrs, every_output=False)["Out"][0]
    block = near.block.program.current_block()
    attrs, described = block._described(kind, inputs, attrs)
    out = block.create_var(unique_name.generate("tmp"))
    block._add(kind, inputs, {"Out": out}, attrs, described)
    return out


@method("astype")
def astype(self: Var, dtype: Any) -> Var:
    """Convert to another type. Floats become integers by dropping their fractions."""
    return _apply(self, "cast", {"X": self}, **cast_attributes(self, dtype))


@method("__neg__")
def _negated(self: Var) -> Var:
    return _apply(self, "scale", {"X": self}, scale=-1.0, bias=0.0)


def _constant(like: Var, value: float, whole: bool) -> Var:
    """A number as an operand. On the left it has the other's `whole` shape, as PaddlePaddle needs to run the file."""
    attrs = {"dtype": like.dtype, **value_attributes(value, like.dtype)}
    shape = list(like.shape) if whole and mode.tracer is None else [1]
    if -1 in shape:
        axis = shape.index(-1)
        attrs |= {"shape": [1 if size < 0 else size for size in shape], "input_dim_idx": axis, "output_dim_idx": axis}
        made = _apply(like, "fill_constant_batch_size_like", {"Input": like}, **attrs)
    else:
        made = _apply(like, "fill_constant", {}, shape=shape, **attrs)
    made.stop_gradient = True
    return made


def _number(value: Any) -> float | None:
    if isinstance(value, np.ndarray | np.generic):
        if value.size != 1:
            raise DTypeError("a variable cannot be combined with an array; use layers.assign or dygraph.to_variable")
        value = value.item()
    return value if isinstance(value, int | float) else float(value) if isinstance(value, numbers.Real) else None


def _operator(kind: str, scaled: Callable[[float], tuple[float, float]] | None = None, reflected: bool = False) -> Any:
    """`scaled` gives the scale and bias that do the same with a number. The variable's type wins over the other's."""

    def function(self: Var, other: Any) -> Var:
        if not isinstance(other, Arithmetic):
            if (number := _number(other)) is None:
                return NotImplemented
            is_float = self.dtype in _FLOATS
            scales = scaled if is_float or kind != "elementwise_div" else None
            if not is_float and number % 1:
                problem = f"{kind} got a variable of integers and {number}"
                if scales:
                    raise DTypeError(f"{problem}, but needs a whole number; convert the variable with astype")
                warn(f"{problem}, which loses its fraction")
            if scales:
                scale, bias = scales(number)
                return _apply(self, "scale", {"X": self}, scale=scale, bias=bias)
            other = _constant(self, number, whole=reflected)
        elif other.dtype != self.dtype:  # type: ignore[attr-defined]
            other = astype(other, self.dtype)
        x, y = (other, self) if reflected else (self, other)
        # In a program, an operand that starts with the batch's axis is aligned on that.
        axis = 0 if mode.tracer is None and y.shape[:1] == (-1,) else -1
        return _apply(self, kind, {"X": x, "Y": y}, axis=axis)

    return function


method("__add__", "__radd__")(_operator("elementwise_add", lambda number: (1.0, number)))
method("__sub__")(_operator("elementwise_sub", lambda number: (1.0, -number)))
method("__rsub__")(_operator("elementwise_sub", lambda number: (-1.0, number), reflected=True))
method("__mul__", "__rmul__")(_operator("elementwise_mul", lambda number: (number, 0.0)))
method("__truediv__", "__div__")(_operator("elementwise_div", lambda number: (1 / number, 0.0)))
method("__rtruediv__", "__rdiv__")(_operator("elementwise_div", reflected=True))
method("__pow__")(_operator("elementwise_pow"))
method("__rpow__")(_operator("elementwise_pow", reflected=True))
method("__floordiv__")(_operator("elementwise_floordiv"))
method("__mod__")(_operator("elementwise_mod"))
method("__eq__")(_operator("equal"))
method("__ne__")(_operator("not_equal"))
method("__lt__")(_operator("less_than"))
method("__le__")(_operator("less_equal"))
method("__gt__")(_operator("greater_than"))
method("__ge__")(_operator("greater_equal"))
