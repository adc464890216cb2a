"""To and from bfloat16, which only the operands and results of convolutions have. Both fuse into regions."""

from dataclasses import dataclass
from typing import Any

from demitasse.backends.cuda.tasks import BFLOAT16
from demitasse.core.op import Op
from demitasse.core.spec import Array, Spec, float32


@dataclass(frozen=True)
class Narrow(Op):
    """Keeps the upper half of a float32, rounded to the nearest and ties to even."""

    elementwise = True

    def shape(self, x: Spec) -> Spec:
        return Spec(x.shape, BFLOAT16)

    def reference(self, xp: Any, x: Array) -> Array:
        bits = x.view(xp.uint32)
        return xp.where(x != x, 0x7FC0, (bits + 0x7FFF + (bits >> 16 & 1)) >> 16)


@dataclass(frozen=True)
class Widen(Op):
    elementwise = True

    def shape(self, x: Spec) -> Spec:
        return Spec(x.shape, float32)

    def reference(self, xp: Any, x: Array) -> Array:
        return (x.astype(xp.uint32) << 16).view(xp.float32)
