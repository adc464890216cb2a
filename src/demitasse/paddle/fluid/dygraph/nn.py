"""The built-in Layers. Each owns its parameters, and applies the operators of a layer function."""

import math
from collections.abc import Sequence
from typing import Any

from demitasse.core.errors import ShapeError
from demitasse.core.spec import is_whole
from demitasse.ops.rules import real_number, whole_number
from demitasse.paddle.fluid.catalog.indexing import embedding_attributes
from demitasse.paddle.fluid.catalog.recurrent import ACTIVATIONS
from demitasse.paddle.fluid.catalog.windows import is_channels_last, require_choice, shape_of
from demitasse.paddle.fluid.dygraph.earlier import FC, constructor
from demitasse.paddle.fluid.dygraph.layers import Layer
from demitasse.paddle.fluid.dygraph.windowed import Conv2D, Conv2DTranspose, Conv3D, Pool2D, required
from demitasse.paddle.fluid.initializer import Constant
from demitasse.paddle.fluid.layer_helper import Var
from demitasse.paddle.fluid.param_attr import ParamAttr
from demitasse.paddle.unsupported import refusing

__all__ = [
    "FC",
    "BatchNorm",
    "Conv2D",
    "Conv2DTranspose",
    "Conv3D",
    "Dropout",
    "Embedding",
    "GRUUnit",
    "LayerNorm",
    "Linear",
    "Pool2D",
]
__getattr__ = refusing(__name__, __all__)


class Linear(Layer):
    """input @ weight + bias, on the last axis. The weight is (input_dim, output_dim)."""

    @constructor
    def __init__(
        self,
        input_dim: int,
        output_dim: int,
        param_attr: Any = None,
        bias_attr: Any = None,
        act: str | None = None,
        dtype: Any = "float32",
    ) -> None:
        super().__init__(dtype=dtype)
        self._act = act
        self.weight = required(self.create_parameter([input_dim, output_dim], param_attr, dtype), "param_attr")
        self.bias = self.create_parameter([output_dim], bias_attr, dtype, is_bias=True)

    def forward(self, input: Var) -> Var:
        helper, bias = self._helper, self.bias
        y = helper._apply("matmul", {"X": input, "Y": self.weight})
        if bias is not None:
            y = helper._apply("elementwise_add", {"X": y, "Y": bias}, axis=len(y.shape) - 1)
        return helper.append_activation(y, self._act)


class BatchNorm(Layer):
    """As `layers.batch_norm`. It uses its moving averages, `_mean` and `_variance`, after `eval()` or if `is_test`.

    With `trainable_statistics`, it goes on using and tracking the batch's even then.
    """

    @constructor
    def __init__(
        self,
        num_channels: int,
        act: str | None = None,
        is_test: bool = False,
        momentum: float = 0.9,
        epsilon: float = 1e-05,
        param_attr: Any = None,
        bias_attr: Any = None,
        dtype: Any = "float32",
        data_layout: str = "NCHW",
        in_place: bool = False,
        moving_mean_name: str | None = None,
        moving_variance_name: str | None = None,
        do_model_average_for_mean_and_var: bool = True,
        use_global_stats: bool = False,
        trainable_statistics: bool = False,
    ) -> None:
        super().__init__(dtype=dtype)
        is_channels_last(data_layout)
        self._act, self._is_test, self._data_layout = act, is_test, data_layout
        self._momentum, self._epsilon = real_number(momentum, "momentum"), real_number(epsilon, "epsilon", 0)
        self._use_global_stats, self._trainable_statistics = use_global_stats, trainable_statistics
        shape = [num_channels]
        self.weight = required(self.create_parameter(shape, param_attr, dtype, False, Constant(1.0)), "param_attr")
        self.bias = required(self.create_parameter(shape, bias_attr, dtype, is_bias=True), "bias_attr")
        self.weight.stop_gradient = use_global_stats and self.weight.optimize_attr["learning_rate"] == 0
        self.bias.stop_gradient = self.weight.stop_gradient
        self._mean, self._variance = (
            self._helper.create_parameter(
                ParamAttr(name, Constant(start), trainable=False, do_model_average=do_model_average_for_mean_and_var),
                shape,
                dtype,
                stop_gradient=True,
            )
            for name, start in ((moving_mean_name, 0.0), (moving_variance_name, 1.0))
        )

    def forward(self, input: Var) -> Var:
        mean, variance = self._mean, self._variance
        y = self._helper._apply(
            "batch_norm",
            {"X": input, "Scale": self.weight, "Bias": self.bias, "Mean": mean, "Variance": variance},
            {"MeanOut": mean, "VarianceOut": variance},
            is_test=self._is_test or not self.training,
            momentum=self._momentum,
            epsilon=self._epsilon,
            data_layout=self._data_layout,
            use_global_stats=self._use_global_stats,
            trainable_statistics=self._trainable_statistics,
        )
        return self._helper.append_activation(y, self._act)


class LayerNorm(Layer):
    """Normalises over the last axes, which have `normalized_shape`. Its weight and bias are flat.

    (x - mean) / sqrt(variance + epsilon) * weight + bias
    """

    @constructor
    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        scale: bool = True,
        shift: bool = True,
        epsilon: float = 1e-05,
        param_attr: Any = None,
        bias_attr: Any = None,
        act: str | None = None,
        dtype: Any = "float32",
    ) -> None:
        super().__init__(dtype=dtype)
        given = normalized_shape if isinstance(normalized_shape, Sequence) else [normalized_shape]
        self._normalized_shape = [whole_number(size, "normalized_shape", 1) for size in given]
        self._act, self._epsilon = act, real_number(epsilon, "epsilon", 0)
        shape = [math.prod(self._normalized_shape)]
        self.weight = self.create_parameter(shape, param_attr if scale else False, dtype, False, Constant(1.0))
        self.bias = self.create_parameter(shape, bias_attr if shift else False, dtype, is_bias=True)

    def forward(self, input: Var) -> Var:
        helper, last = self._helper, self._normalized_shape
        if (shape := shape_of(input))[-len(last) :] != last:
            with helper._blamed():
                raise ShapeError(f"got an input of shape {shape}, but needs one that ends with {last}")
        inputs = {"X": input, "Scale": self.weight, "Bias": self.bias}
        y = helper._apply("layer_norm", inputs, epsilon=self._epsilon, begin_norm_axis=len(shape) - len(last))
        return helper.append_activation(y, self._act)


class Dropout(Layer):
    """As `layers.dropout`. It drops nothing after `eval()` or if `is_test`."""

    @constructor
    def __init__(
        self,
        p: float = 0.5,
        seed: int | None = None,
        dropout_implementation: str = "downgrade_in_infer",
        is_test: bool = False,
    ) -> None:
        super().__init__()
        require_choice(dropout_implementation, "dropout_implementation", "downgrade_in_infer", "upscale_in_train")
        self._dropout_prob, self._seed = real_number(p, "p", 0, 1), seed
        self._dropout_implementation, self._is_test = dropout_implementation, is_test

    def forward(self, input: Var) -> Var:
        return self._helper._apply(
            "dropout",
            {"X": input},
            dropout_prob=self._dropout_prob,
            is_test=self._is_test or not self.training,
            fix_seed=self._seed is not None,
            seed=self._seed or 0,
            dropout_implementation=self._dropout_implementation,
        )


class Embedding(Layer):
    """As `fluid.embedding`: it adds a last axis with each id's row of a table of this `size`."""

    @constructor
    def __init__(
        self,
        size: Sequence[int],
        is_sparse: bool = False,
        is_distributed: bool = False,
        padding_idx: int | None = None,
        param_attr: Any = None,
        dtype: Any = "float32",
    ) -> None:
        super().__init__(dtype=dtype)
        self._attrs = embedding_attributes(size, is_sparse, is_distributed, padding_idx, dtype)
        self.weight = required(self.create_parameter(size, param_attr, dtype), "param_attr")

    def forward(self, input: Var) -> Var:
        return self._helper._apply("lookup_table_v2", {"W": self.weight, "Ids": input}, **self._attrs)


class GRUUnit(Layer):
    """As `layers.gru_unit`. A call gives the new state, the old one after its reset, and the gates."""

    @constructor
    def __init__(
        self,
        size: int,
        param_attr: Any = None,
        bias_attr: Any = None,
        activation: str = "tanh",
        gate_activation: str = "sigmoid",
        origin_mode: bool = False,
        dtype: Any = "float32",
    ) -> None:
        super().__init__(dtype=dtype)
        if not is_whole(size) or size < 3:
            raise ShapeError(f"got size={size!r}, but needs three times the width of the state")
        self._attrs: dict[str, Any] = {"origin_mode": origin_mode}
        for name, given in ("activation", activation), ("gate_activation", gate_activation):
            require_choice(given, name, *ACTIVATIONS)
            self._attrs[name] = ACTIVATIONS.index(given)
        units = size // 3
        self.weight = required(self.create_parameter([units, 3 * units], param_attr, dtype), "param_attr")
        self.bias = self.create_parameter([1, 3 * units], bias_attr, dtype, is_bias=True)

    def forward(self, input: Var, hidden: Var) -> tuple[Var, Var, Var]:
        inputs = {"Input": input, "HiddenPrev": hidden, "Weight": self.weight, "Bias": self.bias}
        made = self._helper._apply_all("gru_unit", inputs, **self._attrs)
        return made["Hidden"][0], made["ResetHiddenPrev"][0], made["Gate"][0]
