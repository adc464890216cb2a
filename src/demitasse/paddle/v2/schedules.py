"""The learning-rate schedules. Each gives the rate from the samples so far, with the current batch, and the pass."""

import math
from collections.abc import Callable

from demitasse.core.errors import ArgumentError

Schedule = Callable[[int, int], float]

_FORMULAS: dict[str, Callable[[float, float, float, int], float]] = {
    "constant": lambda rate, a, b, n: rate,
    "poly": lambda rate, a, b, n: rate * math.pow(1 + a * n, -b),
    "caffe_poly": lambda rate, a, b, n: 0.0 if n > a else rate * math.pow(1 - n / a, b),
    "exp": lambda rate, a, b, n: rate * math.pow(a, n / b),
    "discexp": lambda rate, a, b, n: rate * math.pow(a, math.floor(n / b)),
    "linear": lambda rate, a, b, n: max(rate - a * n, b),
}
_NAMES = *_FORMULAS, "manual", "pass_manual"


def schedule(name: str, rate: float, a: float, b: float, args: str) -> Schedule:
    if name not in _NAMES:
        raise ArgumentError(f"got learning_rate_schedule={name!r}, but needs one of {', '.join(_NAMES)}")
    if name not in _FORMULAS:
        return _manual(rate, _segments(args), by_pass=name == "pass_manual")
    if name in ("exp", "discexp") and (a <= 0 or b <= 0):
        raise ArgumentError(
            f"got learning_rate_decay_a={a:g} and learning_rate_decay_b={b:g}, but the schedule {name!r} needs "
            "a factor and a number of samples, both above 0"
        )
    if name == "caffe_poly" and a <= 0:
        raise ArgumentError(f"got learning_rate_decay_a={a:g}, but 'caffe_poly' needs a number of samples above 0")

    def rate_at(samples: int, pass_id: int) -> float:
        try:
            return _FORMULAS[name](rate, a, b, samples)
        except (OverflowError, ValueError):
            raise ArgumentError(f"the schedule {name!r} has no finite rate after {samples} samples") from None

    return rate_at


def is_constant(name: str, a: float, b: float) -> bool:
    return name == "constant" or (name == "poly" and not (a and b))


def _manual(rate: float, segments: list[tuple[int, float]], by_pass: bool) -> Schedule:
    def rate_at(samples: int, pass_id: int) -> float:
        now = pass_id if by_pass else samples
        return rate * next((factor for end, factor in segments if now <= end), segments[-1][1])

    return rate_at


def _segments(args: str) -> list[tuple[int, float]]:
    try:
        pairs = [entry.split(":") for entry in args.rstrip(", ").split(",")]
        segments = [(int(end), float(factor)) for end, factor in pairs]
    except (AttributeError, ValueError):
        segments = []
    if not segments or not all(0 <= factor < math.inf for _, factor in segments):
        raise ArgumentError(f"got learning_rate_args={args!r}, but needs ends and factors, such as '1000:1.0,2000:0.1'")
    return segments
