"""A kernel that visits each element of one shape. Its operands may lie at any strides.

The elements are taken as rows. A thread keeps to a few neighbouring columns, its lanes, and goes down the rows. Where
a row is a pixel's channels, it thus loads what belongs to a channel once, and adds up a channel in registers.
"""

import math
import textwrap
from collections.abc import Sequence

from demitasse.backends.builder import Builder
from demitasse.backends.cuda.tasks import THREADS, Draft, blocks_for, c_type, merged, offset
from demitasse.backends.placement import Placed
from demitasse.backends.steps import Launch
from demitasse.core import layout
from demitasse.core.spec import Shape, float64

_LANES = 4
_WIDEST_TILE = 16  # threads of a block that lie side by side in a row
_MOST_BLOCKS, _MOST_BLOCKS_WITH_SUMS = 2048, 512  # fixed, so that a sum's order is the same on every card

_LOOP = """const Index row = thread / {tile}, column = (block % {tiles} * {tile} + thread % {tile}) * {lanes};
{totals}
if (row < {height} && column < {width}) {{
{before}
  const Index first = (block / {tiles} * {height} + row) * {width} + column;
  const Index step = blocks / {tiles} * {height} * {width};
  for (Index i = first; i < {count}; i += step) {{
{loads}
    #pragma unroll
    for (int lane = 0; lane < {lanes}; ++lane) {{
{body}
    }}
{stores}
  }}
}}
{after}"""
_PARTIAL_SUM = """#pragma unroll
for (int lane = 0; lane < {lanes}; ++lane) {{
  const double total = across<{height}, {tile}>({name}[lane], Sum());
  if (row == 0 && column < {width}) {target}[block / {tiles} * {width} + column + lane] = total;
}}"""


def channels_last_order(shape: Shape) -> tuple[int, ...]:
    return (0, *range(2, len(shape)), 1) if len(shape) > 1 else tuple(range(len(shape)))


class Sweep(Draft):
    """Statements see the element's number as `i + lane`. All of an element's loads come before its stores."""

    def __init__(self, shape: Shape, order: Sequence[int], by_channel: bool = False, has_sums: bool = False) -> None:
        """`order` has the axes from slowest to fastest. `by_channel` needs the channels to be the fastest."""
        super().__init__()
        self._shape, self._order, self._by_channel = shape, order, by_channel
        size = math.prod(shape)
        self._width = width = shape[1] if by_channel else 1 if size % _LANES else _LANES
        self._lanes = 1 if width % _LANES else _LANES
        self._tiles = blocks_for(width // self._lanes, _WIDEST_TILE)
        self._tile = blocks_for(width // self._lanes, self._tiles)
        self._height = THREADS // self._tile
        most = _MOST_BLOCKS_WITH_SUMS if has_sums else _MOST_BLOCKS
        self._bands = min(blocks_for(size // width, self._height), max(1, most // self._tiles))  # blocks in a column
        self._count = self.number(size)
        self._parts: dict[str, list[str]] = {
            name: [] for name in ("totals", "before", "loads", "body", "stores", "after")
        }

    def _axes(self, placed: Placed) -> list[tuple[int, int]]:
        strides = (0,) * (len(self._shape) - len(placed.shape)) + placed.strides
        return merged([self._shape[axis] for axis in self._order], [strides[axis] for axis in self._order])

    def _is_packed(self, placed: Placed, axes: list[tuple[int, int]]) -> bool:
        """Whether a thread's lanes lie side by side, at an address that is a multiple of their size."""
        if self._lanes == 1:
            return True
        *outer, (size, stride) = axes
        return stride == 1 and not any(n % self._lanes for n in (size, placed.start, *(step for _, step in outer)))

    def once(self, kind: str, expression: str) -> str:
        """A value that is the same for all elements."""
        name = f"c{len(self._parts['before'])}"
        self._parts["before"].append(f"const {kind} {name} = {expression};")
        return name

    def read(self, placed: Placed) -> str:
        """Return an expression for its element. It is broadcast to the shape."""
        pointer, axes, kind = self.reads(placed), self._axes(placed), c_type(placed.dtype)
        if not any(placed.strides):
            return self.once(kind, f"*{pointer}")
        moving = [axis for axis, stride in enumerate(placed.strides, len(self._shape) - len(placed.shape)) if stride]
        part, index = ("before", "column") if self._by_channel and moving == [1] else ("loads", "i")
        if self._is_packed(placed, axes):
            loaded = f"load<{self._lanes}>({pointer} + ({offset(index, axes)}))"
        else:
            each = (f"{pointer}[{offset(f'({index} + {lane})', axes)}]" for lane in range(self._lanes))
            loaded = f"{{{{{', '.join(each)}}}}}"
        self._parts[part].append(f"const Pack<{kind}, {self._lanes}> at_{pointer} = {loaded};")
        return f"at_{pointer}.at[lane]"

    def state(self, statement: str) -> None:
        self._parts["body"].append(statement)

    def define(self, kind: str, expression: str) -> str:
        name = f"v{len(self._parts['body'])}"
        self.state(f"const {kind} {name} = {expression};")
        return name

    def write(self, placed: Placed, expression: str) -> None:
        pointer, axes, kind = self.writes(placed), self._axes(placed), c_type(placed.dtype)
        self._parts["loads"].append(f"Pack<{kind}, {self._lanes}> at_{pointer};")
        self.state(f"at_{pointer}.at[lane] = {kind}({expression});")
        if self._is_packed(placed, axes):
            self._parts["stores"].append(f"store({pointer} + ({offset('i', axes)}), at_{pointer});")
        else:
            for lane in range(self._lanes):
                self._parts["stores"].append(f"{pointer}[{offset(f'(i + {lane})', axes)}] = at_{pointer}.at[{lane}];")

    def add_up(self, expression: str) -> Placed:
        """Return a matrix whose columns add up to each channel's sum."""
        shape = self._bands, self._width
        partials = Placed.new(shape, float64, layout.dense(shape))
        name = f"sum{len(self._parts['totals'])}"
        self._parts["totals"].append(f"double {name}[{self._lanes}] = {{}};")
        self.state(f"{name}[lane] += {expression};")
        self._parts["after"].append(_PARTIAL_SUM.format(name=name, target=self.writes(partials), **self._sizes()))
        return partials

    def _sizes(self) -> dict[str, int]:
        names = "lanes", "width", "tiles", "tile", "height"
        return {name: getattr(self, f"_{name}") for name in names}

    def finish(self, builder: Builder, name: str) -> Launch:
        depths = {"before": 1, "loads": 2, "stores": 2, "body": 3}
        parts = {
            part: textwrap.indent("\n".join(lines), "  " * depths.get(part, 0)) for part, lines in self._parts.items()
        }
        text = _LOOP.format(count=self._count, **parts, **self._sizes())
        return self.launch(builder, name, text, self._bands * self._tiles, self._height * self._width)
