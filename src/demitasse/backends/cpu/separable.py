"""Joins a depthwise layer and the pointwise one after it, so that the map between them never leaves the cache."""

from collections import Counter
from collections.abc import Iterator

from demitasse.backends.cpu.formulas import has_sums, only_copied
from demitasse.backends.steps import Launch

_LEAST_MAP = 2**20  # bytes. A smaller map stays in the threads' caches anyway.
_MOST_WEIGHTS = 2**16  # bytes. Every line of pixels reads them all.
_SHORTEST_LINE = 24  # pixels, to fill several register tiles


def joined(launches: list[Launch]) -> Iterator[Launch]:
    """The bits stay as they are, so it does not matter that observing the map undoes this."""
    touches = Counter(buffer for launch in launches for buffer in set(launch.buffers))
    taken = None
    for first, second in zip(launches, [*launches[1:], None], strict=False):
        if first is taken:
            continue
        if second and _can_join(first, second) and touches[first.arguments["output"].buffer] == 2:
            pointwise = {name: second.arguments[name] for name in ("out_channels", "packed", "output", "pitch", "sink")}
            nodes, taken = first.nodes + second.nodes, second
            yield Launch(
                first.kernel, {**first.arguments, "pointwise": pointwise}, nodes, main=second.main, first=first.main
            )
        else:
            yield first


def _can_join(first: Launch, second: Launch) -> bool:
    if not str(first.kernel).startswith("depthwise_") or "sink" not in first.arguments or second.kernel != "conv":
        return False
    between, conv = first.arguments["output"], second.arguments
    is_pointwise = all(axis[0] == axis[1] and axis[2:] == (1, 1, 1, 0) for axis in (conv["rows"], conv["columns"]))
    return (
        is_pointwise
        and not conv["backward"]
        and conv["groups"] == 1
        and only_copied(conv["source"]) == between
        and between.buffer.slot == 0
        and between.fills_buffer
        and second.buffers.count(between.buffer) == 1
        and not has_sums(first.arguments["sink"])
        and not has_sums(conv["sink"])
        and between.buffer.size >= _LEAST_MAP
        and conv["packed"].buffer.size <= _MOST_WEIGHTS
        and between.shape[3] >= _SHORTEST_LINE
    )
