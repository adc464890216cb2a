"""Everything that demitasse raises or warns about.

Each error is also the built-in exception that Python code would expect in its place.
"""


class DemitasseError(Exception):
    """The base of all our errors. The message is whole: it can be shown without a traceback."""


class ShapeError(DemitasseError, ValueError):
    """A tensor's shape does not fit the layer or op that got it."""


class DTypeError(DemitasseError, TypeError):
    """A value's type does not fit the layer or op that got it."""


class ArgumentError(DemitasseError, ValueError):
    """An option has an impossible value, or a call was made at the wrong time."""


class RangeError(DemitasseError, IndexError):
    """A label or an index lies outside its range."""


class NonFiniteError(DemitasseError, FloatingPointError):
    """A loss, gradient or weight is infinite or not a number."""


class DataError(DemitasseError, ValueError):
    """A file or data set is there, but cannot be used."""


class MissingFileError(DemitasseError, FileNotFoundError):
    """A file or folder is not there, and could not be fetched."""


class MissingPackageError(DemitasseError, ImportError):
    """An optional package or program is not installed. The message says how to install it."""


class WriteError(DemitasseError, OSError):
    """A file could not be written. What lay under its name is intact."""


class LimitError(DemitasseError, MemoryError):
    """A size or a depth of nesting is beyond what can be held. No memory was taken for it."""


class DemitasseWarning(UserWarning):
    """The base of all our warnings. A correct program gets none."""
