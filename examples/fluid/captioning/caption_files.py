"""Real captions, from COCO's JSON or Flickr8k's text, and how they are cut into words."""

import csv
import io
import json
import re
import unicodedata
from pathlib import Path

import webencodings

from demitasse import DataError

UNSPACED = r"\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"  # Chinese characters, and kana
WORD = re.compile(rf"[{UNSPACED}]|[^{UNSPACED}\s\x00-\x1f\ufeff\ufffe\uffff]+")
FLICKR_LINE = re.compile(r'([^\t"]+?)(?:#[a-z]+)?#\d+(?:\s+([^\t]*))?')  # Flickr8k-CN has dog.jpg#zhc#0
KINDS = {list: "a list", str: "a text", int | str: "a whole number or a text"}


def words_of(caption):
    """In lower case and without the punctuation around them. Each Chinese character counts as a word."""
    text = unicodedata.normalize("NFC", caption).lower().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    punctuation = "".join(mark for mark in text if unicodedata.category(mark).startswith("P"))
    return [word for piece in WORD.findall(text) if (word := piece.strip(punctuation))]


def sentence_of(words):
    return re.sub(rf" (?=[{UNSPACED}])|(?<=[{UNSPACED}]) ", "", " ".join(words))


def read_captions(path):
    """Return {picture's name: [words, words, ...]}."""
    try:  # UTF-8, or the encoding that a byte-order mark names
        text, _ = webencodings.decode(Path(path).read_bytes(), "utf-8", "surrogateescape")
    except UnicodeError as error:
        raise DataError(f"cannot read {path} as text: {error}") from None
    captions = {}
    for where, name, caption in format_of(text)(text, path):
        if re.search(r"[\ud800-\udfff]", name + caption):
            raise DataError(f"{where} is not in UTF-8; save the file in that encoding")
        if not (words := words_of(caption)):
            raise DataError(f"{where}: the caption of {name} has no words")
        captions.setdefault(name.strip().replace("\\", "/"), []).append(words)
    if not captions:
        raise DataError(f"{path} has no captions")
    return captions


def format_of(text):
    """The function that yields (where, picture's name, caption) for such a text."""
    first_line = re.match(r"\s*([^\r\n]*)", text)[1]
    if first_line.startswith(("{", "[")):
        return coco_entries
    titles = {title.strip(' "').lower() for title in re.split(r"[,;\t]", first_line)}
    return table_entries if titles >= {"image", "caption"} else flickr_entries


def coco_entries(text, path):
    try:
        content = json.loads(text)
    except ValueError as error:
        raise DataError(f"{path} is not valid JSON: {error}") from None

    def field(record, key, kind, where):
        if not isinstance(record, dict) or not isinstance(record.get(key), kind):
            raise DataError(f'{where} needs "{key}" as {KINDS[kind]}, as in a COCO caption file')
        return record[key]

    names = {}
    for number, image in enumerate(field(content, "images", list, path), 1):
        where = f"{path}, image {number}"
        if (key := str(field(image, "id", int | str, where))) in names:
            raise DataError(f"{where}: {names[key]} has the id {key} too")
        names[key] = field(image, "file_name", str, where)
    for number, annotation in enumerate(field(content, "annotations", list, path), 1):
        where = f"{path}, annotation {number}"
        if (key := str(field(annotation, "image_id", int | str, where))) not in names:
            raise DataError(f"{where}: no image has the id {key}")
        yield where, names[key], field(annotation, "caption", str, where)


def flickr_entries(text, path):
    for number, line in enumerate(map(str.strip, io.StringIO(text, newline=None)), 1):
        where = f"{path}, line {number}"
        if match := FLICKR_LINE.fullmatch(line):
            yield where, *match.groups("")
        elif line:
            needed = "a name such as dog.jpg#0, one tab and a caption; or a first line `image,caption`"
            raise DataError(f"{where}: got {line[:80]!r}, but needs {needed}")


def table_entries(text, path):
    """Many copies of Flickr8k are CSV."""
    delimiter = re.search(r"[,;\t]", text.lstrip())[0]
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        rows = [(f"{path}, line {reader.line_num}", row) for row in reader if "".join(row).strip()]
    except csv.Error as error:
        raise DataError(f"{path}, line {reader.line_num}: {error}; are its quotes in pairs?") from None
    columns = [title.strip().lower() for title in rows[0][1]]
    if not {"image", "caption"} <= set(columns):
        raise DataError(f"{path} has the columns {columns}, but needs image and caption; use one kind of separator")
    for where, row in rows[1:]:
        if len(row) != len(columns):
            raise DataError(f"{where}: got {len(row)} fields, but needs {len(columns)}; is a caption not in quotes?")
        yield where, row[columns.index("image")], row[columns.index("caption")]
