"""Errors for calls whose arguments do not fit, which mostly come from habits formed on other libraries."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

from demitasse.core.errors import ArgumentError, DemitasseError


def misfit(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> str | None:
    """Say why a function cannot take these arguments, or return None if it can."""
    signature = inspect.signature(function)
    try:
        signature.bind(*args, **kwargs)
    except TypeError:
        given = ", ".join([*(type(item).__name__ for item in args), *(f"{name}=" for name in kwargs)])
        taken = (f"{name}=" if p.kind is p.KEYWORD_ONLY else name for name, p in signature.parameters.items())
        return f"got the arguments ({given}), but takes ({', '.join(taken)})"
    return None


class Explained:
    """A class whose constructor's errors name it, and give `_advice` if the arguments do not fit."""

    _advice: ClassVar[str]

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "__init__" in vars(cls):
            cls.__init__ = _explaining(cls.__init__)  # type: ignore[method-assign]


def _explaining(init: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(init)
    def explained(self: Explained, *args: Any, **kwargs: Any) -> None:
        name = type(self).__name__
        try:
            init(self, *args, **kwargs)
        except DemitasseError as error:
            raise error if str(error).startswith(name) else type(error)(f"{name}: {error}") from None
        except TypeError:
            if problem := misfit(functools.partial(init, self), args, kwargs):
                raise ArgumentError(f"{name}: {problem}; {self._advice}") from None
            raise

    return explained
