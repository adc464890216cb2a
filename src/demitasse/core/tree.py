"""Arguments and results may be nested in tuples, lists and dicts."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any

from demitasse.core.limits import DEEPEST_NESTING, require_shallow


def flatten(tree: Any, is_leaf: Callable[[Any], bool]) -> tuple[list[Any], Hashable]:
    """Return the leaves, and a description of all the rest. That is hashable if the other items are."""
    leaves: list[Any] = []
    return leaves, _describe(tree, is_leaf, leaves, 0)


def _describe(item: Any, is_leaf: Callable[[Any], bool], leaves: list[Any], depth: int) -> Any:
    if is_leaf(item):
        leaves.append(item)
        return None
    if depth > DEEPEST_NESTING:
        require_shallow(depth, "the arguments or results")
    parts: Iterable[Any]
    if isinstance(item, (tuple, list)):
        keys, parts = None, item
    elif isinstance(item, dict):
        keys, parts = tuple(item), item.values()
    else:  # with a tag, since 1, 1.0 and True are equal, and so are 0.0 and -0.0
        return item.hex() if type(item) is float else type(item), item
    children = []
    for part in parts:  # every replay comes by here, and before Python 3.12 a comprehension is one more call
        children.append(_describe(part, is_leaf, leaves, depth + 1))
    return type(item), keys, tuple(children)


def unflatten(structure: Any, leaves: Iterator[Any]) -> Any:
    if structure is None:
        return next(leaves)
    if len(structure) == 2:
        return structure[1]
    kind, keys, children = structure
    items = [next(leaves) if child is None else unflatten(child, leaves) for child in children]
    if keys is not None:
        return dict(zip(keys, items, strict=True))
    return kind(items) if kind in (tuple, list) or not hasattr(kind, "_make") else kind._make(items)
