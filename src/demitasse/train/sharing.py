"""How a Step and a Trainer divide their data among ranks."""

import itertools
import math
from collections.abc import Callable, Generator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from typing import Any, NamedTuple

from demitasse.compiler.compiled import Compiled
from demitasse.core import tree
from demitasse.core.context import record
from demitasse.core.device import sent_ahead
from demitasse.core.tape import history
from demitasse.core.tensor import Tensor
from demitasse.core.variable import Variable
from demitasse.data import Pipeline
from demitasse.data.reader import pieces
from demitasse.ranks.aligning import require_same, warn_if_different
from demitasse.ranks.group import Group
from demitasse.ranks.shares import Share
from demitasse.train.batches import Batches, as_batch, check_batches, read_batches
from demitasse.train.checkpoint import Position


class Turn(NamedTuple):
    """What this rank trains on in one step."""

    batch: list[Any]
    counts: bool = True  # not if the data have run out, and it only repeats another rank's
    taken: int = 1  # of the data's batches, by all ranks


def batches_in_a_step(data: Batches, ranks: Group | None) -> int:
    return 1 if ranks is None or (isinstance(data, Pipeline) and data._is_for_all_ranks) else ranks.count


def steps_in(data: Batches, position: Position, ranks: Group | None) -> tuple[int, int | None]:
    """How many of the epoch's steps are done, and how many it has."""
    stride = batches_in_a_step(data, ranks)
    done = math.ceil(position.batch / stride)
    if position.batches is None:
        return done, None
    rounded = math.floor if isinstance(data, Pipeline) and data._drop_last else math.ceil
    return done, done + rounded((position.batches - position.batch) / stride)


def _sending_ahead(data: Batches) -> Batches:
    """Other data are read only when their turn comes, since they may depend on the steps before."""
    return replace(data, _send=sent_ahead) if isinstance(data, Pipeline) and data._prefetch_depth else data


def turns(data: Batches, epoch: int, start: int, ranks: Group | None) -> Generator[Turn, None, None]:
    data = _sending_ahead(data)
    if ranks and isinstance(data, Pipeline):
        yield from _interleaved(data, epoch, start, ranks)
        return
    with closing(read_batches(data, epoch, start)) as batches:
        if ranks is None:
            yield from map(Turn, batches)
        while ranks and (each := list(itertools.islice(batches, ranks.count))):
            yield Turn(each[ranks.rank % len(each)], ranks.rank < len(each), len(each))


def _interleaved(data: Pipeline, epoch: int, start: int, ranks: Group) -> Generator[Turn, None, None]:
    assert data.batch_size
    size, whole_size = data.batch_size, data.batch_size * batches_in_a_step(data, ranks)
    wholes = pieces(data._order(epoch)[start * size :], whole_size)
    steps = [
        (ids, Share.of(len(ids), ranks.rank, ranks.count, least=min(size, 2)))
        for ids in wholes
        if len(ids) == whole_size or not data._drop_last
    ]
    with closing(data._batches_of(epoch, [ids[share.interleaved] for ids, share in steps])) as batches:
        for batch, (ids, share) in zip(batches, steps, strict=True):
            yield Turn(as_batch(batch), share.counts, math.ceil(len(ids) / size))


def batches_to_test(data: Batches, ranks: Group | None) -> Generator[list[Any], None, None]:
    """The very batches that one process would test, dealt out in turn."""
    check_batches(data)
    data = _sending_ahead(data)
    if ranks and isinstance(data, Pipeline):
        data = with_first_seeds(data, ranks)
        own = list(pieces(data._order(0), data.batch_size or 1))[ranks.rank :: ranks.count]
        with closing(data._batches_of(0, own)) as items:
            yield from map(as_batch, items)
    else:
        with closing(read_batches(data)) as batches:
            yield from itertools.islice(batches, ranks.rank, None, ranks.count) if ranks else batches


def with_first_seeds(data: Pipeline, ranks: Group) -> Pipeline:
    """The pipeline as rank 0 has it."""
    require_same(ranks, "data", [repr(data), f"{len(data.seeds)} random stages"])
    warn_if_different(ranks, data._source.labels, "Give each all the data: the Trainer divides them")
    return data.with_seeds(ranks.first("sharing random seeds", data.seeds))


def recount(position: Position, data: Pipeline) -> None:
    """Find the place in batches of another size, as when other ranks take up a run and keep its total batch."""
    samples, size = len(data._ids) if data._limit is None else data._limit, data.batch_size or 1
    earlier, rest = divmod(position.samples, position.batch)
    is_same_data = not rest and position.batches in (samples // earlier, math.ceil(samples / earlier))
    if is_same_data and position.samples % size == 0 and position.samples <= size * len(data):
        position.batch, position.batches = position.samples // size, len(data)


class _Found(Exception):
    """Ends a call before it makes a plan, and undoes its assignments."""


def variables_behind(objective: Callable[..., Any], batch: Sequence[Any]) -> list[Variable]:
    """Those that the objective reads, which it builds if need be. Where it can be traced, nothing is computed."""
    found: dict[Variable, None] = {}

    def survey(*batch: Any) -> None:
        with record():
            results, _ = tree.flatten(objective(*batch), lambda item: isinstance(item, Tensor))
        found.update({x._variable: None for call in history(results) for x in call.inputs if x._variable is not None})
        raise _Found

    with suppress(_Found):
        Compiled(survey, warn=False)(*batch)
    return list(found)
