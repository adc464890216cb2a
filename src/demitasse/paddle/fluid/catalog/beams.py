"""The operators of beam search."""

from typing import Any

from demitasse import ops
from demitasse.core.errors import ArgumentError, DTypeError
from demitasse.core.spec import int32, int64
from demitasse.core.tensor import Tensor
from demitasse.ops.beam_steps import best_extensions, trace_back, whole_paths
from demitasse.ops.ragged import Ragged
from demitasse.ops.rules import whole_number
from demitasse.paddle.fluid.catalog.arrays import items_of, require_array
from demitasse.paddle.fluid.graph.defaults import in_dygraph_mode
from demitasse.paddle.fluid.graph.lowering import Described, TensorArray, lowers
from demitasse.paddle.fluid.layer_helper import LayerHelper, Var, apply

__all__ = ["beam_search", "beam_search_decode", "gather_tree"]


def _selected(scores: Var, **_: Any) -> tuple[Described, ...]:
    return Described((-1, 1), scores.dtype, 2), Described((-1, 1), int64, 2), Described((-1,), int32)


@lowers("beam_search", outputs="selected_scores selected_ids parent_idx", lod=None, describe=_selected)
def _beam_search(
    pre_ids: Tensor,
    pre_scores: Tensor,
    scores: Ragged,
    ids: Tensor | None = None,
    *,
    level: int,
    beam_size: int,
    end_id: int,
    is_accumulated: bool = True,
) -> tuple[Ragged, Ragged, Tensor]:
    if not 0 <= level < len(scores.offsets):
        raise ArgumentError(f"got level={level}, but the scores have {len(scores.offsets)} levels of LoD")
    totals = ops.flatten(scores.rows, 1)
    totals = totals if is_accumulated else ops.log(totals) + ops.reshape(pre_scores, (pre_scores.size, 1))
    words = ops.broadcast_to(ops.arange(totals.shape[1]), totals.shape) if ids is None else ops.flatten(ids, 1)
    paths, width = Ragged(totals, scores.offsets[level:]), whole_number(beam_size, "beam_size", least=1)
    best = best_extensions(paths, pre_ids, pre_scores, words, width=width, end=end_id)
    return best.scores, best.words, ops.cast(best.parents, int32)


def beam_search(
    pre_ids: Var,
    pre_scores: Var,
    ids: Var,
    scores: Var,
    beam_size: int,
    end_id: int,
    level: int = 0,
    is_accumulated: bool = True,
    name: str | None = None,
    return_parent_idx: bool = False,
) -> tuple[Var, ...]:
    """One step: the ids and scores of each source's best candidates, in a LoD of sources and of the paths extended.

    `scores` are totals, or without `is_accumulated`, the step's probabilities. If `ids` is None, the columns are.
    """
    made = LayerHelper("beam_search", name=name)._apply_all(
        "beam_search",
        {"pre_ids": pre_ids, "pre_scores": pre_scores, "ids": ids, "scores": scores},
        level=level,
        beam_size=beam_size,
        end_id=end_id,
        is_accumulated=is_accumulated,
    )
    selected = made["selected_ids"][0], made["selected_scores"][0]
    return (*selected, made["parent_idx"][0]) if return_parent_idx else selected


def beam_search_decode(ids: Var, scores: Var, beam_size: int, end_id: int, name: str | None = None) -> tuple[Var, Var]:
    """From arrays of what each `beam_search` gave, each source's sentences, best first, and their running scores."""
    helper = LayerHelper("beam_search_decode", name=name)
    with helper._blamed():
        if in_dygraph_mode():
            raise ArgumentError("needs a program's arrays; in dygraph mode, use gather_tree")
        require_array(ids)
        require_array(scores)
    made = helper._apply_all("beam_search_decode", {"Ids": ids, "Scores": scores}, beam_size=beam_size, end_id=end_id)
    return made["SentenceIds"][0], made["SentenceScores"][0]


def _sentences(Ids: Var, Scores: Var, **_: Any) -> tuple[Described, Described]:
    return Described((-1,), Ids.dtype, 2), Described((-1,), Scores.dtype, 2)


@lowers("beam_search_decode", outputs="SentenceIds SentenceScores", lod=None, describe=_sentences)
def _beam_search_decode(Ids: TensorArray, Scores: TensorArray, *, beam_size: int, end_id: int) -> tuple[Ragged, Ragged]:
    words, scores = items_of(Ids), items_of(Scores)
    if not all(isinstance(step, Ragged) for step in (*words, *scores)):
        raise DTypeError("got a step without a LoD, but needs two levels in each, the first ids and scores too")
    return whole_paths(words, scores, end=end_id)


@lowers("gather_tree", lod=None, describe=lambda Ids, Parents: Ids._described._replace(lod_level=0))
def _gather_tree(Ids: Tensor, Parents: Tensor) -> Tensor:
    return trace_back(Ids, Parents)


def gather_tree(ids: Var, parents: Var) -> Var:
    """The whole path of each last beam, from each step's ids and parent beams. All are (steps, batch, beams)."""
    return apply("gather_tree", {"Ids": ids, "Parents": parents})
