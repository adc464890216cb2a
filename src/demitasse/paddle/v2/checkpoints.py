"""A trainer's checkpoint: all that a tar lacks, for a run to go on with the same bits."""

import random
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, TypeVar

import numpy as np

from demitasse.core.errors import DataError
from demitasse.core.variable import Variable
from demitasse.io.matching import arrays_to_load, arrays_to_save, match
from demitasse.io.tensor_files import PathLike, read_tensors, write_tensors
from demitasse.paddle.reader.draws import fingerprint
from demitasse.paddle.v2.updates import Updater

_KIND = "v2 checkpoint"
_Batch = TypeVar("_Batch")
_END: Any = object()


def _random_state() -> list[Any]:
    """Of the two generators that readers shuffle and augment with, as JSON can hold it."""
    (version, words, spare), (name, keys, *rest) = random.getstate(), np.random.get_state()
    return [[version, list(words), spare], [name, np.asarray(keys).tolist(), *rest]]


def _set_random_state(state: list[Any]) -> None:
    (version, words, spare), for_numpy = state
    random.setstate((version, tuple(words), spare))
    np.random.set_state(tuple(for_numpy))


@dataclass
class Position:
    """A reader cannot be saved, so it is run again, from the random states that it met in this pass."""

    pass_id: int = 0
    batches: int = 0  # of this pass, that have been trained on
    # By batch: the state before it was asked for, wherever that is not the one that the reader had left.
    states: dict[str, list[Any]] = field(default_factory=dict)
    state_at_start: list[Any] | None = None  # before BeginPass, whose handler may seed or draw
    state_when_saved: list[Any] | None = None  # until a resumed run has come that far

    def begin(self) -> None:
        """Call this before BeginPass."""
        if start := self.state_at_start or self.state_when_saved:
            _set_random_state(start)
        if not self.states:  # no batch was asked for, so the handler leads on from there
            self.state_when_saved = None
        self.state_at_start = _random_state()

    def remaining(self, batches: Iterable[_Batch]) -> Iterator[_Batch]:
        """Pass over the batches that were trained on, and yield the others."""
        batches, left = iter(batches), None
        for number in range(self.batches):
            if state := self.states.get(str(number)):
                _set_random_state(state)
            if next(batches, _END) is _END:
                problem = f"the checkpoint is {self.batches} batches into pass {self.pass_id}"
                raise DataError(f"{problem}, but the reader gave only {number}")
        if self.state_when_saved:
            _set_random_state(self.state_when_saved)
            self.state_when_saved = None
        while True:
            if fingerprint() != left:  # which is many times quicker to take than the state
                self.states[str(self.batches)] = _random_state()
            if (batch := next(batches, _END)) is _END:
                return
            left = fingerprint()
            yield batch


def save(path: PathLike, variables: Mapping[str, Variable], updater: Updater, position: Position) -> None:
    place = {**asdict(position), "state_when_saved": position.state_when_saved or _random_state()}
    if str(position.batches) in position.states:  # the next batch has been asked for, and will be again
        place["state_when_saved"] = position.states[str(position.batches)]
    arrays = arrays_to_save({**variables, **updater.variables()}, path)
    write_tensors(path, _KIND, arrays, {"position": place, "counts": updater.counts()})


def load(path: PathLike, variables: Mapping[str, Variable], updater: Updater) -> Position:
    file, variables = read_tensors(path), {**variables, **updater.variables()}
    if file.kind != _KIND:
        raise DataError(f"{path} is not from the `save_checkpoint` of a v2 trainer")
    match(variables, file.arrays)._require(path, whole=True)
    for variable, array in arrays_to_load(variables, file.arrays, path).items():
        variable.assign(array)
    updater.set_counts(file.state["counts"])
    return Position(**file.state["position"])
