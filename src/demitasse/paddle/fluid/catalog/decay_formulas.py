"""The learning rate at a step, for programs and dygraph alike. `step` is a float variable, or a Python number."""

import math
from typing import Any

from demitasse.paddle.fluid.graph.arithmetic import Arithmetic
from demitasse.paddle.fluid.layer_helper import apply

Rate = Any  # a variable or a number


def _is_variable(x: Rate) -> bool:
    return isinstance(x, Arithmetic)


def _unary(kind: str, x: Rate) -> Rate:
    return apply(kind, {"X": x}) if _is_variable(x) else float(getattr(math, kind)(x))


def _extreme(kind: str, x: Rate, y: Rate) -> Rate:
    if not _is_variable(x):
        return {"min": min, "max": max}[kind](x, y)
    if not _is_variable(y):
        y = apply("fill_constant", {}, shape=[1], dtype=x.dtype, value=y)
    return apply(f"elementwise_{kind}", {"X": x, "Y": y})


def _periods(step: Rate, decay_steps: float, staircase: bool) -> Rate:
    return _unary("floor", step / decay_steps) if staircase else step / decay_steps


def exponential(step: Rate, learning_rate: Rate, decay_steps: float, decay_rate: float, staircase: bool) -> Rate:
    return learning_rate * decay_rate ** _periods(step, decay_steps, staircase)


def natural_exp(step: Rate, learning_rate: Rate, decay_steps: float, decay_rate: float, staircase: bool) -> Rate:
    return learning_rate * _unary("exp", -decay_rate * _periods(step, decay_steps, staircase))


def inverse_time(step: Rate, learning_rate: Rate, decay_steps: float, decay_rate: float, staircase: bool) -> Rate:
    return learning_rate / (1 + decay_rate * _periods(step, decay_steps, staircase))


def polynomial(
    step: Rate, learning_rate: Rate, decay_steps: float, end_learning_rate: float, power: float, cycle: bool
) -> Rate:
    if cycle:
        progress = step / (decay_steps * _extreme("max", _unary("ceil", step / decay_steps), 1))
    else:
        progress = _extreme("min", step, decay_steps) / decay_steps
    left = _extreme("max", 1 - progress, 0)  # rounding may take it below 0, where a root is not a number
    return (learning_rate - end_learning_rate) * left**power + end_learning_rate


def cosine(step: Rate, learning_rate: Rate, step_each_epoch: float, epochs: float) -> Rate:
    return learning_rate * 0.5 * (_unary("cos", _periods(step, step_each_epoch, True) * (math.pi / epochs)) + 1)


def noam(step: Rate, learning_rate: Rate, d_model: float, warmup_steps: float) -> Rate:
    return learning_rate * d_model**-0.5 * _extreme("min", step**-0.5, warmup_steps**-1.5 * step)


def warmup(step: Rate, warmup_steps: float, start_lr: float, end_lr: float) -> Rate:
    """For a step before `warmup_steps`."""
    return start_lr + (end_lr - start_lr) * (step / warmup_steps)
