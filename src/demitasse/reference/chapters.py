"""All entries, sorted into chapters. A name joins the chapter of the nearest module above it that has one."""

import functools
from dataclasses import dataclass

from typer import Typer

from demitasse.reference.caffe_names import layer_entries, solver_entries
from demitasse.reference.commands import command_entries
from demitasse.reference.entry import Entry
from demitasse.reference.notes import annotated
from demitasse.reference.python_names import python_entries

# In reading order: a module or a kind of entry, its page, and the page's title.
_CHAPTERS = {
    "command": ("commands", "Commands"),
    "demitasse": ("demitasse", "demitasse"),
    "demitasse.ops": ("ops", "demitasse.ops"),
    "demitasse.nn": ("nn", "demitasse.nn"),
    "demitasse.optim": ("optim", "demitasse.optim"),
    "demitasse.data": ("data", "demitasse.data"),
    "demitasse.train": ("train", "demitasse.train"),
    "demitasse.models": ("models", "demitasse.models"),
    "caffe": ("caffe", "caffe"),
    "Caffe layer": ("caffe-layers", "Caffe's layers"),
    "solver field": ("caffe-solver", "Caffe's solver fields"),
    "caffe.proto": ("caffe-messages", "Caffe's messages"),
    "paddle": ("paddle", "paddle and its readers"),
    "paddle.dataset": ("paddle-dataset", "paddle.dataset"),
    "paddle.v2": ("v2", "paddle.v2"),
    "paddle.v2.layer": ("v2-layer", "paddle.v2.layer"),
    "paddle.fluid": ("fluid", "paddle.fluid"),
    "paddle.fluid.layers": ("fluid-layers", "paddle.fluid.layers"),
    "paddle.fluid.dygraph": ("fluid-dygraph", "paddle.fluid.dygraph"),
}


@dataclass(frozen=True)
class Chapter:
    page: str
    title: str
    entries: tuple[Entry, ...]


def entries(app: Typer) -> list[Entry]:
    return [entry for chapter in chapters(app) for entry in chapter.entries]


def _chapter_of(name: str) -> str:
    return max((key for key in _CHAPTERS if f"{name}.".startswith(f"{key}.")), key=len)


def _place(entry: Entry) -> tuple[str, bool, str]:
    """Each module comes before its names, and those before its modules."""
    module = entry.name if entry.kind == "module" else entry.name.rpartition(".")[0]
    return module, entry.kind != "module", entry.short_name.lower()


@functools.cache
def chapters(app: Typer) -> tuple[Chapter, ...]:
    """Every public name, Caffe layer type, solver field and command of the app, each in one chapter."""
    found: dict[str, list[Entry]] = {key: [] for key in _CHAPTERS}
    for entry in sorted(python_entries(_chapter_of), key=_place):
        found[_chapter_of(entry.name)].append(entry)
    for entry in (*command_entries(app), *layer_entries(), *solver_entries()):
        found[entry.kind].append(entry)
    return tuple(Chapter(*_CHAPTERS[key], tuple(map(annotated, each))) for key, each in found.items())
