"""What a Trainer takes as data: pipelines, or any iterable of `(inputs..., target)`."""

import itertools
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from typing import Any

import numpy as np

from demitasse.core import tree
from demitasse.core.errors import ArgumentError, DataError
from demitasse.core.operand import Operand
from demitasse.core.tensor import as_array
from demitasse.data import Pipeline
from demitasse.ops.ragged import Ragged

Batches = Pipeline | Iterable[Sequence[Any]]
_CURE = "for whole arrays, use `data.arrays(x, y).batch(size)`"


def check_batches(data: Batches) -> None:
    if isinstance(data, Pipeline) and data.batch_size is None:
        raise ArgumentError("got single samples, but needs batches: end the pipeline with `.batch(size)`")
    if not isinstance(data, Iterable) or isinstance(data, str | np.ndarray | Operand | Ragged):
        raise ArgumentError(f"got data of type {type(data).__name__}, but needs a pipeline or batches; {_CURE}")


def read_batches(data: Batches, epoch: int = 0, start: int = 0) -> Generator[list[Any], None, None]:
    check_batches(data)
    if isinstance(data, Pipeline):
        with closing(data.epoch(epoch, start)) as batches:
            yield from map(as_batch, batches)
    else:
        yield from map(as_batch, itertools.islice(data, start, None))


def as_data(item: Any) -> Any:
    """Lists and other libraries' arrays would count as constants of the plan."""
    is_array = isinstance(item, list) or (hasattr(item, "__array__") and not isinstance(item, Operand | Ragged))
    return as_array(item, copy=None) if is_array else item


def as_batch(batch: Sequence[Any]) -> list[Any]:
    if not isinstance(batch, tuple | list):
        found = type(batch).__name__
        raise ArgumentError(f"got a batch of type {found}, but needs a tuple (inputs..., target); {_CURE}")
    if len(batch) < 2:
        raise ArgumentError(f"got a batch of {len(batch)} arrays, but needs the inputs and then the target")
    items = list(map(as_data, batch))
    if not count_samples(items):
        raise DataError("got a batch with no samples, but needs at least one")
    return items


def count_samples(batch: Sequence[Any]) -> int:
    """The length of the target's first array, or failing that of an input. Each step of a ragged target counts."""
    if isinstance(batch[-1], Ragged):
        return len(batch[-1].rows)
    arrays, _ = tree.flatten(batch[::-1], lambda item: isinstance(item, Ragged) or bool(getattr(item, "shape", ())))
    return len(arrays[0]) if arrays else 0
