"""A cell run along a padded batch."""

from collections.abc import Callable
from typing import Any

from demitasse.core.errors import ShapeError
from demitasse.paddle.fluid.catalog.binary import elementwise_mul
from demitasse.paddle.fluid.catalog.blocks import paired_variables, require_variable
from demitasse.paddle.fluid.catalog.creation import cast
from demitasse.paddle.fluid.catalog.joining import stack, unstack
from demitasse.paddle.fluid.catalog.lod import sequence_mask
from demitasse.paddle.fluid.catalog.reshaping import reshape, shape, transpose
from demitasse.paddle.fluid.catalog.slicing import reverse
from demitasse.paddle.fluid.catalog.static_rnn import StaticRNN
from demitasse.paddle.fluid.graph.defaults import in_dygraph_mode
from demitasse.paddle.fluid.graph.dtypes import VarType
from demitasse.paddle.fluid.layer_helper import Var, blaming
from demitasse.paddle.fluid.layers.utils import flatten, map_structure, pack_sequence_as

__all__ = ["rnn"]

Step = Callable[[list[Var], Any], tuple[Any, Any]]  # from each input's part and the states, to outputs and states


def swap_time_and_batch(x: Var) -> Var:
    return transpose(x, [1, 0, *range(2, len(x.shape))])


def chosen(mask: Var, where_set: Var, elsewhere: Var) -> Var:
    """The mask is of ones and zeros, over the first axes."""
    if where_set.dtype == VarType.BOOL:
        return cast(chosen(mask, cast(where_set, "int32"), cast(elsewhere, "int32")), "bool")
    mask = mask if mask.dtype == where_set.dtype else cast(mask, where_set.dtype)
    return elementwise_mul(where_set, mask, axis=0) + elementwise_mul(elsewhere, 1 - mask, axis=0)


def _loop_in_python(step: Step, sequences: list[Var], states: Any) -> tuple[Any, Any]:
    if len(lengths := {x.shape[0] for x in sequences}) != 1 or 0 in lengths:
        raise ShapeError(f"rnn got inputs of {sorted(lengths)} steps, but needs as many in each, and at least 1")
    history = []
    for parts in zip(*map(unstack, sequences), strict=True):
        outputs, states = step(list(parts), states)
        history.append(outputs)
    return map_structure(lambda *steps: stack(list(steps)), *history), states


def _loop_in_program(step: Step, sequences: list[Var], states: Any) -> tuple[Any, Any]:
    loop = StaticRNN()
    with loop.step():
        parts, states = list(map(loop.step_input, sequences)), map_structure(loop.memory, states)
        outputs, new_states = step(parts, states)
        map_structure(loop.update_memory, states, new_states)
        loop.output(*flatten([outputs, new_states]))
    outputs, history = pack_sequence_as([outputs, new_states], flatten(loop()))
    return outputs, map_structure(lambda steps: steps[-1], history)


def rnn(
    cell: Any,
    inputs: Any,
    initial_states: Any = None,
    sequence_length: Var = None,
    time_major: bool = False,
    is_reverse: bool = False,
    **kwargs: Any,
) -> tuple[Any, Any]:
    """Call `cell.call(step's inputs, states, **kwargs)` for each step. Return all the outputs, and the last states.

    Past a sample's `sequence_length` its states stay as they are, but its outputs are not zeroed.

    `inputs` and the outputs are (batch, steps, ...), or with `time_major` (steps, batch, ...).
    """
    sequences = flatten(inputs)
    with blaming("rnn"):
        for x in sequences:
            require_variable(x, "an input")
            if len(x.shape) < 2:
                raise ShapeError(f"got an input of shape {x.shape}, but needs axes for the batch and the steps")
    if initial_states is None:
        types = {"dtype": "float64"} if sequences[0].dtype == VarType.FP64 else {}
        initial_states = cell.get_initial_states(batch_ref=inputs, batch_dim_idx=int(bool(time_major)), **types)
    for state in flatten(initial_states):
        with blaming("rnn"):
            require_variable(state, "an initial state")
        if not in_dygraph_mode():
            state.stop_gradient = False  # as in PaddlePaddle, where what leads to it is then trained
    count = len(sequences)
    sequences = sequences if time_major else list(map(swap_time_and_batch, sequences))
    if sequence_length is not None:
        mask = sequence_mask(reshape(sequence_length, [-1]), shape(sequences[0])[0], flatten(initial_states)[0].dtype)
        sequences.append(swap_time_and_batch(mask))

    def step(parts: list[Var], states: Any) -> tuple[Any, Any]:
        own = map_structure(lambda x: x, states)  # the cell may change the lists that it gets
        outputs, new_states = cell.call(pack_sequence_as(inputs, parts[:count]), own, **kwargs)
        with blaming("rnn"):
            paired_variables(states, new_states, "the old states and the cell's new ones")
        if sequence_length is not None:
            new_states = map_structure(lambda new, old: chosen(parts[count], new, old), new_states, states)
        return outputs, new_states

    def in_order(x: Var) -> Var:
        return reverse(x, [0]) if is_reverse else x

    loop = _loop_in_python if in_dygraph_mode() else _loop_in_program
    outputs, states = loop(step, list(map(in_order, sequences)), initial_states)
    outputs = map_structure(in_order, outputs)
    return outputs if time_major else map_structure(swap_time_and_batch, outputs), states
