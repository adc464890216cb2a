"""Everything in a prototxt that we do not know. A parser would stop at the first."""

import difflib
import importlib.util
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from demitasse.caffe.errors import suggestion
from demitasse.caffe.files.extensions import extended
from demitasse.caffe.files.outline import Entry, outline
from demitasse.caffe.registry import TYPES
from demitasse.io.text import read_text


def unsupported(path: Path) -> list[str]:
    """A line for each unknown layer type, field and choice. A text whose braces do not pair is left to the parser."""
    root = outline(read_text(path).replace("\r\n", "\n").replace("\r", "\n"))
    if root.end is not None or any(entry.is_block and entry.end is None for entry in root.entries):
        return []
    schema, layers = extended("NetParameter").DESCRIPTOR, root.all("layer", "layers")
    places: dict[tuple[str, str], list[str]] = defaultdict(list)
    for entry in root.entries if layers else ():
        is_layer = entry.name in ("layer", "layers")
        place = f"layer {_unquoted(entry.value_of('name'))}, " * is_layer
        kind = entry.value_of("type")
        if entry.name == "layer" and kind != _unquoted(kind) and _unquoted(kind) not in TYPES:
            problem = f"the layer type {_unquoted(kind)}", suggestion(_unquoted(kind), TYPES)
            places[problem].append(f"{place}line {entry.line}")
        for module in (_unquoted(block.value_of("module")) for block in entry.all("python_param")):
            if entry.all("bottom") and not entry.all("loss_weight") and _is_missing(module):
                places[f"the Python module {module}", "; put its folder on PYTHONPATH"].append(
                    f"{place}line {entry.line}"
                )
        for what, hint, line in _unknown(entry, schema, ""):
            places[what, hint].append(f"{place}line {line}")
    return [
        f"{what} ({first}{f', and {len(rest)} more' * bool(rest)}){hint}"
        for (what, hint), (first, *rest) in places.items()
    ]


def _unknown(entry: Entry, schema: Any, path: str) -> Iterator[tuple[str, str, int]]:
    field, name = schema.fields_by_name.get(entry.name), path + entry.name
    if field is None:
        if entry.name:
            # Any two blocks' names are alike in their ending.
            stems = {other.removesuffix("_param"): other for other in schema.fields_by_name}
            near = difflib.get_close_matches(entry.name.removesuffix("_param"), stems, n=1, cutoff=0.8)
            yield f"the field {name}", f"; did you mean {stems[near[0]]!r}?" if near else "", entry.line
    elif field.message_type is not None:
        for inner in entry.entries:
            yield from _unknown(inner, field.message_type, "" if entry.name in ("layer", "layers") else f"{name}.")
    elif (
        field.enum_type is not None and entry.value.isidentifier() and entry.value not in field.enum_type.values_by_name
    ):
        what = f"the layer type {entry.value}" if name == "type" else f"{name}: {entry.value}"
        yield what, suggestion(entry.value, field.enum_type.values_by_name), entry.line


def _is_missing(module: str) -> bool:
    package = module.partition(".")[0]
    return package.isidentifier() and package not in sys.modules and importlib.util.find_spec(package) is None


def _unquoted(text: str) -> str:
    return text.strip("\"'")
