"""An optimizer clips the gradients, adds weight decay, and applies its operator to each parameter."""

import functools
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, cast

import numpy as np

from demitasse import ops
from demitasse.compiler.compiled import Training
from demitasse.core.context import changed, context, locating
from demitasse.core.errors import ArgumentError, DTypeError
from demitasse.core.rows import Gradient, RowGradient, numbers_of
from demitasse.core.tensor import Tensor
from demitasse.core.variable import transaction
from demitasse.core.warning import warn
from demitasse.core.watched import Watched
from demitasse.core.wording import a_type
from demitasse.ops.embedding import steadied
from demitasse.ops.rules import real_number
from demitasse.paddle import processes
from demitasse.paddle.fluid.backward import append_backward
from demitasse.paddle.fluid.clip import GradientClipBase, clipped_as_set, require_clip
from demitasse.paddle.fluid.dygraph.base import no_grad, require_dygraph
from demitasse.paddle.fluid.dygraph.variables import VarBase
from demitasse.paddle.fluid.graph.defaults import in_dygraph_mode, mode, program_guard
from demitasse.paddle.fluid.graph.lowering import Function
from demitasse.paddle.fluid.graph.operators import Operator, as_list, name_of
from demitasse.paddle.fluid.graph.program import Program
from demitasse.paddle.fluid.graph.variables import Variable
from demitasse.paddle.fluid.layer_helper import Var
from demitasse.paddle.fluid.optimizing.operating import Pairs, held, holding, operate, updating
from demitasse.paddle.fluid.optimizing.scheduling import LearningRateDecay, Uncounted
from demitasse.paddle.fluid.optimizing.state import Accumulator, State, identity, persistent
from demitasse.paddle.unsupported import NotSupportedError

_SCHEDULE, _STEP = "LR_Scheduler", "global_step"  # keys of a state dict


def _is_trained(parameter: Var) -> bool:
    return bool(getattr(parameter, "trainable", True))


def _is_ours(item: Any) -> bool:
    return item is None or type(item).__module__.startswith("demitasse.")


def _refusing_grad_clip(minimize: Function) -> Function:
    """Before 1.8, that was where dygraph's clipping went."""

    @functools.wraps(minimize)
    def checked(*args: Any, grad_clip: Any = None, **kwargs: Any) -> Any:
        if grad_clip is not None:
            raise ArgumentError("since 1.8, grad_clip goes to the optimizer: SGD(rate, parameters, grad_clip=clip)")
        return minimize(*args, **kwargs)

    return cast(Function, checked)


class Optimizer(Watched):
    """The base of the optimizers. `learning_rate` is a number or a schedule. Dygraph mode needs a `parameter_list`.

    `grad_clip`, from `fluid.clip`, sees the gradients first. Then `regularization`, from `fluid.regularizer`, adds its
    term.
    """

    type: ClassVar[str]  # of its operator
    _unwatched = frozenset({"_rates", "_rooms"})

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
            if not isinstance(learning_rate, LearningRateDecay | VarBase if in_dygraph_mode() else Variable):
                learning_rate = real_number(learning_rate, "learning_rate", 0)
            if not (regularization is None or callable(regularization)):
                raise DTypeError(f"got regularization={regularization!r}, but needs one such as L2Decay(0.1)")
            if not isinstance(parameter_list, Iterable | None) or isinstance(parameter_list, str | Variable):
                raise DTypeError(f"got parameter_list={parameter_list!r}, but needs a list of parameters")
            parameters = None if parameter_list is None else list(parameter_list)
            if in_dygraph_mode() and not (parameters and all(isinstance(p, VarBase) for p in parameters)):
                raise ArgumentError("in dygraph mode it needs parameters: pass parameter_list=model.parameters()")
        self._learning_rate, self.regularization, self._grad_clip = learning_rate, regularization, grad_clip
        self._parameter_list, self._name = parameters, name
        self._rates: dict[Program | None, Var] = {}  # the rate's variable in each program, and under None in dygraph
        self._rooms: dict[Any, int] = {}  # for the gradients of sparse tables
        self._plan = Training(self._step, warn=False)

    def _accumulators(self) -> dict[str, Accumulator]:
        """By the operator's input slot."""
        return {}

    def _settings(self) -> dict[str, Any]:
        """The operator's attributes."""
        return {}

    def _update(self, inputs: dict[str, Var]) -> None:
        state = {f"{slot}Out": inputs[slot] for slot in ("Param", *self._accumulators())}
        operate(self.type, inputs, state, **self._settings())

    @functools.cached_property
    def _state(self) -> State:
        return State(self._accumulators(), self._name)

    @_refusing_grad_clip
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
        """Each trainable parameter that the loss reaches, with its gradient.

        In dygraph mode those are the gradients that `loss.backward()` has left.
        """
        chosen = list(parameter_list or ()) or self._parameter_list
        if not in_dygraph_mode():
            return append_backward(loss, chosen, no_grad_set, callbacks)
        if callbacks:
            raise NotSupportedError("backward's callbacks are not supported")
        if not isinstance(loss, VarBase):
            raise DTypeError(f"{self.__class__.__name__} got {a_type(loss)} as the loss, but needs a variable")
        excluded, pairs = set(map(name_of, as_list(no_grad_set))), {}
        for p in chosen or ():
            p = self._named(p) if isinstance(p, str) else p
            if _is_trained(p) and p.name not in excluded and (g := p._gradient()) is not None:
                pairs[id(p)] = p, holding(g) if isinstance(g, RowGradient) else p._grad_ivar()
        return list(pairs.values())

    def _named(self, name: str) -> Var:
        for parameter in self._parameter_list or ():
            if parameter.name == name:
                return parameter
        raise ArgumentError(f"this {self.__class__.__name__} has no parameter named {name!r}")

    def apply_optimize(self, loss: Var, startup_program: Program | None, params_grads: Pairs) -> list[Operator]:
        """`apply_gradients`, with the state's first values in this startup program."""
        if in_dygraph_mode():
            return self.apply_gradients(params_grads)
        with program_guard(loss.block.program, startup_program):
            return self.apply_gradients(params_grads)

    def apply_gradients(self, params_grads: Iterable[tuple[Var, Var]]) -> list[Operator]:
        """Update the parameters by these gradients. If one is not finite, nothing changes."""
        pairs = [(p, g) for p, g in params_grads if g is not None]
        if not pairs:
            cause = "call loss.backward() first" if in_dygraph_mode() else "the loss reaches no trainable parameter"
            self._warn(f"finds no gradient, so it trains nothing: {cause}")
        elif in_dygraph_mode():
            processes.require_summed_gradients(p for p, _ in pairs)
            self._apply_now(pairs)
        else:
            return self._append(sorted(pairs, key=lambda pair: pair[0].name))
        return []

    def _warn(self, problem: str) -> None:
        warn(f"{self.__class__.__name__} {problem}")

    def _append(self, pairs: Pairs) -> list[Operator]:
        if again := [p.name for p, _ in pairs if self._state.slots.get(p.name)]:
            raise ArgumentError(f"this {self.__class__.__name__} already updates {again[0]}; make another optimizer")
        if self._grad_clip is not None and any(getattr(p, "gradient_clip_attr", None) for p, _ in pairs):
            self._warn("has a grad_clip, so set_gradient_clip has no effect")
        with updating(pairs):
            self._state.make(p for p, _ in pairs if _is_trained(p))
            rate, pairs, block = self._rate(mode.main, pairs[0][0]), self._adjusted(pairs), mode.main.current_block()
            start = len(block.ops)
            self._apply(pairs, rate)
            return block.ops[start:]

    def _rate(self, program: Program | None, like: Var) -> Var:
        if program not in self._rates:
            rate = 0.0 if isinstance(self._learning_rate, LearningRateDecay) else self._learning_rate
            self._rates[program] = rate if isinstance(rate, Variable) else persistent("learning_rate", (1,), rate, like)
        return self._rates[program]

    def _adjusted(self, pairs: Pairs) -> list[tuple[Var, Var]]:
        """With clipping and decay. In a program, decay is added in place, so a fetched gradient holds it."""
        adjusted = []
        for parameter, gradient in clipped_as_set(pairs) if self._grad_clip is None else self._grad_clip(pairs):
            if regularizer := getattr(parameter, "regularizer", None) or self.regularization:
                terms = [gradient, regularizer(parameter, gradient, mode.main.current_block())]
                (gradient,) = operate("sum", {"X": terms}, None if in_dygraph_mode() else {"Out": gradient})
            adjusted.append((parameter, gradient))
        return adjusted

    def _apply(self, pairs: Pairs, rate: Var) -> None:
        rates = {1.0: rate}
        for parameter, gradient in pairs:
            if _is_trained(parameter):
                factor = getattr(parameter, "optimize_attr", {}).get("learning_rate", 1.0)
                if factor not in rates:
                    (rates[factor],) = operate("scale", {"X": rate}, scale=factor)
                inputs = {"Param": parameter, "Grad": gradient, "LearningRate": rates[factor]}
                self._update(inputs | self._state.slots[identity(parameter)])

    def _apply_now(self, pairs: Pairs) -> None:
        """As one plan, unless a user's own clipping or decay has Python that must run at each step."""
        parameters, schedule, clip, outer = [p for p, _ in pairs], self._learning_rate, self._grad_clip, context.journal
        gradients = [held(g) if context.trace else steadied(held(g), self._rooms, id(p)) for p, g in pairs]
        if strays := [p for p in parameters if getattr(p, "_variable", None) is None]:
            raise DTypeError(f"{self.__class__.__name__} can only update parameters, but got {strays[0]!r}")
        self._state.make(parameters)
        self._rate(None, parameters[0])
        is_plain = all(
            map(_is_ours, [clip, self.regularization, *(getattr(p, "regularizer", None) for p in parameters)])
        )
        clipped = tuple(map(clip._wants, parameters)) if is_plain and clip and clip._need_clip_func else ()
        with transaction(), changed(recording=False):
            rate = held(schedule()) if isinstance(schedule, LearningRateDecay) else None
            with changed(journal=outer if is_plain else context.journal):  # a plan comes last, and is all or nothing
                (self._plan if is_plain else self._step)(gradients, rate, tuple(map(id, parameters)), clipped)

    def _step(self, gradients: list[Gradient], rate: Tensor | None, keys: tuple[int, ...], clipped: Any) -> None:
        """`clipped` is only there to tell plans apart."""
        parameters = [self._state.parameters[key] for key in keys]
        for parameter, gradient in zip(parameters, gradients, strict=True):
            ops.check_finite(numbers_of(gradient), f"the gradient of {parameter.name}")
        if rate is not None:
            self._rates[None]._variable.assign(rate)
        with no_grad():
            self._apply(self._adjusted(list(zip(parameters, map(holding, gradients), strict=True))), self._rates[None])

    def _global_learning_rate(self, program: Program | None = None) -> Var:
        """The variable of the rate. Programs ask for it before `minimize`, so a number's is made now."""
        rate = self._learning_rate
        is_current = not in_dygraph_mode() and program in (None, mode.main)
        if is_current and not isinstance(rate, Variable) and (parameters := mode.main.all_parameters()):
            return self._rate(mode.main, parameters[0])
        own = rate if isinstance(rate, Variable) and rate.block.program is (program or mode.main) else None
        return self._rates.get(None if in_dygraph_mode() else program or mode.main, own)

    def get_opti_var_name_list(self) -> list[str]:
        """The names of the state's variables."""
        return [x.name for slots in self._state.slots.values() for x in slots.values()]

    def clear_gradients(self) -> None:
        """Make the gradients of its parameters zeros."""
        require_dygraph("clear_gradients")
        for parameter in self._parameter_list or ():
            if _is_trained(parameter):
                parameter.clear_gradient()

    def current_step_lr(self) -> float:
        """The rate of the latest step, or before any that of the first."""
        require_dygraph("current_step_lr")
        rate = self._rates.get(None, self._learning_rate)
        found: float = rate._rate() if isinstance(rate, LearningRateDecay) else rate
        return found.numpy()[0] if isinstance(found, VarBase) else found

    def state_dict(self) -> dict[str, Any]:
        """The state's variables by name, and how far the schedule has come."""
        require_dygraph("an optimizer's state_dict")
        state = self._state.variables()
        if isinstance(schedule := self._learning_rate, LearningRateDecay):
            state[_SCHEDULE] = schedule.state_dict()
            if schedule._saves_step:
                state[_STEP] = VarBase(np.array([schedule.step_num], np.int32), _STEP)
        return state

    def set_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Go on from what `state_dict` or `load_dygraph` gave. It warns of what is missing or left over."""
        require_dygraph("an optimizer's set_dict")
        if not isinstance(state_dict, Mapping):
            raise DTypeError(f"set_dict got {state_dict!r}, but needs a dict; load_dygraph gives None without a .pdopt")
        given = {name: x for name, x in state_dict.items() if name not in (_SCHEDULE, _STEP) and "@@" not in name}
        known = {id(p): p for p in (*(self._parameter_list or ()), *self._state.parameters.values())}
        found = self._state.matched(known.values(), given)
        if isinstance(schedule := self._learning_rate, LearningRateDecay):
            counted = {"step_num": state_dict[_STEP]} if _STEP in state_dict else {}
            if progress := {**state_dict.get(_SCHEDULE, {}), **({} if isinstance(schedule, Uncounted) else counted)}:
                schedule.set_dict(progress)
            else:
                self._warn("was given no state for its schedule, which stays where it is")
        self._state.load(found)
