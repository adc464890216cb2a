"""The table that `Module.summary` prints."""

from dataclasses import dataclass

from demitasse.core.spec import Shape, is_known
from demitasse.core.variable import Variable


@dataclass
class Row:
    name: str
    kind: str
    shape: Shape | None
    variables: list[Variable]


def _count(variables: list[Variable], trainable: bool) -> int:
    return sum(v.size for v in variables if v.trainable == trainable and v.dtype.kind == "f" and is_known(v.shape))


def format_summary(rows: list[Row], variables: list[Variable]) -> str:
    table = [("Layer", "Kind", "Output", "Parameters")]
    for row in rows:
        count = _count(row.variables, trainable=True)
        table.append((row.name, row.kind, "" if row.shape is None else str(row.shape), f"{count:,}" if count else ""))
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = ["  ".join([*map(str.ljust, cells[:3], widths), cells[3].rjust(widths[3])]).rstrip() for cells in table]
    total = f"{_count(variables, trainable=True):,} trainable parameters"
    if fixed := _count(variables, trainable=False):
        total += f", and {fixed:,} frozen or statistics"
    return "\n".join([*lines, total])
