"""The ops that reach across ranks. Every rank must run the same ones in the same order.

Gradients travel through MPI, by StartSum and FinishSums, unless the back end has a transport of its own.

A plan that has met a NaN is run again on one rank, to find the origin. There they keep to themselves.
"""

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from demitasse.backends.selection import active_backend
from demitasse.core import layout
from demitasse.core.context import changed, context
from demitasse.core.errors import ArgumentError
from demitasse.core.op import Gradients, Op
from demitasse.core.rows import Gradient, RowGradient
from demitasse.core.spec import UNKNOWN, Array, Spec, float32
from demitasse.core.tensor import Tensor, TensorLike, tensor
from demitasse.core.trace import before_each_call
from demitasse.ranks.group import Group

Key = TypeVar("Key")
BUCKET_BYTES = 4 << 20


@dataclass(frozen=True)
class StartSum(Op):
    """Takes a weight and a bucket of tensors, and begins to sum weight * tensor over the ranks.

    It gives the weight back for the next bucket to take, which keeps them in order.
    """

    group: Group
    room: Array | None = field(default=None, compare=False)  # where to sum; by default, in fresh memory
    has_effect = runs_early = True

    def shape(self, weight: Spec, *tensors: Spec) -> Spec:
        return weight

    def reference(self, xp: Any, weight: Array, *tensors: Array) -> Array:
        if not context.explaining:
            self.group.start_sum(_packed(weight, tensors, list(map(layout.strides_of, tensors)), self.room))
        return weight


@dataclass(frozen=True)
class FinishSums(Op):
    """Takes the last weight and the tensors of all buckets, and gives their sums."""

    group: Group
    buckets: tuple[int, ...]  # the number of tensors in each
    rooms: tuple[Array, ...] = field(default=(), compare=False)
    has_effect = True

    def shape(self, weight: Spec, *tensors: Spec) -> list[Spec]:
        return list(tensors)

    def reference(self, xp: Any, weight: Array, *tensors: Array) -> list[Array]:
        if context.explaining:
            return list(tensors)
        group, shapes, strides = self.group, tuple(x.shape for x in tensors), tuple(map(layout.strides_of, tensors))
        found = group.meet("combining gradients", (hash(shapes), hash(strides), group.started()))
        if len({of_shapes for of_shapes, _, _ in found}) > 1:
            raise group.refusal(ArgumentError("the ranks have gradients for different parameters, but need the same"))
        finished = group.settle_sums([started for _, _, started in found])
        sums = self.rooms or finished
        # Tensors travel as they lie in memory. Shares of different sizes may take kernels that lay them out otherwise.
        # And the buckets of a plan's next backward pass may have left already, though not on a rank that runs eagerly.
        if len(set(found)) > 1 or len(sums) != len(self.buckets):
            strides = tuple(map(layout.dense, shapes))
            for bucket in self.slices():
                group.start_sum(_packed(weight, tensors[bucket], strides[bucket]))
            sums = group.finish_sums()
        buckets = zip(sums, self.slices(), strict=True)
        return [part for flat, bucket in buckets for part in _parts(flat, tensors[bucket], strides[bucket])]

    def slices(self) -> Iterator[slice]:
        ends = np.cumsum(self.buckets).tolist()
        return map(slice, [0, *ends], ends)


def _parts(flat: Array, tensors: Sequence[Array], strides: Sequence[layout.Strides]) -> Iterator[Array]:
    start = 0
    for x, steps in zip(tensors, strides, strict=True):
        yield layout.shaped(flat, x.shape, flat.dtype, steps, start)
        start += x.size * flat.itemsize


def _packed(
    weight: Array, tensors: Sequence[Array], strides: Sequence[layout.Strides], room: Array | None = None
) -> Array:
    flat = np.empty(sum(x.size for x in tensors), tensors[0].dtype) if room is None else room
    for x, part in zip(tensors, _parts(flat, tensors, strides), strict=True):
        np.multiply(x, weight.astype(flat.dtype), out=part)
    return flat


@dataclass(frozen=True)
class JoinRows(Op):
    """The rows of all ranks, end to end. `counts` says how many each gives, of those that it has; by default, all.

    The gradient is that of the sum of all ranks' objectives.
    """

    group: Group
    counts: tuple[int, ...] | None = None
    has_effect = True

    def shape(self, x: Spec) -> Spec:
        return Spec((UNKNOWN if self.counts is None else sum(self.counts), *x.shape[1:]), x.dtype)

    def reference(self, xp: Any, x: Array) -> Array:
        if context.explaining:
            return x if self.counts is None else np.resize(x, (sum(self.counts), *x.shape[1:]))
        given = x if self.counts is None else x[: self.counts[self.group.rank]]
        return np.concatenate(self.group.meet("joining the rows of a batch", given))

    def gradient(self, g: Tensor, y: Tensor, x: Tensor) -> Gradients:
        counts = self.counts
        return [None if counts is None else lambda: SplitRows(self.group, counts, x.shape[0])(g)]


@dataclass(frozen=True)
class SplitRows(Op):
    """This rank's rows of the sum over all ranks, and then zeros up to `height`."""

    group: Group
    counts: tuple[int, ...]
    height: int
    has_effect = True

    def shape(self, x: Spec) -> Spec:
        return Spec((self.height, *x.shape[1:]), x.dtype)

    def reference(self, xp: Any, x: Array) -> Array:
        start, count = sum(self.counts[: self.group.rank]), self.counts[self.group.rank]
        each = [x] if context.explaining else self.group.meet("sharing out a gradient", x)
        rows = np.zeros((self.height, *x.shape[1:]), x.dtype)
        rows[:count] = functools.reduce(np.add, [part[start : start + count] for part in each])
        return rows


def combined(group: Group, gradients: Mapping[Key, Gradient], weight: TensorLike = None) -> dict[Key, Gradient]:
    """The sum over the ranks of `weight` times each gradient. By default, their mean.

    The gradients come in the order of a forward pass. In a plan, a bucket leaves as soon as its last one is made.
    """
    before_each_call(group.require_unbroken)
    with changed(recording=False, layer=""):
        weight = tensor(1 / group.count if weight is None else weight, float32)
        dense = {key: g for key, g in reversed(list(gradients.items())) if isinstance(g, Tensor)}
        sums: dict[Key, Gradient] = dict(zip(dense, _summed(group, weight, list(dense.values())), strict=True))
        for key, g in gradients.items():
            if isinstance(g, RowGradient):  # only the rows in use travel
                sums[key] = RowGradient(JoinRows(group)(g.indices), JoinRows(group)(g.values * weight), g.height)
    return {key: sums[key] for key in gradients}


def _summed(group: Group, weight: Tensor, tensors: list[Tensor]) -> list[Tensor]:
    is_plain = tensors and not context.explaining and all(x.dtype == float32 and x.size for x in tensors)
    buckets, ticket = list(_buckets(tensors)), weight
    counts = tuple(map(len, buckets))
    if is_plain and (own := active_backend().sum_over(group, counts)):
        return own.apply(weight, *tensors)
    for bucket in buckets:
        ticket = StartSum(group)(ticket, *bucket)
    return FinishSums(group, counts).apply(ticket, *tensors)


def _buckets(tensors: list[Tensor]) -> Iterator[list[Tensor]]:
    """Each has one type."""
    bucket: list[Tensor] = []
    for x in tensors:
        if bucket and (x.dtype != bucket[0].dtype or sum(y.size for y in bucket) * x.dtype.itemsize >= BUCKET_BYTES):
            yield bucket
            bucket = []
        bucket.append(x)
    if bucket:
        yield bucket
