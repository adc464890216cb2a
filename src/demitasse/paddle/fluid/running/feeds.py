"""From what a program feeds to the engine's values."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from demitasse.core.context import locating
from demitasse.core.errors import DTypeError, RangeError, ShapeError
from demitasse.core.spec import Array, DType
from demitasse.core.tensor import as_array
from demitasse.core.warning import warn
from demitasse.core.wording import a_type
from demitasse.ops.ragged import Ragged, offsets_of
from demitasse.paddle.fluid.graph.dtypes import numpy_type, widened
from demitasse.paddle.fluid.graph.program import Program
from demitasse.paddle.fluid.graph.variables import Variable
from demitasse.paddle.fluid.running.lod_tensor import LoDTensor

Feed = Mapping[str, Any] | Sequence[Mapping[str, Any]] | None


def fed_values(program: Program, feed: Feed) -> dict[str, Array | Ragged]:
    """A list has a feed for each place. They are joined into one batch, which all cores share."""
    parts = [feed] if isinstance(feed, Mapping) else [{}] if feed is None else feed
    if not isinstance(parts, list | tuple) or not parts or not all(isinstance(part, Mapping) for part in parts):
        raise DTypeError(f"got {a_type(feed)} as the feed, but needs a dict from names to arrays")
    if any(part.keys() != parts[0].keys() for part in parts):
        raise DTypeError(f"got feeds of {[list(part) for part in parts]}, but needs the same names for each place")
    values, block = {}, program.global_block()
    for name in parts[0]:
        if not isinstance(name, str):
            raise DTypeError(f"the feed has the key {name!r}, but needs names: use the variable's .name")
        if block.has_var(name):
            with locating(f"the feed of {name}"):
                each = [_checked(block.var(name), part[name]) for part in parts]
                values[name] = each[0] if _is_one_setting(block.var(name), each) else _joined(each)
        elif name not in program._runs.setdefault("ignored feeds", set()):
            program._runs["ignored feeds"].add(name)
            message = f"the feed has {name!r}, which is no variable of the program"
            warn(message)
    return values


def _checked(variable: Variable, given: Any) -> Array | Ragged:
    lod = given.lod() if isinstance(given, LoDTensor) else []
    source = given._array() if isinstance(given, LoDTensor) else given
    array, declared = as_array(source, copy=None), numpy_type(variable.dtype)
    if not hasattr(source, "dtype") or not np.ndim(source):  # Python's numbers have no type of their own
        array = np.atleast_1d(np.asarray(source, widened(declared) if declared.kind == "f" else None))
    elif variable.need_check_feed and source.dtype != declared:
        raise DTypeError(f"got {source.dtype}, but the variable is {declared}; convert with astype('{declared}')")
    if variable.need_check_feed and array.dtype.kind == "f" and declared.kind != "f":
        raise DTypeError(f"got floats, but the variable is {declared}")
    if array.dtype.kind == widened(declared).kind:
        array = _cast(array, widened(declared))
    if lod and array.shape[1:] == (1,) and len(variable.shape) == 1 and variable.need_check_feed:
        array = array[:, 0]  # `create_lod_tensor` makes a column of a list
    fits = array.ndim == len(variable.shape) and all(
        n in (-1, m) for n, m in zip(variable.shape, array.shape, strict=True)
    )
    if variable.need_check_feed and not fits:
        raise ShapeError(f"got the shape {array.shape}, but the variable has {variable.shape}")
    return Ragged(array, lod) if lod else array


def _cast(array: Array, dtype: DType) -> Array:
    cast = array.astype(dtype, copy=False)
    if dtype.kind == "i" and cast is not array and not np.array_equal(cast, array):
        raise RangeError(f"got numbers from {array.min()} to {array.max()}, which the variable's {dtype} cannot hold")
    return cast


def _is_one_setting(variable: Variable, parts: list[Any]) -> bool:
    """Whether all places got the same single number, such as a learning rate, which is no part of the batch."""
    if len(parts) == 1 or variable.shape != (1,) or any(isinstance(part, Ragged) for part in parts):
        return False
    return all(np.array_equal(part, parts[0]) for part in parts)


def _joined(parts: list[Any]) -> Array | Ragged:
    if len(parts) == 1:
        return parts[0]
    arrays = [part.rows.numpy() if isinstance(part, Ragged) else part for part in parts]
    if len({array.shape[1:] for array in arrays}) > 1:
        raise ShapeError(f"got the shapes {[x.shape for x in arrays]} for the places, but only their rows may differ")
    if not isinstance(parts[0], Ragged):
        return np.concatenate(arrays)
    levels = zip(*(part.offsets for part in parts), strict=True)
    return Ragged(np.concatenate(arrays), [offsets_of(np.concatenate(list(map(np.diff, level)))) for level in levels])
