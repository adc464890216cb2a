"""Layers without weights."""

from demitasse import ops
from demitasse.core.tensor import Tensor
from demitasse.nn.module import BuiltinLayer, RowWiseLayer, refuse_input
from demitasse.ops.rules import real_number
from demitasse.ops.window import Padding, Sizes, Window


class ReLU(RowWiseLayer):
    """max(x, 0)"""

    def forward(self, x: Tensor) -> Tensor:
        return ops.relu(x)


class LeakyReLU(RowWiseLayer):
    """x where x > 0, else slope * x."""

    def __init__(self, slope: float = 0.01) -> None:
        self.slope = real_number(slope, "slope")

    def forward(self, x: Tensor) -> Tensor:
        return ops.leaky_relu(x, self.slope)


class ELU(RowWiseLayer):
    """x where x > 0, else alpha * (exp(x) - 1)."""

    def __init__(self, alpha: float = 1.0) -> None:
        self.alpha = real_number(alpha, "alpha")

    def forward(self, x: Tensor) -> Tensor:
        return ops.elu(x, self.alpha)


class SiLU(RowWiseLayer):
    """x * sigmoid(x)"""

    def forward(self, x: Tensor) -> Tensor:
        return ops.silu(x)


class Sigmoid(RowWiseLayer):
    """1 / (1 + exp(-x))"""

    def forward(self, x: Tensor) -> Tensor:
        return ops.sigmoid(x)


class Tanh(RowWiseLayer):
    """The hyperbolic tangent."""

    def forward(self, x: Tensor) -> Tensor:
        return ops.tanh(x)


class Softmax(BuiltinLayer):
    """exp(x) / sum(exp(x)) along an axis. Leave it out before `cross_entropy`, which takes logits.

    Beyond (batch, classes), it must be told the axis: pictures have their classes on 1, and sequences on -1.
    """

    def __init__(self, axis: int | None = None) -> None:
        self.axis = axis

    def forward(self, x: Tensor) -> Tensor:
        if self.axis is None and x.ndim > 2:
            raise refuse_input(x, "(batch, classes), or else an `axis`: 1 for channels, -1 for the last")
        return ops.softmax(x, -1 if self.axis is None else self.axis)


class Dropout(RowWiseLayer):
    """In training, sets each element to 0 with probability `rate`, and divides the others by 1 - rate."""

    def __init__(self, rate: float = 0.5, *, seed: int | None = None) -> None:
        self.rate = real_number(rate, "rate", 0, 1)
        self.stream = ops.RandomStream(seed)

    def forward(self, x: Tensor) -> Tensor:
        return ops.dropout(x, self.rate, self.stream) if self.training else x


class Flatten(BuiltinLayer):
    """Merges all axes but the batch, in row-major order."""

    def forward(self, x: Tensor) -> Tensor:
        return ops.flatten(x, 1)


class _Pool2d(BuiltinLayer):
    def __init__(
        self, size: Sizes, *, stride: Sizes | None = None, padding: Padding = 0, ceil_mode: bool = False
    ) -> None:
        self.size, self.stride, self.padding = size, size if stride is None else stride, padding
        self.ceil_mode = ceil_mode
        Window.of(2, size, self.stride, padding)  # refuses bad options now

    def _checked(self, x: Tensor) -> Tensor:
        if x.ndim != 4:
            raise refuse_input(x, "(batch, channels, height, width)")
        return x


class MaxPool2d(_Pool2d):
    """The greatest in each window of (batch, channels, height, width). See `ops.max_pool`.

    A side s becomes `(s + 2 * padding - size) // stride + 1`, or with `ceil_mode` one more if a window overhangs the
    edge. The stride is the size by default.
    """

    def forward(self, x: Tensor) -> Tensor:
        return ops.max_pool(
            self._checked(x), self.size, stride=self.stride, padding=self.padding, ceil_mode=self.ceil_mode
        )


class AvgPool2d(_Pool2d):
    """The mean of each window, without its padding. See `ops.avg_pool`.

    Shapes are as for `MaxPool2d`.
    """

    def forward(self, x: Tensor) -> Tensor:
        return ops.avg_pool(
            self._checked(x), self.size, stride=self.stride, padding=self.padding, ceil_mode=self.ceil_mode
        )


class GlobalAvgPool(BuiltinLayer):
    """The mean of each channel: (batch, channels, spatial...) becomes (batch, channels)."""

    def forward(self, x: Tensor) -> Tensor:
        if x.ndim < 3:
            raise refuse_input(x, "(batch, channels, spatial...)")
        return ops.mean(x, range(2, x.ndim))
