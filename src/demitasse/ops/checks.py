"""Checks on values. They raise at once when run eagerly; in a plan, before any Variable is assigned."""

from dataclasses import dataclass
from typing import Any

from demitasse.core.context import context
from demitasse.core.errors import ArgumentError, NonFiniteError, RangeError
from demitasse.core.op import Op
from demitasse.core.origins import origin_of_non_finite
from demitasse.core.spec import Array, Spec, is_whole
from demitasse.core.tensor import Tensor, TensorLike
from demitasse.core.warning import warn
from demitasse.ops.rules import require_integers


def whole_part(xp: Any, x: Array) -> Array:
    return xp.trunc(x) if x.dtype.kind == "f" else x


class Check(Op):
    """A fast kernel only finds out whether a check fails. The reference then says why."""

    has_effect = True


@dataclass(frozen=True)
class CheckRange(Check):
    limit: int
    what: str
    ignored: int | None = None
    truncates: bool = False  # it takes floats too, and drops their fractions
    caller: str = "check_range"  # the function that its errors name

    @property
    def name(self) -> str:
        return self.caller

    def shape(self, x: Spec) -> list[Spec]:
        if not is_whole(self.limit) or self.limit < 0:
            raise ArgumentError(f"got {self.limit!r} as the limit of the {self.what}, but needs a whole number")
        if not (self.ignored is None or is_whole(self.ignored)):
            raise ArgumentError(f"got {self.ignored!r} as the {self.what} to ignore, but needs a whole number or None")
        if not self.truncates:
            require_integers(x, f"the {self.what}")
        return []

    def reference(self, xp: Any, x: Array) -> list[Array]:
        x = whole_part(xp, x)
        bad = ~((x >= 0) & (x < self.limit))
        if self.ignored is not None:
            bad &= x != self.ignored
        if bad.any():
            value = str(x[bad][0].item()).removesuffix(".0")
            raise RangeError(f"got the {self.what} {value}, but needs one from 0 to {self.limit - 1}")
        return []


@dataclass(frozen=True)
class CheckFinite(Check):
    what: str

    def shape(self, x: Spec) -> list[Spec]:
        return []

    def reference(self, xp: Any, x: Array) -> list[Array]:
        bad = ~xp.isfinite(x)
        if bad.any():
            raise NonFiniteError(f"{self.what} holds {float(x[bad][0])}, but needs to be finite")
        return []


@dataclass(eq=False)
class Caution:
    """A warning that is given once. Its text may hold `{value}`."""

    text: str
    was_given: bool = False

    def give(self, value: float) -> None:
        if not self.was_given:
            place = f"layer {context.layer}: " if context.layer else ""
            warn(place + self.text.format(value=value))
            self.was_given = True


@dataclass(frozen=True)
class WarnWhere(Check):
    """Takes 0 or 1 for each value, and the values."""

    caution: Caution

    def shape(self, suspect: Spec, values: Spec) -> list[Spec]:
        return []

    def reference(self, xp: Any, suspect: Array, values: Array) -> list[Array]:
        if suspect.any():
            self.caution.give(float(values[suspect != 0][0]))
        return []


def check_range(x: TensorLike, limit: int, what: str = "index", ignore: int | None = None) -> None:
    """Raise RangeError unless every element is from 0 to `limit - 1`, or is `ignore`."""
    CheckRange(limit, what, ignore).apply(x)


def check_indices(indices: TensorLike, limit: int, caller: str) -> None:
    CheckRange(limit, "index", caller=caller).apply(indices)


def check_finite(x: TensorLike, what: str = "the tensor") -> None:
    """Raise NonFiniteError if an element is infinite or not a number."""
    try:
        CheckFinite(what).apply(x)
    except NonFiniteError as error:
        origin = origin_of_non_finite(x) if isinstance(x, Tensor) else None
        raise NonFiniteError(f"{error}. {origin}" if origin else str(error)) from None
