"""Division as C does it, and a guard for integers, which have no infinity."""

from dataclasses import dataclass
from typing import Any

from demitasse.core.errors import RangeError
from demitasse.core.spec import Array, Spec
from demitasse.core.tensor import Tensor
from demitasse.ops import elementwise as e
from demitasse.ops.checks import Check


@dataclass(frozen=True)
class CheckDivisor(Check):
    def shape(self, x: Spec) -> list[Spec]:
        return []

    def reference(self, xp: Any, x: Array) -> list[Array]:
        if not x.all():
            raise RangeError("got a divisor of 0, but integers need another")
        return []


def checked_divisor(x: Tensor) -> Tensor:
    """Return `x`, and raise RangeError if it holds an integer 0."""
    if x.dtype.kind != "f":
        CheckDivisor().apply(x)
    return x


def truncate_divide(a: Tensor, b: Tensor) -> Tensor:
    """a / b, rounded towards 0."""
    return e.abs(a) // e.abs(checked_divisor(b)) * e.sign(a) * e.sign(b)
