"""How a Step and a Trainer divide their data among ranks."""

import itertools
import math
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any, NamedTuple

from demitasse.compiler.compiled import Compiled
from demitasse.core import tree
from demitasse.core.context import record
from demitasse.core.device import sent_ahead
from demitasse.core.errors import ArgumentError
from demitasse.core.spec import is_known
from demitasse.core.tape import history
from demitasse.core.tensor import Tensor
from demitasse.core.variable import Variable
from demitasse.data import Pipeline
from demitasse.data.reader import pieces
from demitasse.ranks.aligning import align, require_same, warn_if_different
from demitasse.ranks.group import Group
from demitasse.ranks.shares import Share
from demitasse.train.batches import Batches, as_batch, check_batches, read_batches
from demitasse.train.checkpoint import Position

_ALL_DATA = "Give each all the data, in one order: the Trainer divides them"
_MOST_ATTEMPTS = 100  # at one step, each of which finds further parameters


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
            return
        common = _compared(batches, ranks)
        while each := list(itertools.islice(common, ranks.count)):
            yield Turn(each[ranks.rank % len(each)], ranks.rank < len(each), len(each))


def _compared(batches: Iterator[list[Any]], ranks: Group) -> Iterator[list[Any]]:
    first = list(itertools.islice(batches, 1))
    warn_if_different(ranks, first, _ALL_DATA)
    return itertools.chain(first, batches)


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
            yield from itertools.islice(_compared(batches, ranks), ranks.rank, None, ranks.count) if ranks else batches


def with_first_seeds(data: Pipeline, ranks: Group) -> Pipeline:
    """The pipeline as rank 0 has it."""
    require_same(ranks, "data", [repr(data), f"{len(data.seeds)} random stages"])
    source = data._source
    first = [block.columns for block in source.read(data._ids[:1], None)] if source.in_memory else []
    warn_if_different(ranks, [data._ids, source.labels, first], _ALL_DATA)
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

    def __init__(self, result: Any) -> None:
        tensors, _ = tree.flatten(result, lambda item: isinstance(item, Tensor))
        reads = ((x._variable, call.layer) for call in history(tensors) for x in call.inputs)
        self.layers = {w: layer for w, layer in reads if w is not None}  # of the Variables behind a recorded result


class Roster:
    """The Variables of a Step that have taken rank 0's values, under names that are the same on all ranks."""

    def __init__(self, ranks: Group) -> None:
        self.ranks = ranks
        self.names: dict[Variable, str] = {}

    def begin(
        self, objective: Callable[..., Any], batch: Sequence[Any], named: Mapping[str, Variable], layers: Iterable[str]
    ) -> None:
        """Enter these, and those that the objective reads or builds. Where it can be traced, nothing is computed."""

        def survey(*batch: Any) -> None:
            with record():
                raise _Found(objective(*batch))

        try:
            Compiled(survey, warn=False)(*batch)
        except _Found as end:
            found = end.layers
        self._enter({w: name for name, w in named.items() if is_known(w.shape)}, found, layers)

    def require(self, parameters: Iterable[Variable], result: Any) -> None:
        """Within `attempt`: start over if one of the parameters behind this result is new."""
        if not all(w in self.names for w in parameters):
            raise _Found(result)

    def attempt(self, step: Callable[[], Any]) -> Any:
        """An objective with branches may come to a parameter only in a later step."""
        for _ in range(_MOST_ATTEMPTS):
            try:
                return step()
            except _Found as end:
                new = {w: layer for w, layer in end.layers.items() if w not in self.names}
            self._enter({}, new)
        raise ArgumentError("the objective makes a trainable Variable at each call, but ranks need lasting ones")

    def _enter(self, named: dict[Variable, str], found: dict[Variable, str], description: Iterable[str] = ()) -> None:
        names = self.names | named
        for w, layer in found.items():
            names.setdefault(w, f"Variable {len(names)}" + f" (of {layer})" * bool(layer))
        align(self.ranks, {names[w]: w for w in (*named, *found)}, description)
        self.names = names
