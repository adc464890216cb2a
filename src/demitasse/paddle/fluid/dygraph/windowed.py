"""The Layers that slide a window: convolutions and pooling."""

from typing import Any

from demitasse.core.errors import ArgumentError
from demitasse.paddle.fluid.catalog.convolution import filter_initializer, filter_shape, window_attributes
from demitasse.paddle.fluid.catalog.pooling import pool_attributes
from demitasse.paddle.fluid.catalog.windows import sizes
from demitasse.paddle.fluid.dygraph.earlier import constructor
from demitasse.paddle.fluid.dygraph.layers import Layer
from demitasse.paddle.fluid.graph.defaults import in_dygraph_mode
from demitasse.paddle.fluid.initializer import Initializer
from demitasse.paddle.fluid.layer_helper import Var


def required(parameter: Var, name: str) -> Var:
    if parameter is None:
        raise ArgumentError(
            f"got {name}=False for a parameter that it needs; ParamAttr(trainable=False) keeps one fixed"
        )
    return parameter


class _Convolution(Layer):
    _operator: str

    def __init__(
        self,
        shape: list[int],
        filters: int,
        initializer: Initializer | None,
        attrs: dict[str, Any],
        param_attr: Any,
        bias_attr: Any,
        act: str | None,
        dtype: Any,
    ) -> None:
        super().__init__(dtype=dtype)
        self._attrs, self._act = attrs, act
        self.weight = required(self.create_parameter(shape, param_attr, dtype, False, initializer), "param_attr")
        self.bias = self.create_parameter([filters], bias_attr, dtype, is_bias=True)

    def forward(self, input: Var) -> Var:
        helper, bias = self._helper, self.bias
        joins = in_dygraph_mode() and self._operator != "conv3d"  # which saves a pass over the output
        inputs = {"Input": input, "Filter": self.weight, "Bias": bias if joins else None}
        y = helper._apply(self._operator, inputs, **self._attrs)
        if bias is not None and not joins:
            y = helper._apply("elementwise_add", {"X": y, "Y": bias}, axis=1)
        return helper.append_activation(y, self._act)


class Conv2D(_Convolution):
    """As `layers.conv2d`, on NCHW."""

    _operator = "conv2d"

    @constructor
    def __init__(
        self,
        num_channels: int,
        num_filters: int,
        filter_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int | None = None,
        param_attr: Any = None,
        bias_attr: Any = None,
        use_cudnn: bool = True,
        act: str | None = None,
        dtype: Any = "float32",
    ) -> None:
        attrs, taps = window_attributes(2, stride, padding, dilation, groups), sizes(filter_size, 2, "filter_size")
        shape = filter_shape(num_filters, num_channels, attrs["groups"], taps)
        initializer = filter_initializer(num_channels, taps)
        super().__init__(shape, num_filters, initializer, attrs, param_attr, bias_attr, act, dtype)


class Conv3D(_Convolution):
    """As `layers.conv2d`, over depth, height and width, on NCDHW."""

    _operator = "conv3d"

    @constructor
    def __init__(
        self,
        num_channels: int,
        num_filters: int,
        filter_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int | None = None,
        param_attr: Any = None,
        bias_attr: Any = None,
        use_cudnn: bool = True,
        act: str | None = None,
        dtype: Any = "float32",
    ) -> None:
        attrs = window_attributes(3, stride, padding, dilation, groups, "NCDHW")
        taps = sizes(filter_size, 3, "filter_size")
        shape = filter_shape(num_filters, num_channels, attrs["groups"], taps)
        initializer = filter_initializer(num_channels, taps)
        super().__init__(shape, num_filters, initializer, attrs, param_attr, bias_attr, act, dtype)


class Conv2DTranspose(_Convolution):
    """As `layers.conv2d_transpose`, on NCHW."""

    _operator = "conv2d_transpose"

    @constructor
    def __init__(
        self,
        num_channels: int,
        num_filters: int,
        filter_size: Any,
        output_size: Any = None,
        padding: Any = 0,
        stride: Any = 1,
        dilation: Any = 1,
        groups: int | None = None,
        param_attr: Any = None,
        bias_attr: Any = None,
        use_cudnn: bool = True,
        act: str | None = None,
        dtype: Any = "float32",
    ) -> None:
        attrs = window_attributes(2, stride, padding, dilation, groups)
        attrs["output_size"] = [] if output_size is None else sizes(output_size, 2, "output_size")
        shape = filter_shape(num_channels, num_filters, attrs["groups"], sizes(filter_size, 2, "filter_size"))
        super().__init__(shape, num_filters, None, attrs, param_attr, bias_attr, act, dtype)


class Pool2D(Layer):
    """As `layers.pool2d`, on NCHW."""

    @constructor
    def __init__(
        self,
        pool_size: Any = -1,
        pool_type: str = "max",
        pool_stride: Any = 1,
        pool_padding: Any = 0,
        global_pooling: bool = False,
        use_cudnn: bool = True,
        ceil_mode: bool = False,
        exclusive: bool = True,
    ) -> None:
        super().__init__()
        self._attrs = pool_attributes(
            pool_size, pool_type, pool_stride, pool_padding, global_pooling, ceil_mode, exclusive
        )

    def forward(self, input: Var) -> Var:
        return self._helper._apply("pool2d", {"X": input}, **self._attrs)
