""".pdparams and .pdopt: pickles of a dict from names to arrays."""

import io
import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from demitasse.core.errors import DataError
from demitasse.core.wording import a_type
from demitasse.io.pickles import load_pickle
from demitasse.paddle.fluid.files.disk import read_file, unreadable

NAME_TABLE = "StructuredToParameterName@@"  # in dygraph's files, the variable's name for each key


def read_state(path: Path) -> dict[str, Any]:
    content = read_file(path)
    try:
        state = load_pickle(io.BytesIO(content), str(path))
    except DataError as error:
        is_cut = not content.endswith(pickle.STOP)
        reason = "it is cut short, or of another kind" if is_cut else error.__cause__
        raise unreadable(path, content, "a Python pickle", reason) from None
    if not isinstance(state, dict) or not all(isinstance(name, str) for name in state):
        raise DataError(f"{path} holds {a_type(state)}, but needs to hold a dict from names to arrays")
    return state


def pickled(state: Mapping[str, Any]) -> bytes:
    stream = io.BytesIO()
    _Pickler(stream, protocol=2).dump(dict(state))
    return stream.getvalue()


class _Pickler(pickle.Pickler):
    def reducer_override(self, obj: Any) -> Any:
        """NumPy 2 would name a module that NumPy 1 lacks. Filling an empty array works in both."""
        if not isinstance(obj, np.ndarray):
            return NotImplemented
        return np.ndarray, ((0,), "b"), (1, obj.shape, obj.dtype, False, obj.tobytes())
