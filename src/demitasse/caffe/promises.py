"""A pass promises the numbers of every blob that it does not make. Few are ever asked for, so most promises stand."""

from collections.abc import Callable, Mapping
from functools import partial

from demitasse.caffe.store import Store
from demitasse.core.tensor import Tensor


class Promises:
    def __init__(self, by_blob: Mapping[int, tuple[Store, Callable[[], Tensor]]]) -> None:
        """Each blob has a store, and a way to compute its numbers from whichever pass is the latest."""
        self._due = set(by_blob)  # those that are observed, or whose promise has been kept or replaced
        self._terms = {index: (*terms, partial(set.add, self._due, index)) for index, terms in by_blob.items()}

    def observed(self) -> set[int]:
        return {index for index in self._due if self._terms[index][0].is_observed}

    def renew(self) -> set[int]:
        """Return the blobs that were observed."""
        observed = set()
        for index in tuple(self._due):
            store, content, on_end = self._terms[index]
            if store.promise(content, on_end):
                observed.add(index)
        self._due.intersection_update(observed)  # the pass may fail before it writes those
        return observed
