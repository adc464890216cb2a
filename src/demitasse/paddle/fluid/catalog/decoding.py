"""Generating sequences step by step, until all have ended."""

import contextlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from demitasse.core.errors import ArgumentError, RangeError, ShapeError
from demitasse.ops.rules import whole_number
from demitasse.paddle.fluid.catalog import creation
from demitasse.paddle.fluid.catalog.activations import clip, log, softmax
from demitasse.paddle.fluid.catalog.arrays import array_write, create_array, tensor_array_to_tensor
from demitasse.paddle.fluid.catalog.beams import gather_tree
from demitasse.paddle.fluid.catalog.binary import (
    elementwise_add,
    elementwise_floordiv,
    elementwise_mod,
    equal,
    increment,
    less_equal,
    logical_and,
    logical_not,
    logical_or,
)
from demitasse.paddle.fluid.catalog.blocks import parent_of, require_variable
from demitasse.paddle.fluid.catalog.creation import assign, cast, fill_constant, fill_constant_batch_size_like
from demitasse.paddle.fluid.catalog.indexing import gather_nd
from demitasse.paddle.fluid.catalog.joining import stack
from demitasse.paddle.fluid.catalog.loops import while_loop
from demitasse.paddle.fluid.catalog.ranking import topk
from demitasse.paddle.fluid.catalog.reductions import reduce_all
from demitasse.paddle.fluid.catalog.reshaping import expand, reshape, shape, transpose, unsqueeze
from demitasse.paddle.fluid.catalog.unrolling import chosen, swap_time_and_batch
from demitasse.paddle.fluid.graph.defaults import default_main_program, in_dygraph_mode
from demitasse.paddle.fluid.graph.dtypes import numpy_type
from demitasse.paddle.fluid.layer_helper import Var, blaming
from demitasse.paddle.fluid.layers.utils import flatten, map_structure, pack_sequence_as

__all__ = ["BeamSearchDecoder", "Decoder", "dynamic_decode"]

_IMPOSSIBLE = -1e9  # as a log probability; unlike minus infinity, a mask can multiply it


class Decoder:
    """What `dynamic_decode` runs. Inputs, states and outputs may be nested in lists, tuples and dicts."""

    def initialize(self, inits: Any) -> tuple[Any, Any, Var]:
        """Return the first inputs, the first states, and which samples have finished."""
        raise NotImplementedError(f"{type(self).__name__} needs an initialize method")

    def step(self, time: Var, inputs: Any, states: Any, **kwargs: Any) -> tuple[Any, Any, Any, Var]:
        """Return the outputs, the next states, the next inputs, and which samples have finished."""
        raise NotImplementedError(f"{type(self).__name__} needs a step method")

    def finalize(self, outputs: Any, final_states: Any, sequence_lengths: Var) -> tuple[Any, Any]:
        """Return the final outputs and states, given all the steps' outputs. A subclass need not define it."""
        raise NotImplementedError


def _number(value: int) -> Var:
    return fill_constant([1], "int64", value)


def _for_each_beam(x: Var, beam_size: int) -> Var:
    """From (batch, ...) to (batch, beams, ...)."""
    return expand(unsqueeze(x, [1]), [1, beam_size, *[1] * (len(x.shape) - 1)])


class BeamSearchDecoder(Decoder):
    """Keeps each sample's `beam_size` likeliest sequences of tokens, best first.

    `embedding_fn` turns tokens into inputs, and `output_fn` outputs into logits. Both get (batch, beams, ...).
    """

    class OutputWrapper(NamedTuple):
        scores: Var
        predicted_ids: Var
        parent_ids: Var

    class StateWrapper(NamedTuple):
        cell_states: Any
        log_probs: Var
        finished: Var
        lengths: Var

    def __init__(
        self,
        cell: Any,
        start_token: int,
        end_token: int,
        beam_size: int,
        embedding_fn: Callable[[Var], Any] | None = None,
        output_fn: Callable[[Any], Var] | None = None,
    ) -> None:
        with blaming("BeamSearchDecoder"):
            self.beam_size = whole_number(beam_size, "beam_size", least=1)
            self.start_token, self.end_token = start_token, whole_number(end_token, "end_token")
        self.cell, self.embedding_fn, self.output_fn = cell, embedding_fn, output_fn

    @staticmethod
    def tile_beam_merge_with_batch(x: Var, beam_size: int) -> Var:
        """Each sample `beam_size` times in a row, as the cell needs whatever else it is given."""
        rest = len(x.shape) - 1  # those axes go first, where `reshape` can copy sizes that are not known yet
        tiled = transpose(_for_each_beam(x, beam_size), [*range(2, rest + 2), 0, 1])
        return transpose(reshape(tiled, [*[0] * rest, -1]), [rest, *range(rest)])

    def _split_batch_beams(self, x: Var) -> Var:
        return reshape(x, [-1, self.beam_size, *x.shape[1:]])

    def _merge_batch_beams(self, x: Var) -> Var:
        return reshape(x, [-1, *x.shape[2:]])

    def _embedded(self, tokens: Var) -> Any:
        return tokens if self.embedding_fn is None else self.embedding_fn(tokens)

    def initialize(self, initial_cell_states: Any) -> tuple[Any, StateWrapper, Var]:
        """Start with one live beam for each sample."""
        first = flatten(initial_cell_states)[0]
        with blaming("BeamSearchDecoder"):
            require_variable(first, "the cell's initial state, `inits`")

        def filled(dtype: Any, value: float) -> Var:
            return fill_constant_batch_size_like(first, [-1, self.beam_size], dtype, value)

        scores = filled(first.dtype if numpy_type(first.dtype).kind == "f" else "float32", 0)
        scores += cast(assign(np.array([0, *[_IMPOSSIBLE] * (self.beam_size - 1)], np.float32)), scores.dtype)
        cell_states = map_structure(lambda x: _for_each_beam(x, self.beam_size), initial_cell_states)
        states = self.StateWrapper(cell_states, scores, filled("bool", False), filled("int64", 0))
        return self._embedded(filled("int64", self.start_token)), states, states.finished

    def step(
        self, time: Var, inputs: Any, states: StateWrapper, **kwargs: Any
    ) -> tuple[OutputWrapper, StateWrapper, Any, Var]:
        """Extend each beam by each token, and keep the best."""
        merged = map_structure(self._merge_batch_beams, [inputs, states.cell_states])
        outputs, cell_states = map_structure(self._split_batch_beams, self.cell(*merged, **kwargs))
        logits = outputs if self.output_fn is None else self.output_fn(outputs)
        best, states = self._beam_search_step(time, logits, cell_states, states)
        return best, states, self._embedded(best.predicted_ids), states.finished

    def _log_probabilities(self, logits: Var, finished: Var) -> Var:
        """A beam that has finished can only repeat the end token, at no cost."""
        with blaming("BeamSearchDecoder"):
            require_variable(logits, "the logits")
            if len(logits.shape) != 3 or logits.shape[2] < 0:
                cure = "an fc in output_fn needs num_flatten_dims=2"
                raise ShapeError(f"got logits of shape {logits.shape}, but needs (batch, beams, tokens); {cure}")
            if self.end_token >= logits.shape[2]:
                raise RangeError(f"got end_token={self.end_token}, but the logits are of {logits.shape[2]} tokens")
        only_end = np.full(logits.shape[2], _IMPOSSIBLE, np.float32)
        only_end[self.end_token] = 0
        ended = unsqueeze(cast(finished, logits.dtype), [2])
        going = clip(log(softmax(logits)), _IMPOSSIBLE, 0)
        return going * (1 - ended) + expand(ended, [1, 1, len(only_end)]) * cast(assign(only_end), logits.dtype)

    def _beam_search_step(
        self, time: Var, logits: Var, next_cell_states: Any, beam_state: StateWrapper
    ) -> tuple[OutputWrapper, StateWrapper]:
        totals = elementwise_add(self._log_probabilities(logits, beam_state.finished), beam_state.log_probs, axis=0)
        scores, places = topk(reshape(totals, [-1, self.beam_size * logits.shape[2]]), self.beam_size)
        vocabulary = _number(logits.shape[2])
        parents, tokens = elementwise_floordiv(places, vocabulary), elementwise_mod(places, vocabulary)
        samples = creation.range(0, cast(shape(parents)[0], "int64"), 1, "int64")
        origins = stack([_for_each_beam(samples, self.beam_size), parents], axis=2)
        cell_states, finished, lengths = map_structure(
            lambda x: gather_nd(x, origins), [next_cell_states, beam_state.finished, beam_state.lengths]
        )
        lengths += cast(logical_not(finished), "int64")
        finished = logical_or(finished, equal(tokens, _number(self.end_token)))
        return self.OutputWrapper(scores, tokens, parents), self.StateWrapper(cell_states, scores, finished, lengths)

    def finalize(self, outputs: OutputWrapper, final_states: Any, sequence_lengths: Var) -> tuple[Var, Any]:
        """The tokens of each beam, as (steps, batch, beams), and the states."""
        return gather_tree(outputs.predicted_ids, outputs.parent_ids), final_states


class _History:
    """The outputs of all the steps."""

    def __init__(self) -> None:
        self._arrays: list[Var] = []
        self._nest: Any = None

    def add(self, outputs: Any, time: Var) -> None:
        if not self._arrays:
            self._nest, self._arrays = outputs, [self._outer_array(x.dtype) for x in flatten(outputs)]
        for x, array in zip(flatten(outputs), self._arrays, strict=True):
            array_write(x, time, array)

    @staticmethod
    def _outer_array(dtype: Any) -> Var:
        if in_dygraph_mode():
            return create_array(dtype)
        program = default_main_program()
        with program._adding_to(parent_of(program.current_block())):
            return create_array(dtype)

    def stacked(self) -> Any:
        if not self._arrays:
            raise ArgumentError("dynamic_decode has no outputs: all samples had finished before the first step")
        return pack_sequence_as(self._nest, [tensor_array_to_tensor(x, 0, use_stack=True)[0] for x in self._arrays])


def dynamic_decode(
    decoder: Decoder,
    inits: Any = None,
    max_step_num: int | None = None,
    output_time_major: bool = False,
    impute_finished: bool = False,
    is_test: bool = False,
    return_length: bool = False,
    **kwargs: Any,
) -> tuple[Any, ...]:
    """Run the decoder until all have finished, or for `max_step_num` + 1 steps. Return its outputs and last states.

    With `impute_finished`, the states of those that have finished stay as they are. `kwargs` go to `decoder.step`.
    """
    first_inputs, first_states, first_finished = decoder.initialize(inits)
    last_time, history = None if max_step_num is None else _number(max_step_num), _History()

    def goes_on(time: Var, finished: Var, *_: Any) -> Var:
        unfinished = logical_not(reduce_all(finished))
        return unfinished if last_time is None else logical_and(unfinished, less_equal(time, last_time))

    def advance(time: Var, finished: Var, lengths: Var, inputs: Any, states: Any) -> list[Any]:
        outputs, new_states, inputs, ending = decoder.step(time, inputs, map_structure(lambda x: x, states), **kwargs)
        history.add(outputs, time)
        if impute_finished:
            new_states = map_structure(lambda new, old: chosen(finished, old, new), new_states, states)
        lengths, finished = lengths + cast(logical_not(finished), "int64"), logical_or(finished, ending)
        if is_test:  # PaddlePaddle then works in place, so a state that began as the flags stays the same as they are
            new_states = map_structure(
                lambda x, first: finished if first is first_finished else x, new_states, first_states
            )
        return [increment(time, in_place=False), finished, lengths, inputs, new_states]

    first = [_number(0), first_finished, creation.zeros_like(cast(first_finished, "int64")), first_inputs, first_states]
    _, _, lengths, _, states = while_loop(goes_on, advance, map_structure(assign, first), is_test)
    outputs = history.stacked()
    with contextlib.suppress(NotImplementedError):
        outputs, states = decoder.finalize(outputs, states, lengths)
    outputs = outputs if output_time_major else map_structure(swap_time_and_batch, outputs)
    return (outputs, states, lengths) if return_length else (outputs, states)
