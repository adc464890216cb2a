"""What a layer function works with, ours and users' alike, in both modes."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

from demitasse.core.errors import ArgumentError, DTypeError, ShapeError
from demitasse.core.warning import user_line
from demitasse.paddle.fluid import unique_name
from demitasse.paddle.fluid.graph.blame import blamed, label
from demitasse.paddle.fluid.graph.defaults import mode
from demitasse.paddle.fluid.graph.dtypes import VarType, numpy_type
from demitasse.paddle.fluid.graph.lowering import lowering_of
from demitasse.paddle.fluid.graph.members import Refusing
from demitasse.paddle.fluid.graph.operators import as_list
from demitasse.paddle.fluid.graph.program import Program
from demitasse.paddle.fluid.graph.variables import checked_shape
from demitasse.paddle.fluid.initializer import Constant, Initializer, Xavier
from demitasse.paddle.fluid.param_attr import ParamAttr
from demitasse.paddle.unsupported import refusing

__all__ = ["LayerHelper"]
__getattr__ = refusing(__name__, __all__)

Var = Any  # a program's variable, or dygraph's


class LayerHelper(Refusing):
    """Names a layer TYPE_N, unless it is given a `name`, and makes its parameters, outputs and operators.

    Its other keyword arguments are the layer's: it uses `param_attr`, `bias_attr` and `act`.
    """

    def __init__(self, layer_type: str, **kwargs: Any) -> None:
        self.layer_type, self.kwargs = layer_type, kwargs
        if not isinstance(kwargs.get("name"), str | None):
            raise DTypeError(f"{layer_type} got name={kwargs['name']!r}, but needs a text")
        if mode.tracer is None:
            _ = self.name  # a program's layers count even if they make nothing

    @functools.cached_property
    def name(self) -> str:
        """The layer's own name, or else TYPE_N."""
        return self.kwargs.get("name") or unique_name.generate(self.layer_type)

    @property
    def main_program(self) -> Program:
        """The default main program."""
        return mode.main

    @property
    def startup_program(self) -> Program:
        """The default startup program."""
        return mode.startup

    @property
    def param_attr(self) -> Any:
        """The layer's `param_attr`, as a ParamAttr."""
        return ParamAttr._to_attr(self.kwargs.get("param_attr"))

    @property
    def bias_attr(self) -> Any:
        """The layer's `bias_attr`, as a ParamAttr or False."""
        return ParamAttr._to_attr(self.kwargs.get("bias_attr"))

    def _blamed(self) -> Any:
        return blaming(self.layer_type)

    def _apply_all(
        self, type: str, inputs: Mapping[str, Any], outputs: Mapping[str, Any] | None = None, /, **attrs: Any
    ) -> dict[str, list[Var]]:
        """Add or run an operator, and return the variables of each output slot. `outputs` are written in place."""
        if mode.tracer is not None:
            return mode.tracer.apply(type, inputs, outputs or {}, attrs, every_output=True)  # type: ignore[no-any-return]
        block = mode.main.current_block()
        inputs = {slot: given for slot, given in inputs.items() if given is not None}
        attrs, described = block._described(type, inputs, attrs)
        made = {}
        for slot in lowering_of(type).outputs:
            count = len(described[slot]) if slot in described else 1
            given = as_list((outputs or {}).get(slot))
            made[slot] = given or [self.create_variable_for_type_inference(None) for _ in range(count)]
        block._add(type, inputs, made, attrs, described)
        return made

    def _apply(
        self, type: str, inputs: Mapping[str, Any], outputs: Mapping[str, Any] | None = None, /, **attrs: Any
    ) -> Var:
        """Like `_apply_all`, but return the first output."""
        if mode.tracer is not None:
            made = mode.tracer.apply(type, inputs, outputs or {}, attrs, every_output=False)
        else:
            made = self._apply_all(type, inputs, outputs, **attrs)
        return made[lowering_of(type).outputs[0]][0]

    def append_op(
        self,
        type: str,
        inputs: Mapping[str, Any] | None = None,
        outputs: Mapping[str, Any] | None = None,
        attrs: Mapping[str, Any] | None = None,
        stop_gradient: bool = False,
    ) -> Any:
        """Add or run an operator that writes to the given outputs."""
        if mode.tracer is None:
            return mode.main.current_block().append_op(type, inputs, outputs, attrs, stop_gradient)
        mode.tracer.apply(type, inputs or {}, outputs or {}, attrs or {}, every_output=False)
        for given in (outputs or {}).values() if stop_gradient else ():
            for variable in as_list(given):
                variable.stop_gradient = True
        return None

    def create_variable_for_type_inference(self, dtype: Any, stop_gradient: bool = False) -> Var:
        """An output, whose shape its operator will give."""
        return self.create_variable(
            name=unique_name.generate(f"{self.name}.tmp"), dtype=dtype, stop_gradient=stop_gradient
        )

    create_tmp_variable = create_variable_for_type_inference

    def create_variable(self, **description: Any) -> Var:
        """A variable in the current block."""
        if mode.tracer is not None:
            return mode.tracer.create_variable(**description)
        return mode.main.current_block().create_var(**description)

    def create_global_variable(self, persistable: bool = False, **description: Any) -> Var:
        """A variable in the outermost block."""
        if mode.tracer is not None:
            return mode.tracer.create_variable(persistable=persistable, **description)
        return mode.main.global_block().create_var(persistable=persistable, **description)

    def set_variable_initializer(self, var: Var, initializer: Initializer) -> None:
        """Have the startup program fill a persistable variable, unless it already does."""
        if mode.tracer is not None:
            kind, attrs = initializer._operator(var.shape, var.dtype)
            self._apply(kind, {}, {"Out": var}, **attrs)
        elif not mode.startup.global_block().has_var(var.name):
            block = mode.startup.global_block()
            initializer(block.create_var(var.name, shape=var.shape, dtype=var.dtype, persistable=True), block)

    def create_parameter(
        self,
        attr: Any,
        shape: Sequence[int],
        dtype: Any,
        is_bias: bool = False,
        default_initializer: Initializer | None = None,
        stop_gradient: bool = False,
    ) -> Var:
        """None if `attr` is False. By default a bias starts at 0, and a weight Xavier-uniform."""
        with self._blamed():
            if (attr := ParamAttr._to_attr(attr)) is False:
                return None
            if not isinstance(attr, ParamAttr):
                raise DTypeError(f"got {len(attr)} ParamAttrs for one parameter")
            name = attr.name or unique_name.generate(f"{self.name}.{'b' if is_bias else 'w'}")
            shape = checked_shape(shape)
            if min(shape, default=0) < 1:
                raise ShapeError(f"its parameter {name} would have the shape {shape}, but needs known sizes")
            floats = numpy_type(dtype).kind == "f"
            initializer = (
                attr.initializer or default_initializer or (Xavier() if floats and not is_bias else Constant())
            )
            settings = {
                "name": name,
                "shape": shape,
                "dtype": dtype,
                "trainable": attr.trainable and floats,
                "optimize_attr": {"learning_rate": attr.learning_rate},
                "regularizer": attr.regularizer,
                "do_model_average": attr.do_model_average,
                "stop_gradient": stop_gradient,
            }
            if mode.tracer is not None:
                parameter = mode.tracer.create_parameter(**settings)
                self.set_variable_initializer(parameter, initializer)
                return parameter
            mode.startup.global_block().create_parameter(initializer=initializer, **settings)
            return mode.main.global_block().create_parameter(**settings)

    def get_parameter(self, name: str) -> Var:
        """The main program's parameter of this name."""
        return mode.main.global_block().var(name)

    def multiple_input(self, input_param_name: str = "input") -> list[Var]:
        """The layer's argument of this name, as a list."""
        return as_list(self.kwargs.get(input_param_name))

    def input(self, input_param_name: str = "input") -> Var:
        """The layer's argument of this name, which has to be one variable."""
        if len(inputs := self.multiple_input(input_param_name)) != 1:
            raise ArgumentError(f"{self.layer_type} got {len(inputs)} variables as {input_param_name}, but needs one")
        return inputs[0]

    def input_dtype(self, input_param_name: str = "input") -> VarType:
        """The type that all the variables in that argument share."""
        if len(kinds := {x.dtype for x in self.multiple_input(input_param_name)}) != 1:
            raise DTypeError(f"{self.layer_type} needs one type for its {input_param_name}, but got {sorted(kinds)}")
        return VarType(kinds.pop())

    def append_bias_op(self, input_var: Var, dim_start: int = 1, dim_end: int | None = None) -> Var:
        """Add a bias over these axes, unless `bias_attr` is False."""
        bias = self.create_parameter(self.bias_attr, input_var.shape[dim_start:dim_end], input_var.dtype, is_bias=True)
        return (
            input_var if bias is None else self._apply("elementwise_add", {"X": input_var, "Y": bias}, axis=dim_start)
        )

    def append_activation(self, input_var: Var) -> Var:
        """Apply the operator that `act` names, if it names one."""
        if (act := self.kwargs.get("act")) is None:
            return input_var
        if not isinstance(act, str):
            raise DTypeError(f"{self.layer_type} got act={act!r}, but needs a name such as 'relu'")
        return self._apply(act, {"X": input_var})


def blaming(layer_type: str) -> Any:
    """Errors in this block start with a layer's type, and the line that called it."""
    return blamed(label(layer_type, user_line()))


def apply(type: str, inputs: Mapping[str, Any], name: str | None = None, /, **attrs: Any) -> Var:
    """The first output of a layer that is one operator."""
    return LayerHelper(type, name=name)._apply(type, inputs, **attrs)
