"""The one place where bytes become text."""

import os
from pathlib import Path

import webencodings

from demitasse.core.errors import DataError, MissingFileError


def read_text(path: str | os.PathLike[str]) -> str:
    """Return the text of a file in UTF-8, or in the encoding that its byte-order mark names.

    Bytes that are not UTF-8 survive as surrogates, just as they do in file names. Line ends are left as they are.
    """
    try:
        text: str = webencodings.decode(Path(path).read_bytes(), "utf-8", errors="surrogateescape")[0]
    except FileNotFoundError:
        raise MissingFileError(f"there is no file {path}") from None
    except OSError as error:
        raise DataError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeError as error:
        raise DataError(f"cannot read {path} as text: {error}") from error
    return text
