"""Making the ranks start alike, and noticing if they have not."""

import itertools
import random
import zlib
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from demitasse.core.context import context
from demitasse.core.errors import ArgumentError
from demitasse.core.operand import Operand
from demitasse.core.spec import is_known
from demitasse.core.trace import before_each_call
from demitasse.core.variable import Variable
from demitasse.core.warning import warn
from demitasse.ops.ragged import Ragged
from demitasse.ops.random import RandomStream
from demitasse.ranks.group import Group

_APART = 0xD1B54A32D192ED03  # between the seeds of neighbouring ranks


def require_same(group: Group, what: str, lines: Iterable[str]) -> None:
    """Raise on every rank, with the first difference, unless all give the same description."""
    own = list(lines)
    digests = group.meet(f"comparing {what}", zlib.crc32(ascii(own).encode()))
    if other := next((rank for rank, digest in enumerate(digests) if digest != digests[0]), 0):
        each = group.meet(f"comparing {what}", own if group.rank in (0, other) else None)
        pairs = itertools.zip_longest(each[0], each[other], fillvalue="nothing more")
        ours, theirs = next(pair for pair in pairs if pair[0] != pair[1])
        problem = f"the ranks were given different {what}: rank 0 has {ours}, where rank {other} has {theirs}"
        raise group.refusal(ArgumentError(problem))


def require_same_update(group: Group, parameters: Sequence[str], rate: Callable[[], float] | None = None) -> None:
    """Before gradients are summed, since those of one shape would pass for each other. A plan asks at every call."""

    def compare() -> None:
        rates = [f"the learning rate {rate():g}"] if rate else []
        require_same(group, "updates to make", [*rates, *parameters])

    if not context.explaining:
        before_each_call(compare)


def align(group: Group, variables: Mapping[str, Variable], description: Iterable[str] = ()) -> None:
    """Give every rank the values of rank 0, if all have the same net.

    Each RandomStream gets a seed that follows from rank 0's and the rank. So rank 0's state is all that a checkpoint
    needs, whatever the number of ranks that take it up.
    """
    built = {name: variable for name, variable in variables.items() if is_known(variable.shape)}
    require_same(group, "nets", [*description, *(f"{name}, {v.dtype} of shape {v.shape}" for name, v in built.items())])
    for variable in built.values():
        array = np.empty(*variable.spec) if group.rank else np.asarray(variable, order="C")
        group.broadcast(array)
        if group.rank:
            variable.assign(array)
            if isinstance(variable, RandomStream):
                set_apart(group, variable)


def set_apart(group: Group, stream: RandomStream) -> None:
    seed, counter = np.asarray(stream).tolist()
    stream.assign(np.array([(seed + group.rank * _APART) % 2**63, counter]))


def end_step(group: Group, streams: Sequence[RandomStream], item: Any) -> list[Any]:
    """Return every rank's item, and bring all to the same count of random draws: a longer sequence may take more."""
    own = [np.asarray(stream).tolist() for stream in streams]
    items, counters = zip(*group.meet("ending a step", (item, [counter for _, counter in own])), strict=True)
    for stream, (seed, counter), each in zip(streams, own, zip(*counters, strict=True), strict=True):
        if counter != max(each):
            stream.assign(np.array([seed, max(each)]))
    return list(items)


def align_generators(group: Group) -> None:
    """Give every rank the states of rank 0's `random` and `numpy.random`, which readers shuffle with."""
    of_python, of_numpy = group.first("sharing random seeds", (random.getstate(), np.random.get_state()))
    random.setstate(of_python)
    np.random.set_state(of_numpy)


def warn_if_same(group: Group, batch: Any, cure: str) -> None:
    """For a batch that should be this rank's own."""
    if len(set(group.meet("comparing batches", _digest(batch)))) == 1:
        message = f"all {group.count} ranks have the same batch, so they learn no more than one would; {cure}"
        warn(message)


def warn_if_different(group: Group, batch: Any, cure: str) -> bool:
    """For data of which each rank takes a share. Return whether it warned."""
    if differs := len(set(group.meet("comparing batches", _digest(batch)))) > 1:
        message = "the ranks have different data, yet each takes only a share, so results differ from one process's"
        warn(f"{message}. {cure}")
    return differs


def _digest(item: Any, crc: int = 0) -> int:
    """Of its numbers and texts, however they are nested."""
    if isinstance(item, Ragged):
        return _digest(item.rows, crc)
    if isinstance(item, Operand | np.generic) or (isinstance(item, np.ndarray) and item.dtype != object):
        return zlib.crc32(np.asarray(item).tobytes(), crc)
    if isinstance(item, int | float | str | bytes):
        return zlib.crc32(ascii(item).encode(), crc)
    for part in item.items() if isinstance(item, Mapping) else item if isinstance(item, Collection) else ():
        crc = _digest(part, crc)
    return crc
