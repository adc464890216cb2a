"""Arrangements of layers for sequences."""

import inspect
from typing import Any

from demitasse.paddle.unsupported import NotSupportedError
from demitasse.paddle.v2 import graph
from demitasse.paddle.v2.activation import SequenceSoftmax, Tanh
from demitasse.paddle.v2.attr import Extra, Param
from demitasse.paddle.v2.catalog.combining import concat, fc, mixed
from demitasse.paddle.v2.catalog.draft import Act, Bias, Draft, require_layer, require_size
from demitasse.paddle.v2.catalog.groups import memory, recurrent_group
from demitasse.paddle.v2.catalog.projections import context_projection, full_matrix_projection, identity_projection
from demitasse.paddle.v2.catalog.recurrent import gru_step, lstmemory, whole_gru
from demitasse.paddle.v2.catalog.rows import scaling
from demitasse.paddle.v2.catalog.sequences import expand, first_seq, last_seq, pooling
from demitasse.paddle.v2.graph import Node
from demitasse.paddle.v2.pooling import BasePool, Sum


def sequence_conv_pool(
    input: Node,
    context_len: int,
    hidden_size: int,
    name: str | None = None,
    context_start: int | None = None,
    pool_type: BasePool | None = None,
    context_proj_layer_name: str | None = None,
    context_proj_param_attr: Bias = False,
    fc_layer_name: str | None = None,
    fc_param_attr: Param | None = None,
    fc_bias_attr: Bias = None,
    fc_act: Act = None,
    pool_bias_attr: Bias = None,
    fc_attr: Extra | None = None,
    context_attr: Extra | None = None,
    pool_attr: Extra | None = None,
) -> Node:
    """A convolution along each sequence, as the window NAME_conv_proj and the layer NAME_conv_fc, then pooling.

    Each step is joined with its neighbours, `context_len` in all, with zeros beyond the ends. `layer.fc` maps those to
    `hidden_size`, by default with tanh. The pooling, by default the maximum, leaves one row for each sequence.
    """
    name = graph.named(name, "sequence_conv_pooling")
    window = context_projection(input, context_len, context_start, context_proj_param_attr)
    context = mixed(input=window, name=context_proj_layer_name or f"{name}_conv_proj", layer_attr=context_attr)
    hidden = fc(context, hidden_size, fc_act, fc_layer_name or f"{name}_conv_fc", fc_param_attr, fc_bias_attr, fc_attr)
    return pooling(hidden, pool_type, name, pool_bias_attr, layer_attr=pool_attr)


def simple_lstm(
    input: Node,
    size: int,
    name: str | None = None,
    reverse: bool = False,
    mat_param_attr: Param | None = None,
    bias_param_attr: Bias = None,
    inner_param_attr: Param | None = None,
    act: Act = None,
    gate_act: Act = None,
    state_act: Act = None,
    mixed_layer_attr: Extra | None = None,
    lstm_cell_attr: Extra | None = None,
) -> Node:
    """The projection lstm_transform_NAME, then an LSTM of `size` units.

    The projection has no bias, and gives the `4 * size` columns that `layer.lstmemory` needs. The result has a row for
    each step.
    """
    name = graph.named(name, "lstm")
    projection = full_matrix_projection(input, param_attr=mat_param_attr)
    gates = mixed(4 * size, projection, f"lstm_transform_{name}", layer_attr=mixed_layer_attr)
    return lstmemory(
        gates, name, size, reverse, act, gate_act, state_act, bias_param_attr, inner_param_attr, lstm_cell_attr
    )


def bidirectional_lstm(
    input: Node,
    size: int,
    name: str | None = None,
    return_seq: bool = False,
    *,
    last_seq_attr: Extra | None = None,
    first_seq_attr: Extra | None = None,
    concat_attr: Extra | None = None,
    concat_act: Act = None,
    **directed: Any,
) -> Node:
    """The LSTMs NAME_fw and NAME_bw side by side: at every step with `return_seq`, or else where each ends.

    `fwd_X` and `bwd_X` give the argument X of `simple_lstm` for one direction.
    """
    options: dict[str, dict[str, Any]] = {"fwd": {}, "bwd": {}}
    for key, value in directed.items():
        direction, _, option = key.partition("_")
        if direction not in options or option not in list(inspect.signature(simple_lstm).parameters)[4:]:
            raise TypeError(f"bidirectional_lstm() got an unexpected keyword argument {key!r}")
        options[direction][option] = value
    name = graph.named(name, "bidirectional_lstm")
    forward = simple_lstm(input, size, f"{name}_fw", **options["fwd"])
    backward = simple_lstm(input, size, f"{name}_bw", reverse=True, **options["bwd"])
    if not return_seq:
        forward = last_seq(forward, f"{name}_fw_last", layer_attr=last_seq_attr)
        backward = first_seq(backward, f"{name}_bw_last", layer_attr=first_seq_attr)
    return concat([forward, backward], concat_act, name, concat_attr)


def simple_gru(
    input: Node,
    size: int,
    name: str | None = None,
    reverse: bool = False,
    mixed_param_attr: Param | None = None,
    mixed_bias_param_attr: Bias = None,
    mixed_layer_attr: Extra | None = None,
    gru_bias_attr: Bias = None,
    gru_param_attr: Param | None = None,
    act: Act = None,
    gate_act: Act = None,
    gru_layer_attr: Extra | None = None,
    naive: bool = False,
) -> Node:
    """The projection NAME_transform, then a GRU of `size` units.

    The projection gives the `3 * size` columns that `layer.grumemory` needs. The result has a row for each step.
    """
    if naive:
        raise NotSupportedError("simple_gru(naive=True), which has other parameters, is not supported")
    name = graph.named(name, "simple_gru")
    projection = full_matrix_projection(input, param_attr=mixed_param_attr)
    gates = mixed(
        3 * size, projection, f"{name}_transform", bias_attr=mixed_bias_param_attr, layer_attr=mixed_layer_attr
    )
    group = f"{name}_recurrent_group"
    if gru_layer_attr is None:  # the same numbers and names from one kernel
        layer = Draft(name, "simple_gru")
        layer.group = graph.full_name(group)
        return whole_gru(layer, gates, size, reverse, act, gate_act, gru_bias_attr, gru_param_attr, None)

    def step(x: Node) -> Node:  # here, dropout and clipping reach the state too
        return gru_step(x, memory(name, size), size, act, name, gate_act, gru_bias_attr, gru_param_attr, gru_layer_attr)

    states: Node = recurrent_group(step, gates, reverse, group)
    return states


def simple_attention(
    encoded_sequence: Node,
    encoded_proj: Node,
    decoder_state: Node,
    transform_param_attr: Param | None = None,
    softmax_param_attr: Param | None = None,
    weight_act: Act = None,
    name: str | None = None,
) -> Node:
    """The sum of `encoded_sequence`, weighted by the softmax over time of tanh(decoder_state W + encoded_proj) v.

    `encoded_proj` is a sequence as long as `encoded_sequence`, and has the size of `decoder_state`. The result has a
    row for each sequence. W and v are learnt.
    """
    with Draft(name, "simple_attention") as layer:
        name, size = layer.name, require_layer(encoded_proj, sequence=True).size
        require_size(require_layer(decoder_state), size, f" of {encoded_proj.name}")
    query = mixed(size, full_matrix_projection(decoder_state, param_attr=transform_param_attr), f"{name}_transform")
    terms = [identity_projection(x) for x in (expand(query, encoded_sequence, f"{name}_expand"), encoded_proj)]
    match = mixed(size, terms, f"{name}_combine", weight_act or Tanh())
    weights = fc(match, 1, SequenceSoftmax(), f"{name}_softmax", softmax_param_attr, bias_attr=False)
    return pooling(scaling(encoded_sequence, weights, f"{name}_scaling"), Sum(), f"{name}_pooling")
