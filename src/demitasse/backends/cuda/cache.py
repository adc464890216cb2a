"""Compiled kernels and tuned plans, kept on disk. An entry that is missing or damaged is simply made again."""

import hashlib
import os
import secrets
from contextlib import suppress
from pathlib import Path

import platformdirs

_DIGEST = hashlib.sha256().digest_size


def _path(key: str) -> Path:
    home = os.environ.get("DEMITASSE_CACHE") or platformdirs.user_cache_path("demitasse", appauthor=False)
    return Path(home).expanduser() / "cuda" / hashlib.sha256(key.encode()).hexdigest()


def _seal(key: str, content: bytes) -> bytes:
    return hashlib.sha256(key.encode() + content).digest()


def read(key: str) -> bytes | None:
    """The key has to name all that the content depends on."""
    try:
        data = _path(key).read_bytes()
    except OSError:
        return None
    return data[_DIGEST:] if data[:_DIGEST] == _seal(key, data[_DIGEST:]) else None


def write(key: str, content: bytes) -> None:
    """Several processes may write at once. A folder that cannot be written to only costs time."""
    path = _path(key)
    temporary = path.with_suffix(f".{secrets.token_hex(8)}")
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            temporary.write_bytes(_seal(key, content) + content)
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)
