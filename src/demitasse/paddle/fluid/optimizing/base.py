"""An optimizer clips the gradients, adds weight decay, and applies its operator to each parameter."""

import warnings
from collections.abc import Iterable
from typing import Any, ClassVar, NamedTuple

from demitasse.core.context import locating
from demitasse.core.errors import ArgumentError, DemitasseWarning, DTypeError
from demitasse.ops.rules import real_number
from demitasse.paddle.fluid import unique_name
from demitasse.paddle.fluid.backward import append_backward
from demitasse.paddle.fluid.catalog.sources import create_global_var
from demitasse.paddle.fluid.clip import GradientClipBase, Pairs, clipped_as_set, require_clip, updating
from demitasse.paddle.fluid.graph.defaults import in_dygraph_mode, mode, program_guard
from demitasse.paddle.fluid.graph.program import Operator, Program, as_list, user_line
from demitasse.paddle.fluid.graph.variables import Variable
from demitasse.paddle.fluid.layer_helper import LayerHelper, Var


class Accumulator(NamedTuple):
    """State that each parameter has, as the variable PARAMETER_NAME_N."""

    name: str
    start: float = 0.0
    is_one_number: bool = False


class Optimizer:
    """`learning_rate` is a number, or a schedule. Dygraph mode needs a `parameter_list`."""

    type: ClassVar[str]  # of its operator

    def __init__(
        self,
        learning_rate: Any,
        parameter_list: Iterable[Var] | None = None,
        regularization: Any = None,
        grad_clip: GradientClipBase | None = None,
        name: str | None = None,
    ) -> None:
        who = self.__class__.__name__
        if grad_clip is not None:
            require_clip(grad_clip, f"{who}'s grad_clip")
        with locating(who):
            if not isinstance(learning_rate, Variable):
                learning_rate = real_number(learning_rate, "learning_rate", 0)
            if not (regularization is None or callable(regularization)):
                raise DTypeError(
                    f"got regularization={regularization!r}, but needs one such as regularizer.L2Decay(0.1)"
                )
            if not isinstance(parameter_list, Iterable | None) or isinstance(parameter_list, str):
                raise DTypeError(f"got parameter_list={parameter_list!r}, but needs a list of parameters")
        self._learning_rate, self.regularization, self._grad_clip = learning_rate, regularization, grad_clip
        self._parameter_list, self._name = None if parameter_list is None else list(parameter_list), name
        self._rates: dict[Program, Var] = {}
        self._state: dict[str, dict[str, Var]] = {}  # by the parameter's name, and then the operator's slot
        if isinstance(learning_rate, Variable):
            self._rates[learning_rate.block.program] = learning_rate

    def _accumulators(self) -> dict[str, Accumulator]:
        """By the operator's input slot."""
        return {}

    def _settings(self) -> dict[str, Any]:
        """The operator's attributes."""
        return {}

    def _update(self, helper: LayerHelper, inputs: dict[str, Var]) -> None:
        outputs = {f"{slot}Out": inputs[slot] for slot in ("Param", *self._accumulators())}
        helper.append_op(self.type, inputs, outputs, self._settings())

    def minimize(
        self,
        loss: Var,
        startup_program: Program | None = None,
        parameter_list: Iterable[Var] | None = None,
        no_grad_set: Iterable[Var] | None = None,
    ) -> tuple[list[Operator], list[tuple[Var, Var]]]:
        """`backward`, then `apply_gradients`. Returns the added operators, and the parameters with their gradients."""
        pairs = self.backward(loss, startup_program, parameter_list, no_grad_set)
        return self.apply_optimize(loss, startup_program, pairs), pairs

    def backward(
        self,
        loss: Var,
        startup_program: Program | None = None,
        parameter_list: Iterable[Var] | None = None,
        no_grad_set: Iterable[Var] | None = None,
        callbacks: Any = None,
    ) -> list[tuple[Var, Var]]:
        """Each trainable parameter that the loss reaches, with its gradient."""
        chosen = list(parameter_list or ()) or self._parameter_list
        return append_backward(loss, chosen, no_grad_set, callbacks)

    def apply_optimize(self, loss: Var, startup_program: Program | None, params_grads: Pairs) -> list[Operator]:
        """`apply_gradients`, with the state's first values in this startup program."""
        with program_guard(loss.block.program, startup_program):
            return self.apply_gradients(params_grads)

    def apply_gradients(self, params_grads: Iterable[tuple[Var, Var]]) -> list[Operator]:
        """Update the parameters by these gradients."""
        pairs = sorted(((p, g) for p, g in params_grads if g is not None), key=lambda pair: pair[0].name)
        if not pairs:
            self._warn("has no parameter to train: the loss depends on none that is trainable")
            return []
        if again := [p.name for p, _ in pairs if self._state.get(p.name)]:
            raise ArgumentError(f"this {self.__class__.__name__} already updates {again[0]}; make another optimizer")
        if self._grad_clip is not None and any(getattr(p, "gradient_clip_attr", None) for p, _ in pairs):
            self._warn("has a grad_clip, so set_gradient_clip has no effect")
        with updating(pairs):
            self._prepare(pairs)
            pairs, block = self._adjusted(pairs), mode.main.current_block()
            start = len(block.ops)
            self._apply(pairs, self._rates[mode.main])
            return block.ops[start:]

    def _warn(self, problem: str) -> None:
        warnings.warn_explicit(f"{self.__class__.__name__} {problem}", DemitasseWarning, *user_line())

    def _prepare(self, pairs: Pairs) -> None:
        """Make the variables of the state and the rate."""
        for parameter, _ in pairs:
            if parameter.name not in self._state and getattr(parameter, "trainable", True):
                accumulators = self._accumulators().items()
                self._state[parameter.name] = {slot: self._made(parameter, each) for slot, each in accumulators}
        if mode.main not in self._rates:
            rate = self._learning_rate
            if not isinstance(rate, Variable):
                name = unique_name.generate("learning_rate")
                rate = create_global_var([1], rate, pairs[0][0].dtype, persistable=True, name=name)
            self._rates[mode.main] = rate

    def _made(self, parameter: Var, accumulator: Accumulator) -> Var:
        name = unique_name.generate("_".join([parameter.name, *as_list(self._name), accumulator.name]))
        shape = [1] if accumulator.is_one_number else parameter.shape
        return create_global_var(shape, accumulator.start, parameter.dtype, persistable=True, name=name)

    def _adjusted(self, pairs: Pairs) -> list[tuple[Var, Var]]:
        """With clipping and decay. In a program, decay is added in place, so a fetched gradient holds it."""
        helper, adjusted = LayerHelper("regularizer", name="regularizer"), []
        for parameter, gradient in clipped_as_set(pairs) if self._grad_clip is None else self._grad_clip(pairs):
            if regularizer := getattr(parameter, "regularizer", None) or self.regularization:
                term = regularizer(parameter, gradient, mode.main.current_block())
                gradient = helper._apply("sum", {"X": [gradient, term]}, {} if in_dygraph_mode() else {"Out": gradient})
            adjusted.append((parameter, gradient))
        return adjusted

    def _apply(self, pairs: Pairs, rate: Var) -> None:
        helper, rates = LayerHelper(self.type, name=self.type), {1.0: rate}
        for parameter, gradient in pairs:
            if getattr(parameter, "trainable", True):
                factor = getattr(parameter, "optimize_attr", {}).get("learning_rate", 1.0)
                if factor not in rates:
                    rates[factor] = helper._apply("scale", {"X": rate}, scale=factor)
                inputs = {"Param": parameter, "Grad": gradient, "LearningRate": rates[factor]}
                self._update(helper, inputs | self._state[parameter.name])

    def _global_learning_rate(self, program: Program | None = None) -> Var:
        """The variable of the rate, once `minimize` has made it."""
        return self._rates.get(program or mode.main)

    def get_opti_var_name_list(self) -> list[str]:
        """The names of the state's variables."""
        return [variable.name for state in self._state.values() for variable in state.values()]
