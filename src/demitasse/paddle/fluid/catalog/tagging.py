"""The linear-chain CRF, and the scores of tagged and of transcribed sequences.

Each takes sequences with a LoD, or a padded batch and its lengths.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from demitasse import ops
from demitasse.core.errors import ArgumentError, DTypeError, ShapeError
from demitasse.core.spec import Spec, float32, float64, int64
from demitasse.core.tensor import Tensor, tensor
from demitasse.ops.ragged import Ragged
from demitasse.ops.sequence_edits import pad_sequences, symbols_of, unpad_sequences
from demitasse.paddle.fluid.graph.defaults import in_dygraph_mode
from demitasse.paddle.fluid.graph.lowering import Described, dense, lowers
from demitasse.paddle.fluid.layer_helper import LayerHelper, Var
from demitasse.paddle.fluid.param_attr import ParamAttr
from demitasse.train.sequence_scoring import Chunking, edit_distances

__all__ = ["chunk_eval", "crf_decoding", "edit_distance", "linear_chain_crf"]


def _sequences(x: Any, lengths: Tensor | None, what: str) -> Ragged:
    if lengths is not None:
        return unpad_sequences(dense(x), lengths)
    if not isinstance(x, Ragged):
        raise DTypeError(f"got {what} without a LoD, but needs sequences, or the lengths of a padded batch")
    return x


def _labels(given: Any, lengths: Tensor | None, like: Ragged) -> Tensor:
    """One for each step of `like`. They need no LoD of their own."""
    labels = given if lengths is None else unpad_sequences(dense(given), lengths)
    if isinstance(labels, Ragged) and not np.array_equal(labels.lengths, like.lengths):
        raise ShapeError(f"got labels of the lengths {labels.lengths}, but the sequences have {like.lengths}")
    return symbols_of(like.with_rows(dense(labels)))


def _count_tags(emission: Var, length: Var) -> int:
    if len(emission.shape) != (2 if length is None else 3):
        needed = "(rows, tags) with a LoD, or (batch, steps, tags) with `length`"
        raise ShapeError(f"got scores of shape {emission.shape}, but needs {needed}")
    return int(emission.shape[-1])


def _costs(Emission: Var, Length: Var = None, **_: Any) -> tuple[None, None, None, Described]:
    return None, None, None, Described((Emission.shape[0] if Length is not None else -1, 1), Emission.dtype)


@lowers("linear_chain_crf", outputs="Alpha EmissionExps TransitionExps LogLikelihood", lod=None, describe=_costs)
def _linear_chain_crf(
    Emission: Any, Transition: Tensor, Label: Any, Length: Tensor | None = None
) -> tuple[None, None, None, Tensor]:
    scores = _sequences(Emission, Length, "scores")
    costs = ops.crf_loss(scores, _labels(Label, Length, scores), Transition[0], Transition[1], Transition[2:])
    return None, None, None, ops.expand_dims(costs, 1)


def linear_chain_crf(input: Var, label: Var, param_attr: Any = None, length: Var = None) -> Var:
    """Each sequence's negative log-likelihood. The weight's rows score the first tag, the last, and each transition.

    `input` has a score for each tag at each step, and the weight is (tags + 2, tags). With `length`, the batch is
    padded and has no LoD.
    """
    helper = LayerHelper("linear_chain_crf")
    with helper._blamed():
        tags = _count_tags(input, length)
    weight = helper.create_parameter(param_attr, [tags + 2, tags], input.dtype)
    inputs = {"Emission": input, "Transition": weight, "Label": label, "Length": length}
    return helper._apply_all("linear_chain_crf", inputs)["LogLikelihood"][0]


def _path(Emission: Var, Length: Var = None, **_: Any) -> Described:
    _count_tags(Emission, Length)
    return Described((Emission.shape[0], 1 if Length is None else Emission.shape[1]), int64, Emission.lod_level)


@lowers("crf_decoding", outputs="ViterbiPath", describe=_path)
def _crf_decoding(Emission: Any, Transition: Tensor, Label: Any = None, Length: Tensor | None = None) -> Tensor:
    scores = _sequences(Emission, Length, "scores")
    path = ops.viterbi(scores, Transition[0], Transition[1], Transition[2:])
    if Label is not None:
        path = ops.cast(path == _labels(Label, Length, scores), int64)
    if Length is None:
        return ops.expand_dims(path, 1)
    return pad_sequences(scores.with_rows(path), ops.zeros(1, int64), dense(Emission).shape[1])


def crf_decoding(input: Var, param_attr: Any, label: Var = None, length: Var = None) -> Var:
    """The best tags under the weight that `param_attr` names; or given `label`, 1 where they are right."""
    helper = LayerHelper("crf_decoding")
    with helper._blamed():
        if in_dygraph_mode():
            raise ArgumentError("dygraph finds no parameter by name; give the weight to LayerHelper.append_op")
        name = getattr(ParamAttr._to_attr(param_attr), "name", None)
        if name is None or not helper.main_program.global_block().has_var(name):
            raise ArgumentError(f"needs the name of linear_chain_crf's weight in param_attr, but got {name!r}")
    inputs = {"Emission": input, "Transition": helper.get_parameter(name), "Label": label, "Length": length}
    return helper._apply("crf_decoding", inputs)


_CHUNK_SCORES = "Precision Recall F1-Score NumInferChunks NumLabelChunks NumCorrectChunks"


def _chunk_scores(num_chunk_types: int, chunk_scheme: str = "IOB", **_: Any) -> tuple[Described, ...]:
    Chunking(chunk_scheme, num_chunk_types)
    return (Described((1,), float32),) * 3 + (Described((1,), int64),) * 3


@lowers("chunk_eval", outputs=_CHUNK_SCORES, lod=None, describe=_chunk_scores)
def _chunk_eval(
    Inference: Any,
    Label: Any,
    SeqLength: Tensor | None = None,
    *,
    num_chunk_types: int,
    chunk_scheme: str = "IOB",
    excluded_chunk_types: Sequence[int] = (),
) -> tuple[Tensor, ...]:
    tags = _sequences(Inference, SeqLength, "tags")
    chunking = Chunking(chunk_scheme, num_chunk_types, excluded_chunk_types)
    given = [symbols_of(tags), _labels(Label, SeqLength, tags), tags.offsets[-1]]
    counts = ops.python_call(chunking.counts, given, [Spec((3,), float64)])[0]
    right, found, wanted = ops.split(counts, [1, 1, 1])
    ratios = [right / ops.maximum(found, 1), right / ops.maximum(wanted, 1), 2 * right / ops.maximum(found + wanted, 1)]
    return *(ops.cast(x, float32) for x in ratios), *(ops.cast(x, int64) for x in (found, wanted, right))


def chunk_eval(
    input: Var,
    label: Var,
    chunk_scheme: str,
    num_chunk_types: int,
    excluded_chunk_types: Sequence[int] | None = None,
    seq_length: Var = None,
) -> tuple[Var, ...]:
    """The chunks' precision, recall and F1, and how many are predicted, labelled and right.

    `chunk_scheme` is "plain", "IOB", "IOE" or "IOBES". A tag is `type * the scheme's letters + letter`, and the one
    after all those marks no chunk.
    """
    made = LayerHelper("chunk_eval")._apply_all(
        "chunk_eval",
        {"Inference": input, "Label": label, "SeqLength": seq_length},
        num_chunk_types=num_chunk_types,
        chunk_scheme=chunk_scheme,
        excluded_chunk_types=[] if excluded_chunk_types is None else excluded_chunk_types,
    )
    return tuple(made[slot][0] for slot in _CHUNK_SCORES.split())


def _distances(Hyps: Var, HypsLength: Var = None, **_: Any) -> tuple[Described, Described]:
    return Described((Hyps.shape[0] if HypsLength is not None else -1, 1), float32), Described((1,), int64)


@lowers("edit_distance", outputs="Out SequenceNum", lod=None, describe=_distances)
def _edit_distance(
    Hyps: Any,
    Refs: Any,
    HypsLength: Tensor | None = None,
    RefsLength: Tensor | None = None,
    *,
    normalized: bool = False,
) -> tuple[Tensor, Tensor]:
    found, wanted = _sequences(Hyps, HypsLength, "an input"), _sequences(Refs, RefsLength, "labels")
    if normalized and not wanted.lengths.all():
        raise ArgumentError("got an empty label, and cannot divide by its length; set normalized=False")
    distances = ops.cast(edit_distances(wanted, found), float32)
    distances = distances / ops.cast(wanted.lengths, float32) if normalized else distances
    return ops.expand_dims(distances, 1), tensor([len(distances)], int64)


def edit_distance(
    input: Var,
    label: Var,
    normalized: bool = True,
    ignored_tokens: Sequence[int] | None = None,
    input_length: Var = None,
    label_length: Var = None,
) -> tuple[Var, Var]:
    """Each pair's Levenshtein distance, if `normalized` over the label's length; and the number of pairs."""
    helper = LayerHelper("edit_distance")
    if (input_length is None) != (label_length is None):
        raise ArgumentError("edit_distance needs both input_length and label_length, or neither")

    def erased(x: Var, length: Var) -> Var:
        x = x if length is None else helper._apply("sequence_unpad", {"X": x, "Length": length})
        return helper._apply("sequence_erase", {"X": x}, tokens=ignored_tokens)

    if ignored_tokens is not None and len(ignored_tokens):
        inputs = {"Hyps": erased(input, input_length), "Refs": erased(label, label_length)}
    else:
        inputs = {"Hyps": input, "Refs": label, "HypsLength": input_length, "RefsLength": label_length}
    made = helper._apply_all("edit_distance", inputs, normalized=normalized)
    return made["Out"][0], made["SequenceNum"][0]
