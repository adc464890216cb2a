"""Finding a data set's files, and fetching those that are not there."""

import os
from collections.abc import Mapping
from pathlib import Path

from demitasse.core.errors import DataError, MissingFileError


def data_home() -> Path:
    """Return the folder that holds the data sets: `DEMITASSE_DATA`, or one in the user's cache."""
    if chosen := os.environ.get("DEMITASSE_DATA"):
        return Path(chosen).expanduser()
    import platformdirs

    return platformdirs.user_cache_path("demitasse", appauthor=False)


def fetch(folder: str, address: str, checksums: Mapping[str, str]) -> list[Path]:
    """Return the path of each file in `checksums`, which maps names to MD5 sums, downloading it if it is absent.

    A file that is there is trusted, since mirrors and packages often compress the same data anew.
    """
    home = data_home() / folder
    missing = [name for name in checksums if not os.path.exists(home / name)]
    for done, name in enumerate(missing):
        import pooch

        try:
            pooch.retrieve(address + name, f"md5:{checksums[name]}", fname=name, path=home)
        except (OSError, ValueError) as error:
            cure = "".join(f"\n  put {address}{name} at {home / name}" for name in missing[done:])
            if isinstance(error, OSError):
                reason = error.strerror or type(error).__name__
                raise MissingFileError(f"cannot download {name} ({reason}). Fetch it another way:{cure}") from error
            raise DataError(f"{name} arrived with the wrong checksum, and was deleted. Try again, or:{cure}") from error
    return [home / name for name in checksums]
