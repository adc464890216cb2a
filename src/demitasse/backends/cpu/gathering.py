"""Joins maps that follow each other into few launches, so that the threads share out many small tensors at once."""

import itertools
from collections.abc import Iterator

from demitasse.backends.placement import Buffer
from demitasse.backends.steps import Launch


def gathered(launches: list[Launch]) -> Iterator[Launch]:
    for is_map, group in itertools.groupby(launches, lambda launch: launch.kernel == "map"):
        members = list(group)
        yield from map(_joined, _waves(members)) if is_map else members


def _waves(maps: list[Launch]) -> list[list[Launch]]:
    """Each map goes into the first wave after all that write what it touches, or touch what it writes."""
    if len(maps) == 1:
        return [maps]
    waves: list[list[Launch]] = []
    touched: dict[Buffer | int, int] = {}  # the number of waves up to the last that does
    written: dict[Buffer | int, int] = {}
    for launch in maps:
        # A Variable's old and new values are two buffers in one slot.
        touches, writes = ([buffer.slot or buffer for buffer in of] for of in (launch.buffers, launch.written))
        number = max([0, *(written.get(x, 0) for x in touches), *(touched.get(x, 0) for x in writes)])
        if number == len(waves):
            waves.append([])
        waves[number].append(launch)
        touched.update({x: max(touched.get(x, 0), number + 1) for x in touches})
        written.update(dict.fromkeys(writes, number + 1))
    return waves


def _joined(wave: list[Launch]) -> Launch:
    arguments = {str(number): launch.arguments for number, launch in enumerate(wave)}
    return Launch("map", arguments, list(dict.fromkeys(node for launch in wave for node in launch.nodes)))
