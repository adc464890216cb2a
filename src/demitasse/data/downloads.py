"""Finding a data set's files, and fetching those that are not there."""

import hashlib
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from demitasse.core.errors import ArgumentError, DataError, MissingFileError, WriteError
from demitasse.data.download_progress import progress
from demitasse.io.atomic import replacing

PADDLE_CACHE = "~/.cache/paddle/dataset"  # it has our layout, and is only ever read
TRIES = 3
SILENT_SECONDS = 30  # after which a server counts as gone
CHUNK_BYTES = 1 << 16


def get_data_home() -> Path:
    """Return the folder that holds the data sets: `DEMITASSE_DATA`, or one in the user's cache."""
    if chosen := os.environ.get("DEMITASSE_DATA"):
        return Path(os.path.abspath(os.path.expanduser(chosen)))
    import platformdirs

    return platformdirs.user_cache_path("demitasse", appauthor=False)


def set_data_home(folder: str | os.PathLike[str]) -> None:
    """Keep the data sets in this folder from now on. It sets `DEMITASSE_DATA`, so child processes follow."""
    if not isinstance(folder, str | os.PathLike) or not os.fspath(folder):
        raise ArgumentError(f"the folder for data sets is {folder!r}, but needs to be a path")
    os.environ["DEMITASSE_DATA"] = os.path.abspath(os.path.expanduser(folder))


@dataclass(frozen=True)
class DataFile:
    """A file of a data set, and where it comes from."""

    folder: str
    name: str
    address: str
    md5: str | None
    other_names: tuple[str, ...] = ()  # that a copy may have

    @property
    def place(self) -> Path:
        """Where a download goes."""
        return get_data_home() / self.folder / self.name

    def find(self) -> Path | None:
        """Return the path of a copy on this machine. Any copy is trusted, since mirrors compress the same data anew."""
        homes = get_data_home(), Path(os.path.expanduser(PADDLE_CACHE))
        paths = (home / self.folder / name for home in homes for name in (self.name, *self.other_names))
        return next(filter(os.path.exists, paths), None)


def fetch(files: Iterable[DataFile]) -> list[Path]:
    """Return the path of each file, downloading it if it is absent."""
    found = [(file, file.find()) for file in files]
    missing = [file for file, path in found if path is None]
    for done, file in enumerate(missing):
        try:
            _download(file)
        except (MissingFileError, DataError) as error:
            cure = "".join(f"\n  put {other.address} at {other.place}" for other in missing[done:])
            raise type(error)(f"{error}. Try again, or fetch it another way:{cure}") from error.__cause__
    return [path or file.place for file, path in found]


def md5_of(path: str | os.PathLike[str]) -> str:
    digest = hashlib.md5(usedforsecurity=False)
    with open(path, "rb") as file:
        while chunk := file.read(CHUNK_BYTES):
            digest.update(chunk)
    return digest.hexdigest()


def _download(file: DataFile) -> None:
    try:
        file.place.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        cure = "DEMITASSE_DATA chooses another place for data sets"
        raise WriteError(f"cannot make the folder {file.place.parent}: {error.strerror}. {cure}") from error
    for tries_left in reversed(range(TRIES)):
        try:
            with replacing(file.place) as temporary:
                _receive(file.address, temporary, file.name)
                if file.md5 and (got := md5_of(temporary)) != file.md5.lower():
                    raise DataError(
                        f"{file.name} arrived with the wrong checksum ({got}, not {file.md5}), and was deleted"
                    )
            return
        except (MissingFileError, DataError):
            if not tries_left:
                raise


def _receive(address: str, path: Path, name: str) -> None:
    import requests

    try:
        with requests.get(address, stream=True, timeout=SILENT_SECONDS) as response, path.open("wb") as file:
            response.raise_for_status()
            length = response.headers.get("content-length", "")
            with progress(name, address, int(length) if length.isdecimal() else None) as advance:
                for chunk in response.iter_content(CHUNK_BYTES):
                    advance(file.write(chunk))
    except requests.RequestException as error:
        raise MissingFileError(f"cannot download {name} ({_reason(error)})") from error


def _reason(error: OSError) -> str:
    from requests import exceptions

    if isinstance(error, exceptions.HTTPError) and error.response is not None:
        return f"the server answered {error.response.status_code} {error.response.reason}"
    reasons: dict[type, str] = {
        exceptions.SSLError: "no secure connection could be made",
        exceptions.Timeout: "the server did not answer in time",
        exceptions.ChunkedEncodingError: "the connection broke",
        exceptions.ConnectionError: "the connection failed",
    }
    return next((reason for kind, reason in reasons.items() if isinstance(error, kind)), str(error))
