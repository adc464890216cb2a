"""Division, `print` and special methods, as Python 2 had them."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from demitasse.runner.python2.strings import text_of

_RENAMED_METHODS = {
    "__div__": "__truediv__",
    "__idiv__": "__itruediv__",
    "__nonzero__": "__bool__",
    "__rdiv__": "__rtruediv__",
    "next": "__next__",
}
_COMPARISONS = "__eq__", "__ne__", "__lt__", "__le__", "__gt__", "__ge__"


def _is_whole(value: Any) -> bool:
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind in "iub"
    return isinstance(value, int) or (isinstance(value, list | tuple) and _is_whole(np.asarray(value)))


def divide(left: Any, right: Any) -> Any:
    return left // right if _is_whole(left) and _is_whole(right) else left / right


def divide_in_place(left: Any, right: Any) -> Any:
    if _is_whole(left) and _is_whole(right):
        left //= right
    else:
        left /= right
    return left


def print_statement(*values: object, end: str = "\n", file: Any = None) -> None:
    """A comma at the end has become `end=" "`. No space followed a value that ended a line."""
    texts = [str(text_of(value)) for value in values]
    spaced = [text + " " * (text[-1:] not in ("\n", "\t", "\r")) for text in texts]
    print("".join(spaced if end == " " else [*spaced[:-1], *texts[-1:], end]), end="", file=file)


def compare(left: Any, right: Any) -> int:
    return int(left > right) - int(left < right)


def modernised(kind: Any) -> Any:
    """Give a class the special methods that Python 3 looks for, from those that Python 2 did."""
    if not isinstance(kind, type):
        return kind
    own = dict(vars(kind))
    for old, new in _RENAMED_METHODS.items():
        if callable(own.get(old)) and new not in own:
            setattr(kind, new, own[old])
    if "__cmp__" in own:
        for name in _COMPARISONS:
            if name not in own:
                setattr(kind, name, _by_cmp(getattr(operator, name)))
    if "__eq__" in own and own.get("__hash__") is None:
        del kind.__hash__  # Python 3 set it to None
    return kind


def _by_cmp(holds: Callable[[int, int], bool]) -> Callable[[Any, Any], Any]:
    def comparison(left: Any, right: Any) -> Any:
        order = left.__cmp__(right)
        return order if order is NotImplemented else holds(order, 0)

    return comparison
