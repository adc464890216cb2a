"""Variables that come from outside the program: inputs, parameters and other state."""

from collections.abc import Sequence
from typing import Any

from demitasse.ops.rules import whole_number
from demitasse.paddle.fluid.graph.dtypes import VarType
from demitasse.paddle.fluid.graph.lowering import interprets
from demitasse.paddle.fluid.graph.operators import Operator
from demitasse.paddle.fluid.graph.variables import checked_shape
from demitasse.paddle.fluid.initializer import Constant, Initializer
from demitasse.paddle.fluid.layer_helper import LayerHelper, Var
from demitasse.paddle.fluid.param_attr import ParamAttr
from demitasse.paddle.fluid.running.frame import Frame

__all__ = ["create_global_var", "create_parameter", "create_tensor", "data"]


def _input(name: str, lod_level: int, **description: Any) -> Var:
    helper = LayerHelper("data", name=name)
    with helper._blamed():
        description["shape"] = checked_shape(description["shape"])
        lod_level = whole_number(lod_level, "lod_level")
        return helper.create_global_variable(name=name, lod_level=lod_level, is_data=True, **description)


def checked_data(name: str, shape: Sequence[int | None], dtype: Any = "float32", lod_level: int = 0) -> Var:
    """An input, whose feeds must have this type and shape. A size of None or -1 may be anything."""
    return _input(name, lod_level, shape=shape, dtype=dtype, stop_gradient=True, need_check_feed=True)


def data(
    name: str,
    shape: Sequence[int | None],
    append_batch_size: bool = True,
    dtype: Any = "float32",
    lod_level: int = 0,
    type: VarType = VarType.LOD_TENSOR,
    stop_gradient: bool = True,
) -> Var:
    """An input, whose feeds are not checked. It gets a first axis of -1, unless its shape has one."""
    shape = checked_shape(shape)
    shape = (-1, *shape) if append_batch_size and -1 not in shape else shape
    return _input(name, lod_level, shape=shape, dtype=dtype, type=type, stop_gradient=stop_gradient)


@interprets("feed", "fetch")
def _at_the_edge(frame: Frame, op: Operator) -> None:
    """In a model file these only mark the inputs and outputs."""


def create_parameter(
    shape: Sequence[int],
    dtype: Any,
    name: str | None = None,
    attr: Any = None,
    is_bias: bool = False,
    default_initializer: Initializer | None = None,
) -> Var:
    """A learnt variable of your own."""
    helper = LayerHelper("create_parameter", name=name)
    return helper.create_parameter(
        ParamAttr(name) if attr is None else attr, shape, dtype, is_bias, default_initializer
    )


def create_global_var(
    shape: Sequence[int],
    value: float,
    dtype: Any,
    persistable: bool = False,
    force_cpu: bool = False,
    name: str | None = None,
) -> Var:
    """A variable that the startup program fills with `value`. Only a persistable one keeps what a run writes to it."""
    helper = LayerHelper("global_var", name=name)
    variable = helper.create_global_variable(persistable, name=name, shape=shape, dtype=dtype, stop_gradient=True)
    helper.set_variable_initializer(variable, Constant(value))
    return variable


def create_tensor(dtype: Any, name: str | None = None, persistable: bool = False) -> Var:
    """A variable without a shape or a value, for an operator to write to."""
    helper = LayerHelper("create_tensor", name=name)
    return helper.create_variable(name=helper.name, dtype=dtype, persistable=persistable)
