"""Layers that are little more than a table of weights."""

from demitasse import ops
from demitasse.caffe.catalog.checks import (
    axis_of,
    positive,
)
from demitasse.caffe.catalog.labels import as_indices
from demitasse.caffe.errors import DefinitionError
from demitasse.caffe.layer import FunctionLayer
from demitasse.caffe.registry import register_layer
from demitasse.core.tensor import Tensor


@register_layer("InnerProduct")
def inner_product(layer: FunctionLayer, x: Tensor) -> Tensor:
    """A linear map of all axes from `axis` on. The weights are (num_output, inputs), unless `transpose`."""
    options = layer.layer_param.inner_product_param
    rows, outputs = x.flatten(axis_of(x, options.axis)), positive(options, "num_output")
    shape = (rows.shape[-1], outputs) if options.transpose else (outputs, rows.shape[-1])
    weight = layer.weight(shape, options.weight_filler)
    bias = layer.weight((outputs,), options.bias_filler) if options.bias_term else None
    return ops.linear(rows, weight.T if options.transpose else weight, bias)


@register_layer("Embed", labels=[0])
def embed(layer: FunctionLayer, indices: Tensor) -> Tensor:
    """For each index, its row of the weights, which are (input_dim, num_output)."""
    options = layer.layer_param.embed_param
    table = layer.weight((positive(options, "input_dim"), positive(options, "num_output")), options.weight_filler)
    rows = ops.take(table, as_indices(indices, options.input_dim))
    return rows + layer.weight((options.num_output,), options.bias_filler) if options.bias_term else rows


@register_layer("Parameter")
def parameter(layer: FunctionLayer) -> Tensor:
    """A top that is learnt. It starts as zeros."""
    shape = tuple(layer.layer_param.parameter_param.shape.dim)
    if any(size < 0 for size in shape):
        raise DefinitionError(f"got the shape {shape}, but needs sizes of at least 0")
    return layer.weight(shape)
