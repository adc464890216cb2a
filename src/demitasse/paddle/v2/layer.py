"""The layers. Each call adds one to the process's graph, and returns an object with its `name` and `size`.

A layer's value has a row of `size` numbers for each sample, or for each step of a sequence. A picture is such a row, in
the order channels, height, width. `act` is an activation, `param_attr` an `attr.Param`, `layer_attr` an `attr.Extra`,
and `bias_attr` an `attr.Param`, or False for no bias.
"""

from demitasse.paddle.unsupported import refusing
from demitasse.paddle.v2.catalog.combining import addto, concat, dropout, embedding, fc, mixed
from demitasse.paddle.v2.catalog.costs import (
    classification_cost,
    crf,
    crf_decoding,
    cross_entropy_cost,
    square_error_cost,
)
from demitasse.paddle.v2.catalog.generation import GeneratedInput, beam_search
from demitasse.paddle.v2.catalog.groups import StaticInput, SubsequenceInput, memory, recurrent_group
from demitasse.paddle.v2.catalog.inputs import data
from demitasse.paddle.v2.catalog.normalization import batch_norm, img_cmrnorm
from demitasse.paddle.v2.catalog.pictures import img_conv, img_pool
from demitasse.paddle.v2.catalog.projections import (
    context_projection,
    dotmul_projection,
    full_matrix_projection,
    identity_projection,
    scaling_projection,
    table_projection,
    trans_full_matrix_projection,
)
from demitasse.paddle.v2.catalog.recurrent import gru_step, grumemory, lstmemory
from demitasse.paddle.v2.catalog.rows import cos_sim, max_id, scaling, slope_intercept
from demitasse.paddle.v2.catalog.sequences import AggregateLevel, ExpandLevel, expand, first_seq, last_seq, pooling
from demitasse.paddle.v2.description import parse_network

mse_cost = regression_cost = square_error_cost

__all__ = [
    "AggregateLevel",
    "ExpandLevel",
    "GeneratedInput",
    "StaticInput",
    "SubsequenceInput",
    "addto",
    "batch_norm",
    "beam_search",
    "classification_cost",
    "concat",
    "context_projection",
    "cos_sim",
    "crf",
    "crf_decoding",
    "cross_entropy_cost",
    "data",
    "dotmul_projection",
    "dropout",
    "embedding",
    "expand",
    "fc",
    "first_seq",
    "full_matrix_projection",
    "gru_step",
    "grumemory",
    "identity_projection",
    "img_cmrnorm",
    "img_conv",
    "img_pool",
    "last_seq",
    "lstmemory",
    "max_id",
    "memory",
    "mixed",
    "mse_cost",
    "parse_network",
    "pooling",
    "recurrent_group",
    "regression_cost",
    "scaling",
    "scaling_projection",
    "slope_intercept",
    "square_error_cost",
    "table_projection",
    "trans_full_matrix_projection",
]
__getattr__ = refusing(__name__, __all__)
