"""A schedule is any function from the number of steps taken to the next step's learning rate."""

import bisect
import math
from collections.abc import Callable, Sequence

from demitasse.core.errors import ArgumentError
from demitasse.ops.rules import real_number, require_list

Schedule = Callable[[int], float]


def _check_span(name: str, steps: float) -> None:
    if real_number(steps, name) <= 0:
        raise ArgumentError(f"got {name}={steps}, but needs a number of steps above 0")


def _check_amounts(**amounts: float) -> None:
    for name, amount in amounts.items():
        real_number(amount, name, 0)


def step_decay(rate: float, every: int, *, factor: float = 0.1) -> Schedule:
    """rate * factor^(step // every)"""
    _check_amounts(rate=rate, factor=factor)
    _check_span("every", every)
    return lambda step: rate * factor ** (step // every)


def multistep_decay(rate: float, milestones: Sequence[int], *, factor: float = 0.1) -> Schedule:
    """Multiply the rate by `factor` on reaching each milestone."""
    _check_amounts(rate=rate, factor=factor)
    require_list(milestones, "multistep_decay", "milestones")
    ordered = sorted(real_number(milestone, "milestone", 0) for milestone in milestones)
    return lambda step: rate * factor ** bisect.bisect_right(ordered, step)


def exponential_decay(rate: float, factor: float, *, every: int = 1) -> Schedule:
    """rate * factor^(step / every)"""
    _check_amounts(rate=rate, factor=factor)
    _check_span("every", every)
    return lambda step: rate * math.pow(factor, step / every)


def polynomial_decay(rate: float, steps: int, *, power: float = 1.0, end: float = 0.0) -> Schedule:
    """Fall from `rate` to `end`, and stay there. By default, in a straight line.

    end + (rate - end) * (1 - step / steps)^power
    """
    _check_amounts(rate=rate, power=power, end=end)
    _check_span("steps", steps)
    return lambda step: end + (rate - end) * math.pow(1 - min(step / steps, 1), power)


def cosine_decay(rate: float, steps: int, *, end: float = 0.0) -> Schedule:
    """Fall from `rate` to `end` along half a cosine wave, and stay there.

    end + (rate - end) * (1 + cos(pi * step / steps)) / 2
    """
    _check_amounts(rate=rate, end=end)
    _check_span("steps", steps)
    return lambda step: end + (rate - end) * (1 + math.cos(math.pi * min(step / steps, 1))) / 2


def warmup(schedule: float | Schedule, steps: int) -> Schedule:
    """Scale a rate or schedule up in a straight line over its first steps.

    min((step + 1) / steps, 1) * schedule(step)
    """
    if not callable(schedule):
        _check_amounts(rate=schedule)
    _check_span("steps", steps)
    return lambda step: min((step + 1) / steps, 1) * (schedule(step) if callable(schedule) else schedule)
