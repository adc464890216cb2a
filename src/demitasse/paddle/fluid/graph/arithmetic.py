"""Python's operators on variables, in both modes. The catalog, which has the layers that they add, supplies them."""

from collections.abc import Callable
from typing import Any, TypeVar

Method = TypeVar("Method", bound=Callable[..., Any])


class Arithmetic:
    """The base of a program's variables and of dygraph's."""

    __slots__ = ()
    __array_priority__ = 100  # so that a NumPy number on the left leaves the work to us
    __hash__ = object.__hash__


def method(*names: str) -> Callable[[Method], Method]:
    """Make a function a method of every variable."""

    def add(function: Method) -> Method:
        for name in names:
            setattr(Arithmetic, name, function)
        return function

    return add
