"""Layers with weights. Each learns the size of its input at the first call."""

from typing import ClassVar

from demitasse import ops
from demitasse.core.errors import ArgumentError
from demitasse.core.spec import differ
from demitasse.core.tensor import Tensor, tensor
from demitasse.nn import init
from demitasse.nn.init import Initializer
from demitasse.nn.module import BuiltinLayer, RowWiseLayer, refuse_input
from demitasse.nn.parameter import Parameter
from demitasse.ops.rules import per_axis, whole_number
from demitasse.ops.window import Padding, Sizes, Window

_STANDARD_NORMAL = init.normal()


def _count(value: int, name: str) -> int:
    return whole_number(value, name, least=1)


def _bias(size: int, wanted: bool) -> Parameter | None:
    if not isinstance(wanted, bool):
        raise ArgumentError(f"got a bias of type {type(wanted).__name__}, but needs True or False")
    return Parameter((size,), init.zeros) if wanted else None


class Linear(RowWiseLayer):
    """`x @ weight.T + bias`, from (..., inputs) to (..., features). The weight is (features, inputs)."""

    _least_axes = 2

    def __init__(self, features: int, *, bias: bool = True, init: Initializer = init.xavier_uniform) -> None:
        self.weight = Parameter((_count(features, "features"), None), init)
        self.bias = _bias(features, bias)

    def forward(self, x: Tensor) -> Tensor:
        features, inputs = self.weight.shape
        if not x.ndim or differ(x.shape[-1], inputs):
            raise refuse_input(x, f"(..., {inputs})")
        return ops.linear(tensor(x, self.weight.dtype), self.weight.build((features, x.shape[-1])), self.bias)


class _Conv(BuiltinLayer):
    _axes: ClassVar[int]

    def __init__(
        self,
        channels: int,
        size: Sizes,
        *,
        stride: Sizes = 1,
        padding: Padding = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        init: Initializer = init.he_normal,
    ) -> None:
        window = Window.of(self._axes, size, stride, padding, dilation)
        if _count(channels, "channels") % _count(groups, "groups"):
            raise ArgumentError(f"got groups={groups}, but needs a divisor of the {channels} channels")
        self.weight = Parameter((*self._channel_sizes(channels, groups), *window.size), init)
        self.bias = _bias(channels, bias)
        self.stride, self.padding, self.dilation, self.groups = stride, padding, dilation, groups

    def _channel_sizes(self, channels: int, groups: int) -> tuple[int | None, int | None]:
        return channels, None

    def _checked(self, x: Tensor, channels: int) -> Tensor:
        if x.ndim != self._axes + 2:
            raise refuse_input(x, f"(batch, channels, {', '.join(['depth', 'height', 'width'][-self._axes :])})")
        if differ(x.shape[1], channels):
            raise refuse_input(x, f"{channels} channels")
        if x.shape[1] % self.groups > 0:
            raise refuse_input(x, f"channels that {self.groups} groups divide")
        return tensor(x, self.weight.dtype)

    def forward(self, x: Tensor) -> Tensor:
        filters, depth, *taps = self.weight.shape
        x = self._checked(x, depth * self.groups)
        weight = self.weight.build((filters, x.shape[1] // self.groups, *taps))
        return ops.conv(
            x, weight, self.bias, stride=self.stride, padding=self.padding, dilation=self.dilation, groups=self.groups
        )


class _ConvTranspose(_Conv):
    def __init__(
        self,
        channels: int,
        size: Sizes,
        *,
        stride: Sizes = 1,
        padding: Padding = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        output_padding: Sizes = 0,
        bias: bool = True,
        init: Initializer = init.he_normal,
    ) -> None:
        super().__init__(
            channels, size, stride=stride, padding=padding, dilation=dilation, groups=groups, bias=bias, init=init
        )
        self.output_padding = per_axis(output_padding, self._axes, "output_padding", least=0)

    def _channel_sizes(self, channels: int, groups: int) -> tuple[int | None, int | None]:
        return None, channels // groups

    def forward(self, x: Tensor) -> Tensor:
        x = self._checked(x, self.weight.shape[0])
        return ops.conv_transpose(
            x,
            self.weight.build((x.shape[1], *self.weight.shape[1:])),
            self.bias,
            stride=self.stride,
            padding=self.padding,
            dilation=self.dilation,
            groups=self.groups,
            output_padding=self.output_padding,
        )


class Conv1d(_Conv):
    """As `Conv2d`, for (batch, inputs, width)."""

    _axes = 1


class Conv2d(_Conv):
    """Convolution of (batch, inputs, height, width) into `channels` channels, plus a bias that starts at 0.

    The weight is (channels, inputs / groups, size, size). `size`, `stride` and `dilation` are a number or a pair, and
    `padding` may also be "same". `ops.conv` has the formula.

        a side s becomes (s + 2 * padding - dilation * (size - 1) - 1) // stride + 1
    """

    _axes = 2


class Conv3d(_Conv):
    """As `Conv2d`, for (batch, inputs, depth, height, width)."""

    _axes = 3


class ConvTranspose1d(_ConvTranspose):
    """As `ConvTranspose2d`, for (batch, inputs, width)."""

    _axes = 1


class ConvTranspose2d(_ConvTranspose):
    """The transpose of `Conv2d`, which enlarges (batch, inputs, height, width). See `ops.conv_transpose`.

    The weight is (inputs, channels / groups, size, size).

        a side s becomes stride * (s - 1) + dilation * (size - 1) + 1 - 2 * padding + output_padding
    """

    _axes = 2


class ConvTranspose3d(_ConvTranspose):
    """As `ConvTranspose2d`, for (batch, inputs, depth, height, width)."""

    _axes = 3


class Embedding(RowWiseLayer):
    """A vector of `features` numbers for each index from 0 to `count - 1`. See `ops.embedding` for `sparse`.

    Indices of any shape get a last axis of `features`. The weight is (count, features), by default standard normal.
    """

    def __init__(
        self, count: int, features: int, *, sparse: bool = False, init: Initializer = _STANDARD_NORMAL
    ) -> None:
        self.weight = Parameter((_count(count, "count"), _count(features, "features")), init)
        self.sparse = sparse

    def forward(self, indices: Tensor) -> Tensor:
        return ops.embedding(self.weight, indices, sparse=self.sparse)
