"""The learning rate policies."""

import math
from collections.abc import Callable
from typing import Any

from demitasse.caffe.errors import DefinitionError, SettingError, suggestion

_LARGEST_RATE = 3.4e38  # in float32

# The rate over `base_lr`, from the solver's settings, the iteration, and the number of steps down so far.
_POLICIES: dict[str, Callable[[Any, int, int], float]] = {
    "fixed": lambda p, t, steps: 1.0,
    "step": lambda p, t, steps: p.gamma**steps,
    "multistep": lambda p, t, steps: p.gamma**steps,
    "exp": lambda p, t, steps: p.gamma**t,
    "inv": lambda p, t, steps: (1 + p.gamma * t) ** -p.power,
    "poly": lambda p, t, steps: (1 - t / p.max_iter) ** p.power,
    "sigmoid": lambda p, t, steps: 1 / (1 + math.exp(min(-p.gamma * (t - p.stepsize), 700))),
}


def check_policy(param: Any) -> None:
    policy = param.lr_policy
    if policy not in _POLICIES:
        hint = suggestion(policy, _POLICIES)
        raise SettingError(f"got the lr_policy {policy!r}, but needs one of {', '.join(_POLICIES)}{hint}", "lr_policy")
    for policy_name, field in ("step", "stepsize"), ("poly", "max_iter"):
        if policy == policy_name and getattr(param, field) <= 0:
            raise SettingError(f"the lr_policy {policy!r} needs a `{field}` above 0", "lr_policy")


def steps_down(param: Any, iteration: int, before: int) -> int:
    """The `current_step` at an iteration. `multistep` takes at most one step an iteration."""
    check_policy(param)
    if param.lr_policy == "step":
        return int(iteration // param.stepsize)
    due = param.lr_policy == "multistep" and before < len(param.stepvalue) and iteration >= param.stepvalue[before]
    return before + due


def rate_at(param: Any, iteration: int, steps: int) -> float:
    try:
        rate = param.base_lr * _POLICIES[param.lr_policy](param, iteration, steps)
    except ArithmeticError:
        rate = math.inf
    if isinstance(rate, complex) or not 0 <= rate <= _LARGEST_RATE:
        is_past = param.lr_policy == "poly" and iteration > param.max_iter
        limit = f", as it is past max_iter, {param.max_iter}" if is_past else f" from the base_lr {param.base_lr:g}"
        raise DefinitionError(f"the lr_policy {param.lr_policy!r} gives no rate for iteration {iteration}{limit}")
    return float(rate)
