"""What a program gets for a method or property of Fluid's that we do not offer."""

from typing import TYPE_CHECKING

from demitasse.paddle.unsupported import NotSupportedError, refusal


class Refusing:
    """A missing attribute raises the error that a module's does."""

    __slots__ = ()

    if not TYPE_CHECKING:  # or any misspelling of ours would pass

        def __getattr__(self, name):
            if name.startswith("__"):  # Python and NumPy ask for these all the time
                raise AttributeError(name)
            offered = (member for member in dir(self) if not member.startswith("_"))
            raise NotSupportedError(refusal(f"{type(self).__name__}.{name}", offered))
