"""Rules for the ops that move and pick elements."""

from typing import Any

import numpy as np

from demitasse.core.graph import Value
from demitasse.core.spec import UNKNOWN, bool_, int32, int64
from demitasse.exporting.free_batch import is_free
from demitasse.exporting.refusals import NoForm
from demitasse.exporting.table import rule
from demitasse.exporting.writer import Operand, Wire, Writer, integers

_END = 2**63 - 1  # beyond any axis


@rule("reshape")
def reshape(w: Writer, op: Any, y: Value, x: Value) -> Wire:
    return w.reshape(x, x.shape, y.shape)


@rule("transpose")
def transpose(w: Writer, op: Any, y: Value, x: Value) -> Wire:
    return w.transpose(x, op.axes)


@rule("broadcast_to")
def broadcast_to(w: Writer, op: Any, y: Value, x: Value) -> Wire:
    old = (1,) * (len(y.shape) - len(x.shape)) + x.shape
    return w.add(
        "Expand", x, w.sizes([1 if before == size else size for before, size in zip(old, y.shape, strict=True)])
    )


@rule("slice")
def slice_(w: Writer, op: Any, y: Value, x: Value) -> Wire:
    rows = []
    for axis, (size, (start, stop, step), kept) in enumerate(zip(x.shape, op.slices, op.ranges(x.shape), strict=True)):
        step = step or 1
        if size is UNKNOWN or is_free((size, start, stop)):
            first, last = (0, _END) if step > 0 else (-1, -_END)
            bounds = first if start is None else start, last if stop is None else stop
        elif kept == range(size):
            continue
        else:
            bounds = (kept.start, -_END if kept.stop < 0 else kept.stop) if kept else (0, 0)
        if (*bounds, step) not in ((0, _END, 1), (0, size, 1)):
            rows.append((*bounds, axis, step))
    return w.add("Slice", x, *map(w.sizes, zip(*rows, strict=True))) if rows else w.wire(x)


@rule("unslice")
def unslice(w: Writer, op: Any, y: Value, x: Value) -> Wire:
    places = [range(size)[slice(*bounds)] for size, bounds in zip(y.shape, op.slices, strict=True)]
    if any(place.step != 1 for place in places):
        raise NoForm
    after = [size - place.start - len(place) for size, place in zip(y.shape, places, strict=True)]
    return w.add("Pad", x, integers([place.start for place in places] + after), np.array(op.fill, y.dtype))


@rule("concatenate")
def concatenate(w: Writer, op: Any, y: Value, *parts: Value) -> Wire:
    return w.add("Concat", *parts, axis=op.axis) if len(parts) > 1 else w.wire(parts[0])


@rule("cut")
def cut(w: Writer, op: Any, y: Value, x: Value) -> list[Wire]:
    return w.add_many("Split", len(op.counts), x, w.sizes(op.counts), axis=0)


@rule("take", "take_sparsely")
def take(w: Writer, op: Any, y: Value, x: Value, indices: Value) -> Wire:
    source, (axis, *others) = w.untransposed(x, len(x.shape))
    if others != sorted(others):
        return w.add("Gather", x, indices)
    end = axis + len(indices.shape)
    picked = w.add("Gather", source, indices, axis=axis)
    return w.transpose(picked, [*range(axis, end), *range(axis), *range(end, len(y.shape))])


def zeros(w: Writer, shape: Any, dtype: Any) -> Wire:
    return w.add("Expand", np.zeros((), dtype), w.sizes(shape))


@rule("scatter_add")
def scatter_add(w: Writer, op: Any, y: Value, x: Value, indices: Value) -> Wire:
    # Not ScatterND, in which ONNX Runtime's threads race for rows that are named twice.
    count = len(indices.shape)
    places = w.add("Unsqueeze", indices, integers(range(count, len(x.shape)))) if len(x.shape) > count else indices
    rows = w.sizes([-1, *y.shape[1:]])
    spread, values = (w.add("Reshape", part, rows) for part in (w.add("Expand", places, w.add("Shape", x)), x))
    return w.add("ScatterElements", zeros(w, y.shape, y.dtype), spread, values, axis=0, reduction="add")


@rule("spread")
def spread(w: Writer, op: Any, y: Value, x: Value, indices: Value) -> Wire:
    return w.add("ScatterElements", zeros(w, y.shape, y.dtype), indices, x, axis=-1)


def ordered(w: Writer, x: Value) -> Operand:
    """ONNX does not order truth values."""
    return w.cast(x, int32) if x.dtype == bool_ else x


@rule("argsort")
def argsort(w: Writer, op: Any, y: Value, x: Value) -> Wire:
    count = w.add("Gather", w.add("Shape", x), integers([op.axis]))
    return w.add_many("TopK", 2, ordered(w, x), count, axis=op.axis, largest=int(op.descending))[1]


@rule("nonzero")
def nonzero(w: Writer, op: Any, y: Value, x: Value) -> Wire:
    return w.add("Squeeze", w.add("NonZero", w.add("Reshape", x, integers([-1]))), integers([0]))


@rule("first_places")
def first_places(w: Writer, op: Any, y: Value, indices: Value) -> Wire:
    _, firsts, groups = w.add_many("Unique", 3, w.cast(indices, int64))
    return w.add("Gather", firsts, groups)


@rule("count")
def count(w: Writer, op: Any, y: Value) -> Wire:
    size = w.add("Squeeze", w.sizes([op.size]))
    return w.cast(w.add("Range", integers(0), size, integers(1)) if y.shape else size, y.dtype)
