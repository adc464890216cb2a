"""Protobuf's text format, as Caffe's C++ parser takes it and as people save it."""

import re
from collections.abc import Collection
from typing import Any

from google.protobuf import text_format

from demitasse.caffe.errors import DefinitionError
from demitasse.caffe.files import mistakes, opening
from demitasse.caffe.files.opening import PathLike
from demitasse.caffe.files.outline import STRING, Entry, outline
from demitasse.caffe.proto import schema
from demitasse.io import recognition
from demitasse.io.text import read_text

_NOT_UTF8 = "[\udc80-\udcff]"
_PIECE = re.compile(
    rf"(?P<comment> \#.* ) | (?P<string> {STRING} ) | (?P<minus> -\s+ ) | (?P<stray> {_NOT_UTF8} ) | \ufeff", re.VERBOSE
)
_ESCAPE = re.compile(r"""\\(?:[abfnrtv\\'"0-7]|x[0-9a-fA-F]|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|(?P<unknown>.))""")


def parse_file(path: PathLike, message_class: Any, known_types: Collection[str] | None = None) -> tuple[Any, Entry]:
    """Return the message in a text file, and its outline. `known_types` is as for `parse`."""
    text = read_text(opening.existing(path, opening.DEFINITION))
    if not text.strip():
        raise opening.refusal(path, "empty", opening.DEFINITION)
    head = text[: recognition.HEAD_SIZE].encode(errors="surrogateescape")
    try:
        return parse(text, str(path), message_class, known_types)
    except DefinitionError:
        if re.match(rb"(?:[^\0]\0){8}|(?:\0[^\0]){8}", head):
            found: str | None = "in UTF-16 without a byte-order mark (save it as UTF-8)"
        elif (found := opening.kind_of(head)) in (None, recognition.TEXT, opening.DEFINITION):
            raise
        raise opening.refusal(path, found, opening.DEFINITION) from None


def parse(text: str, origin: str, message_class: Any, known_types: Collection[str] | None = None) -> tuple[Any, Entry]:
    """Return the message in a text, and its outline. `origin` names the text in errors.

    If the text has a mistake and also layers of other types than `known_types`, the error lists those: their blocks
    of fields are the likely cause.
    """
    text = re.sub(r"\r*\n|\r", "\n", text)
    root = outline(text)
    descriptor = message_class.DESCRIPTOR
    try:
        message = text_format.Parse(_PIECE.sub(lambda piece: _rewritten(piece, origin, root), text), message_class())
    except text_format.ParseError as error:
        complaint = re.sub(r"^\d+(:\d+)? : ('.*': )?", "", str(error))
        lines = text.split("\n")[: (error.GetLine() or 1) - 1]
        offset = sum(map(len, lines)) + len(lines) + (error.GetColumn() or 1) - 1
        raise (
            mistakes.wrong_kind(origin, root, descriptor)
            or (known_types is not None and mistakes.unknown_layers(origin, root, known_types))
            or mistakes.mistake_at(origin, text, offset, root, descriptor, complaint)
        ) from None
    if not message.IsInitialized():
        _check_required(message, [root], origin)
    return message, root


def _rewritten(piece: re.Match[str], origin: str, root: Entry) -> str:
    """Spell a piece of text as Python's parser needs it, with the same length, so that positions stay true."""
    written = piece[0]
    if piece.lastgroup == "minus":  # C++ takes `- 1`
        return written[1:] + "-"
    if piece.lastgroup not in ("string", "stray"):
        return " " * len(written)  # a comment, in any encoding, or the byte-order mark of a file that was appended
    unknown = [escape[0] for escape in _ESCAPE.finditer(written) if escape["unknown"] not in (None, "?")]
    if piece.lastgroup == "stray":
        problem = f"the byte 0x{ord(written) & 0xFF:02X} is not UTF-8; retype the line, or save the file as UTF-8"
    elif unknown:
        problem = f"the string {written} has the unknown escape {unknown[0]}; in a path, write / or \\\\"
    elif re.search(_NOT_UTF8, written):
        problem = f"the string {written} is not in UTF-8; save the file as UTF-8"
    else:
        return _ESCAPE.sub(lambda escape: escape["unknown"] or escape[0], written).ljust(len(written))
    line = piece.string.count("\n", 0, piece.start()) + 1
    raise mistakes.error_in(origin, line, root.path_to(piece.start()), problem)


def _check_required(message: Any, path: list[Entry], origin: str) -> None:
    """Raise for the innermost block that lacks a required field, as the C++ parser does and Python's does not."""
    for field, value in message.ListFields():
        if field.message_type is not None:
            for inner, entry in zip(
                value if schema.repeats(field) else [value], path[-1].all(field.name), strict=False
            ):
                if not inner.IsInitialized():
                    _check_required(inner, [*path, entry], origin)
    problem = f"{path[-1].name or 'the message'} needs {' and '.join(message.FindInitializationErrors())}"
    raise mistakes.error_in(origin, path[-1].line, path, problem)
