"""Runs each operator at once, by its lowering, and records it if a gradient may be asked for."""

from collections.abc import Mapping, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from demitasse import ops
from demitasse.core.context import changed, context, located
from demitasse.core.errors import ArgumentError, DemitasseError, DTypeError
from demitasse.core.op import Identity
from demitasse.core.spec import Spec
from demitasse.core.tensor import tensor
from demitasse.core.warning import user_line, warn
from demitasse.core.wording import a_type
from demitasse.ops.ragged import Ragged
from demitasse.paddle.fluid import unique_name
from demitasse.paddle.fluid.dygraph import tape
from demitasse.paddle.fluid.dygraph.effects import Effects
from demitasse.paddle.fluid.dygraph.tape import Tracked
from demitasse.paddle.fluid.dygraph.variables import ParamBase, VarBase
from demitasse.paddle.fluid.graph.blame import label
from demitasse.paddle.fluid.graph.defaults import mode
from demitasse.paddle.fluid.graph.dtypes import widened
from demitasse.paddle.fluid.graph.lowering import Lowering, force, lowering_of
from demitasse.paddle.fluid.graph.operators import as_list
from demitasse.paddle.fluid.graph.randomness import drawing_from
from demitasse.paddle.fluid.running.frame import is_small_constant
from demitasse.paddle.unsupported import NotSupportedError, refusing

__all__ = ["Tracer"]
__getattr__ = refusing(__name__, __all__)


class Tracer:
    """The state of dygraph mode. Outside `_train_mode`, nothing is recorded and `layers.dropout` drops nothing."""

    def __init__(self) -> None:
        self._train_mode = True
        self._parameter_names: WeakKeyDictionary[Any, set[str]] = WeakKeyDictionary()  # for each `unique_name.guard`
        self._seed, self._stream = 0, ops.RandomStream()
        self.step: Effects | None = None  # what a function that is being compiled does to gradients

    def train_mode(self) -> None:
        self._train_mode = True

    def eval_mode(self) -> None:
        self._train_mode = False

    @property
    def seed(self) -> int:
        return mode.main.random_seed or mode.startup.random_seed

    def stream(self) -> ops.RandomStream:
        """It starts again whenever the default programs are given another seed."""
        if self.seed != self._seed:
            with changed(trace=None):
                self._seed, self._stream = self.seed, ops.RandomStream(self.seed or None)
        return self._stream

    def apply(
        self,
        type: str,
        inputs: Mapping[str, Any],
        outputs: Mapping[str, Any],
        attrs: Mapping[str, Any],
        every_output: bool,
    ) -> dict[str, list[VarBase]]:
        """Return the variables of the first output slot, or of every one. Those in `outputs` are written."""
        lowering, before = lowering_of(type), (context.recording, context.layer)
        try:
            if lowering.interprets:
                raise NotSupportedError("it needs a program, and is not supported in dygraph mode")
            values, wanted = _read(inputs)
            context.recording = wanted and self._train_mode
            if context.trace:
                context.layer = label(type, user_line())
                # Shapes and counters are computed at once, so that reading them does not end the trace.
                if not lowering.random and not wanted and all(is_small_constant(x) for v in values.values() for x in v):
                    with changed(trace=None):
                        results = self._lower(lowering, values, attrs, outputs, every_output)
                    return _variables(results, outputs)
            return _variables(self._lower(lowering, values, attrs, outputs, every_output), outputs)
        except DemitasseError as error:
            if str(error).startswith("layer "):
                raise
            raise located(error, "", label(type, user_line())) from None
        finally:
            context.recording, context.layer = before

    def _lower(
        self,
        lowering: Lowering,
        values: Mapping[str, Sequence[Any]],
        attrs: Mapping[str, Any],
        outputs: Mapping[str, Any],
        every_output: bool,
    ) -> dict[str, list[Any]]:
        if lowering.random:
            with drawing_from(self.stream()):
                results = lowering(values, lowering.checked(attrs))
        else:
            results = lowering(values, lowering.checked(attrs))
        return {
            slot: [_own(force(y)) for y in found]
            for slot, found in results.items()
            if every_output or slot == lowering.outputs[0] or slot in outputs
        }

    def create_variable(
        self,
        name: str | None = None,
        shape: Sequence[int] | None = None,
        dtype: Any = None,
        persistable: bool | None = None,
        **description: Any,
    ) -> VarBase:
        """One without a value. The operator that writes it decides the rest of its description."""
        made = VarBase(None, name, bool(persistable))
        made._declared = Spec(tuple(shape or ()), widened("float32" if dtype is None else dtype))
        return made

    def create_parameter(self, name: str, **settings: Any) -> ParamBase:
        taken = self._parameter_names.setdefault(unique_name._generator, set())
        if name in taken:
            raise ArgumentError(f"there is a parameter named {name!r} already; to share one, use the same Layer twice")
        if context.trace and self.step:
            self.step.note_new_parameter()
        parameter = ParamBase(name, **settings)
        taken.add(name)
        return parameter

    def backward(self, loss: VarBase, retain_graph: bool) -> None:
        if not loss._wants_gradient:
            warn(_no_gradient(self._train_mode))
            return
        output = loss._rows()
        if context.trace and self.step:
            self.step.note_backward(output)
        calls = tape.calls_behind([output])
        holders = tape.holders([output], calls)
        seed = tensor(np.ones(*output.spec))
        for holder, gradient in zip(holders, tape.differentiate([output], [seed], holders, calls), strict=True):
            if gradient is not None:
                if context.trace and self.step:
                    self.step.note_gradient(holder)
                holder.gradient = gradient
        if not retain_graph:
            tape.free(calls)


def _no_gradient(train_mode: bool) -> str:
    cause = (
        "it was computed under no_grad, after eval(), or from variables that all have stop_gradient set"
        if train_mode
        else "after a Layer's eval(), or under no_grad, nothing is recorded; call train() first"
    )
    return f"backward() computes no gradient for this value: {cause}"


def _read(inputs: Mapping[str, Any]) -> tuple[dict[str, list[Any]], bool]:
    """The values of each slot, and whether any wants a gradient."""
    values, wanted = {}, False
    for slot, given in inputs.items():
        variables = (given,) if isinstance(given, VarBase) else as_list(given)
        for x in variables:
            if not isinstance(x, VarBase):
                found = "a program's variable" if hasattr(x, "block") else a_type(x)
                raise DTypeError(f"got {found} as its {slot}, but needs a variable; see fluid.dygraph.to_variable")
            wanted = wanted or x._wants_gradient
        values[slot] = [x._read() for x in variables]
    return values, wanted


def _own(y: Any) -> Any:
    """An output that is just one of the inputs gets a tensor of its own, to have a gradient of its own."""
    if isinstance(y, Ragged):
        return y.with_rows(_own(y.rows))
    return Identity()(y) if type(y) is Tracked or y._variable is not None else y


def _variables(results: Mapping[str, list[Any]], outputs: Mapping[str, Any]) -> dict[str, list[VarBase]]:
    made = {}
    for slot, values in results.items():
        if outputs and (given := as_list(outputs.get(slot))):
            for variable, y in zip(given, values, strict=False):
                variable._write(y)
            made[slot] = given
        else:
            made[slot] = list(map(VarBase, values))
    return made
