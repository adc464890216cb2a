"""Ops that only the compiler makes. Each is defined by the composition that it replaces."""

from dataclasses import dataclass
from typing import Any

from demitasse.core.op import Op
from demitasse.core.spec import Array, Shape, Spec
from demitasse.ops.reduce import Reduce


@dataclass(frozen=True)
class ChannelSum(Op):
    """The sum over all axes but axis 1, of one input or of the product of two."""

    sizes: Shape

    def shape(self, *factors: Spec) -> Spec:
        return Spec(self.sizes, factors[0].dtype)

    def reference(self, xp: Any, x: Array, other: Array | None = None) -> Array:
        total = Reduce("sum", (0, *range(2, x.ndim))).reference(xp, x if other is None else x * other)
        return total.reshape(self.sizes)
