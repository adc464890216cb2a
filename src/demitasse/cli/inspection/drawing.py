"""A model's layers as a graph, in Graphviz's language or drawn by it."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from demitasse.cli.inspection.text import shape_text
from demitasse.cli.terminal import printable
from demitasse.core.errors import ArgumentError
from demitasse.core.spec import Spec
from demitasse.io.atomic import write_atomically
from demitasse.opening.measuring import Row


def draw(inputs: Mapping[str, Spec], rows: Sequence[Row], path: Path) -> None:
    suffix, content = path.suffix[1:].lower(), "\n".join(_lines(inputs, rows)).encode()
    if not suffix:
        raise ArgumentError(f"{path} needs a suffix that names a format, such as .svg, .png or .dot")
    if suffix not in ("dot", "gv"):
        from demitasse.caffe.draw import _rendered

        content = _rendered(content, suffix)
    write_atomically(path, content)


def _lines(inputs: Mapping[str, Spec], rows: Sequence[Row]) -> Iterator[str]:
    yield 'digraph model {\n  node [shape=box, style="rounded,filled", fontname="Helvetica", fontsize=11];'
    writers: dict[str, str] = {}
    for place, (name, spec) in enumerate(inputs.items()):
        writers[name] = f"input{place}"
        yield f'  input{place} [label={_label(name, shape_text(spec.shape))}, fillcolor="#d9ead3"];'
    for place, row in enumerate(rows):
        label = _label(row.name, row.kind, ", ".join(map(shape_text, row.shapes.values())))
        yield f'  layer{place} [label={label}, fillcolor="{"#cfe2f3" if row.parameters else "#f3f3f3"}"];'
        for source in dict.fromkeys(writers[name] for name in row.reads if name in writers):
            yield f"  {source} -> layer{place};"
        writers |= dict.fromkeys(row.shapes or [row.name], f"layer{place}")
    yield "}\n"


def _label(*lines: str) -> str:
    """Graphviz reads backslashes and entities even between quotes."""
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    return '"' + "\\n".join(printable(line).translate(escapes) for line in lines) + '"'
