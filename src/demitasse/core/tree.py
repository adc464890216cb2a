"""Arguments and results may be nested in tuples, lists and dicts."""

from collections.abc import Callable, Hashable, Iterator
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
    if isinstance(item, (tuple, list)):
        return type(item), None, tuple([_describe(part, is_leaf, leaves, depth + 1) for part in item]) if item else ()
    if isinstance(item, dict):
        return (
            type(item),
            tuple(item),
            tuple([_describe(part, is_leaf, leaves, depth + 1) for part in item.values()]) if item else (),
        )
    # With a tag, since 1, 1.0 and True are equal, and so are 0.0 and -0.0.
    return item.hex() if type(item) is float else type(item), item


def unflatten(structure: Any, leaves: Iterator[Any]) -> Any:
    if structure is None:
        return next(leaves)
    if len(structure) == 2:
        return structure[1]
    kind, keys, children = structure
    items = [unflatten(child, leaves) for child in children]
    if keys is not None:
        return dict(zip(keys, items, strict=True))
    return kind(items) if kind in (tuple, list) or not hasattr(kind, "_make") else kind._make(items)
