"""Variables nested in lists, tuples and dicts. A dict's values come in the order of its sorted keys."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from demitasse.core.errors import ArgumentError, DTypeError
from demitasse.core.wording import a_type
from demitasse.paddle.unsupported import refusing

__all__ = ["assert_same_structure", "convert_to_list", "flatten", "is_sequence", "map_structure", "pack_sequence_as"]
__getattr__ = refusing(__name__, __all__)


def is_sequence(seq: Any) -> bool:
    """Whether it holds other things: a dict does, and a text does not."""
    return isinstance(seq, dict | Sequence) and not isinstance(seq, str)


def _children(nest: Any) -> list[Any]:
    return [nest[key] for key in sorted(nest)] if isinstance(nest, dict) else list(nest)


def flatten(nest: Any) -> list[Any]:
    """The leaves, in a list."""
    return [leaf for child in _children(nest) for leaf in flatten(child)] if is_sequence(nest) else [nest]


def pack_sequence_as(structure: Any, flat_sequence: Sequence[Any]) -> Any:
    """A copy of `structure` with these leaves."""
    if not is_sequence(flat_sequence):
        raise DTypeError(f"pack_sequence_as got {a_type(flat_sequence)}, but needs a list of leaves")
    if (count := len(flatten(structure))) != len(flat_sequence):
        raise ArgumentError(f"pack_sequence_as got {len(flat_sequence)} leaves, but the structure has {count}")
    return _packed(structure, iter(flat_sequence))


def _packed(nest: Any, leaves: Iterator[Any]) -> Any:
    if not is_sequence(nest):
        return next(leaves)
    children = [_packed(child, leaves) for child in _children(nest)]
    if isinstance(nest, dict):
        by_key = dict(zip(sorted(nest), children, strict=True))
        return type(nest)((key, by_key[key]) for key in nest)
    return type(nest)(*children) if hasattr(nest, "_fields") else type(nest)(children)


def map_structure(func: Callable[..., Any], *structure: Any) -> Any:
    """Call `func` on the first leaf of each structure, then on the second, and so on. Nest as in the first."""
    flat = [flatten(nest) for nest in structure]
    if not flat or any(len(leaves) < len(flat[0]) for leaves in flat):
        raise ArgumentError(f"map_structure got structures of {list(map(len, flat))} leaves, but needs as many in each")
    return pack_sequence_as(structure[0], [func(*leaves) for leaves in zip(*flat, strict=False)])


def assert_same_structure(nest1: Any, nest2: Any, check_types: bool = True) -> None:
    """Raise unless the two are nested alike; with `check_types`, in the same types and under the same keys."""
    if not is_sequence(nest1) and not is_sequence(nest2):
        return
    problem = f"got {nest1!r} and {nest2!r}, but needs the same structure"
    if is_sequence(nest1) != is_sequence(nest2) or len(nest1) != len(nest2):
        raise ArgumentError(problem)
    if check_types and type(nest1) is not type(nest2):
        raise DTypeError(problem)
    if check_types and isinstance(nest1, dict) and nest1.keys() != nest2.keys():
        raise ArgumentError(problem)
    for pair in zip(_children(nest1), _children(nest2), strict=True):
        assert_same_structure(pair[0], pair[1], check_types)


def convert_to_list(value: Any, n: int, name: str, dtype: type = int) -> list[Any]:
    """A list of `n` values, from one for all or one for each."""
    if isinstance(value, dtype):
        return [value] * n
    try:
        values = list(value)
        if len([dtype(item) for item in values]) == n:
            return values
    except (TypeError, ValueError):
        pass
    raise ArgumentError(f"got {name}={value!r}, but needs one {dtype.__name__}, or a list of {n}")
