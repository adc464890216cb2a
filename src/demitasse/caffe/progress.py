"""How far a solver's nets have come: their data layers' places, their random streams and their recurrent states.

Caffe's snapshots lack these. With them, a resumed run has the bits of an unbroken one.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from demitasse.caffe.layer import Resumable
from demitasse.caffe.net import Net
from demitasse.core.spec import Array


def of(nets: Sequence[Net]) -> dict[str, Array]:
    return {f"{key}/{name}": array for key, layer in _layers(nets) for name, array in layer._progress().items()}


def restore(nets: Sequence[Net], saved: Mapping[str, Array]) -> None:
    """A layer that the snapshot does not have in its present form, as after an edit of the net, stays where it is."""
    for key, layer in _layers(nets):
        own = layer._progress()
        found = {name: saved[f"{key}/{name}"] for name in own if f"{key}/{name}" in saved}
        if fitting := {
            name: a for name, a in found.items() if (a.shape, a.dtype) == (own[name].shape, own[name].dtype)
        }:
            layer._resume(fitting)


def _layers(nets: Sequence[Net]) -> Iterator[tuple[str, Resumable]]:
    for number, net in enumerate(nets):
        seen: Counter[str] = Counter()  # layers may share a name
        for node in net._assembly.nodes:
            seen[node.name] += 1
            if isinstance(node.layer, Resumable):
                yield f"{number}/{node.name!a}/{seen[node.name]}", node.layer
