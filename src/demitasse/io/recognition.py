"""Saying what a file is, once it has proved not to be what was needed."""

import codecs
import re

HEAD_SIZE = 1024
TEXT = "text"
HDF5 = "an HDF5 file"
SAFETENSORS = "a safetensors file"

_SIGNATURES = {
    rb"\Z": "empty",
    rb"\x00+\Z": "filled with zeros, as after a download that did not finish",
    rb"version https://git-lfs": "a Git LFS pointer (`git lfs pull` fetches the file that it stands for)",
    rb"(\.\./)*\.git/annex/objects/|/annex/objects/": "a git-annex pointer (`git annex get` fetches its file)",
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype html|html|head|body|!--)": "an HTML page (a download may have saved the page "
    "about the file in its place)",
    rb"\{\\rtf": "rich text (save it as plain text)",
    rb"\x89HDF\r\n\x1a\n": HDF5,
    rb"PK\x03\x04": "a zip archive",
    rb"\x1f\x8b\x08": "compressed with gzip (unpack it first)",
    rb"BZh[1-9]": "compressed with bzip2 (unpack it first)",
    rb"\xfd7zXZ\x00": "compressed with xz (unpack it first)",
    rb"(?s).{257}ustar": "a tar archive (unpack it first)",
    rb"\x93NUMPY": "a NumPy array",
    rb"\x80[\x02-\x05]": "a Python pickle",
    rb'(?s).{4}\x00{4}\{"': SAFETENSORS,
    rb"\x89PNG|\xff\xd8\xff": "a picture",
}
_CONTROL_CHARACTER = rb"[\x00-\x08\x0e-\x19\x1c-\x1f]"


def recognize(content: bytes) -> str | None:
    """Return words that complete "the file is ...", going by its first HEAD_SIZE bytes; None for unknown binary data.

    This is a guess, good for an error message and not for refusing a file.
    """
    head = content[:HEAD_SIZE]
    for signature, description in _SIGNATURES.items():
        if re.match(signature, head):
            return description
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or not re.search(_CONTROL_CHARACTER, head):
        return TEXT
    return None
