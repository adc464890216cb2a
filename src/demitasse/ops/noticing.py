"""Learning that a gradient passes a tensor."""

from collections.abc import Callable
from dataclasses import dataclass

from demitasse.core.op import Gradients, Identity
from demitasse.core.tensor import Tensor


@dataclass(frozen=True, eq=False)
class NoticeGradient(Identity):
    notice: Callable[[], None]

    def gradient(self, g: Tensor, y: Tensor, x: Tensor) -> Gradients:
        def passed_on() -> Tensor:
            self.notice()
            return g

        return [passed_on]


def notice_gradient(x: Tensor, notice: Callable[[], None]) -> Tensor:
    """Return `x`, and call `notice` whenever a gradient goes on to a Variable or a recorded op through it."""
    return NoticeGradient(notice)(x) if x._origin or x._variable is not None else x
