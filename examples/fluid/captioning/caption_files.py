"""Real captions, from COCO's JSON or Flickr8k's text, and how they are cut into words."""

import csv
import json
import re
import unicodedata

from demitasse import DataError
from demitasse.io.text import read_text

UNSPACED = r"\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"  # Chinese characters, and kana
WORD = re.compile(rf"[{UNSPACED}]|[^{UNSPACED}\s\x00-\x1f\ufeff\ufffe\uffff]+")
FLICKR_LINE = re.compile(r"([^\t]+?)(?:(?:#[a-z]+)?#\d+(?:\s+|$)|\t)(.*)")  # Flickr8k-CN has dog.jpg#zhc#0


def words_of(caption):
    """In lower case and without the punctuation around them. Each Chinese character counts as a word."""
    text = unicodedata.normalize("NFC", caption).lower()
    punctuation = "".join(mark for mark in text if unicodedata.category(mark).startswith("P"))
    return [word for piece in WORD.findall(text) if (word := piece.strip(punctuation))]


def sentence_of(words):
    return re.sub(rf" (?=[{UNSPACED}])|(?<=[{UNSPACED}]) ", "", " ".join(words))


def read_captions(path):
    """Return {picture's name: [words, words, ...]}."""
    text, captions = read_text(path), {}
    entries = coco_entries if text.lstrip().startswith(("{", "[")) else flickr_entries
    for where, name, caption in entries(text, path):
        if re.search(r"[\ud800-\udfff]", name + caption):
            raise DataError(f"{where} is not in UTF-8; save the file in that encoding")
        if not (words := words_of(caption)):
            raise DataError(f"{where}: the caption of {name} has no words")
        captions.setdefault(name.strip().replace("\\", "/"), []).append(words)
    if not captions:
        raise DataError(f"{path} has no captions")
    return captions


def coco_entries(text, path):
    try:
        content = json.loads(text)
    except ValueError as error:
        raise DataError(f"{path} is not valid JSON: {error}") from None

    def field(record, key, kind, where):
        if not isinstance(record, dict) or not isinstance(record.get(key), kind):
            raise DataError(f'{where} has no "{key}" of the kind that COCO\'s caption files have')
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
    lines = enumerate(map(str.strip, re.split(r"\r\n?|\n", text)), 1)
    is_table = re.match(r'\s*"?image"?,"?caption"?\s', text, re.IGNORECASE)  # many copies of Flickr8k are CSV
    for number, line in [(number, line) for number, line in lines if line][1 if is_table else 0 :]:
        where = f"{path}, line {number}"
        if is_table:
            name, *parts = next(csv.reader([line]))
            yield where, name, ",".join(parts)
        elif match := FLICKR_LINE.fullmatch(line):
            yield where, *match.groups()
        else:
            raise DataError(f"{where}: got {line[:80]!r}, but needs a name such as dog.jpg#0, a tab and a caption")
