"""Telling from an error that the program was written in Python 2."""

import os
import traceback

_DROPPED_ATTRIBUTES = "has_key", "iteritems", "iterkeys", "itervalues", "izip", "maxint", "setdefaultencoding"
_TYPE_ERRORS = (
    "write() argument must be str, not bytes",
    "'dict_keys' object is not subscriptable",
    "'map' object is not subscriptable",
    "'range' object does not support item assignment",
    "'zip' object is not subscriptable",
    "object of type 'map' has no len()",
)


def suggests_python_2(error: BaseException) -> bool:
    if isinstance(error, SyntaxError):
        from demitasse.runner.python2.translation import is_only_python_2  # the parser takes a while to load

        return is_only_python_2(error.filename or "")
    if isinstance(error, NameError):
        from demitasse.runner.python2.builtin_names import NAMES

        return error.name in NAMES
    if isinstance(error, ModuleNotFoundError):
        from demitasse.runner.python2.library import SUCCESSORS

        folders = [os.path.dirname(frame.filename) for frame in traceback.extract_tb(error.__traceback__)]
        beside = any(os.path.isfile(os.path.join(folder, f"{error.name}.py")) for folder in folders if folder)
        return beside or error.name in SUCCESSORS
    if isinstance(error, AttributeError):
        return error.name in _DROPPED_ATTRIBUTES
    return isinstance(error, TypeError) and str(error) in _TYPE_ERRORS
