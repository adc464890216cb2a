"""What a launch does: tasks for a generated kernel, or a call into a library.

A task's sizes and addresses are arguments, so that one kernel serves many, and many can share a launch.
"""

import math
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from demitasse.backends.builder import Builder
from demitasse.backends.placement import Placed
from demitasse.backends.steps import Launch
from demitasse.core.spec import DType

PRELUDE = Path(__file__).with_name("prelude.cuh").read_text(encoding="utf-8")
# Without contraction, a value has the same bits in every kernel that computes it. They wait for memory anyway.
OPTIONS = "--std=c++17", "--fmad=false"
THREADS = 256  # of every block, as in the prelude
BFLOAT16: DType = np.dtype("uint16")  # NumPy has no such type, so these bits stand for it
_ARGUMENT_BYTES = 4096  # the most that every driver lets a kernel have
_MOST_TASKS = 64

# Gets the addresses of what its launch reads and then writes, the stream to work on, and that stream's lane.
Call = Callable[[list[int], int, int], None]


class Source(NamedTuple):
    name: str
    text: str


@dataclass(frozen=True)
class Body:
    """A kernel, less its frame. It sees its task's pointers p0... and numbers n0..., and its `block` of `blocks`."""

    text: str
    pointers: tuple[str, ...]  # their types
    numbers: int
    index: str  # a type that holds all its offsets

    @property
    def words(self) -> int:
        """Of 8 bytes, in a task: its first block, its count of blocks, the pointers and the numbers."""
        return 2 + len(self.pointers) + self.numbers

    @property
    def most_tasks(self) -> int:
        return min(_MOST_TASKS, (_ARGUMENT_BYTES // 8 - 2) // self.words)

    def room_for(self, tasks: int) -> int:
        return 1 if tasks == 1 else self.most_tasks

    def names(self, pointers: int = 0, numbers: int = 0) -> list[str]:
        """Define p0... and n0..., which lie in the task after that many others."""
        lines = [f"{kind}* const p{n} = task.p{pointers + n};" for n, kind in enumerate(self.pointers)]
        return lines + [f"const Index n{n} = Index(task.n{numbers + n});" for n in range(self.numbers)]

    def source(self, name: str, tasks: int) -> Source:
        room = self.room_for(tasks)
        fields = [f"{kind}* p{n};" for n, kind in enumerate(self.pointers)]
        fields += [f"int64 n{n};" for n in range(self.numbers)]
        lines = [
            "if (tasks.stop && *tasks.stop) return;",
            "int at = 0;",
            *(_SEARCH if room > 1 else ()),
            "const Task& task = tasks.each[at];",
            "const Index block = Index(blockIdx.x - task.first), blocks = Index(task.blocks), thread = threadIdx.x;",
            *self.names(),
            self.text,
        ]
        body = textwrap.indent("\n".join(lines), "  ")
        return Source(name, _FRAME.format(index=self.index, fields=" ".join(fields), room=room, name=name, body=body))


_FRAME = """typedef {index} Index;
struct Task {{ int64 first, blocks; {fields} }};
struct Tasks {{ const int* stop; int64 count; Task each[{room}]; }};
extern "C" __global__ void __launch_bounds__(kThreads) {name}(const __grid_constant__ Tasks tasks) {{
{body}
}}
"""
_SEARCH = (
    f"for (int step = {_MOST_TASKS // 2}; step; step /= 2)",
    "  if (at + step < tasks.count && tasks.each[at + step].first <= blockIdx.x) at += step;",
)


@dataclass
class Task:
    body: Body
    blocks: int
    places: list[Placed]
    numbers: list[int]


def in_turn(first: Task, second: Task) -> Task:
    """Join two tasks of one block each, in which no thread returns early. The second may read what the first wrote."""
    a, b = first.body, second.body
    scopes = "{", a.text, "}", "__syncthreads();", "{", *b.names(len(a.pointers), a.numbers), b.text, "}"
    index = a.index if a.index == b.index else "int64"
    body = Body("\n".join(scopes), a.pointers + b.pointers, a.numbers + b.numbers, index)
    return Task(body, 1, first.places + second.places, first.numbers + second.numbers)


def c_type(dtype: DType) -> str:
    return "bfloat16" if dtype == BFLOAT16 else dtype.name


def literal(number: Any, dtype: DType) -> str:
    with np.errstate(over="ignore"):
        number = np.asarray(number).astype(dtype).item()
    if dtype.kind != "f":
        return f"{c_type(dtype)}({int(number) % 2**64}ull)"
    if math.isfinite(number):
        return f"({number!r}{'f' * (dtype.itemsize == 4)})"
    return f"{dtype.name}({'not_a_number()' if math.isnan(number) else '-' * (number < 0) + 'infinity()'})"


def merged(sizes: Sequence[int], strides: Sequence[int]) -> list[tuple[int, int]]:
    """The fewest axes, each a size and a stride, that visit the same elements in the same order."""
    axes: list[tuple[int, int]] = []
    for size, stride in zip(sizes, strides, strict=True):
        if size > 1 and axes and axes[-1][1] == size * stride:
            axes[-1] = axes[-1][0] * size, stride
        elif size > 1:
            axes.append((size, stride))
    return axes


def offset(index: str, axes: Sequence[tuple[int, int]]) -> str:
    """Where element number `index` lies. The first axis's size is left out, so that any batch has the same kernel."""
    terms, inner = [], 1
    for place, (size, stride) in reversed(list(enumerate(axes))):
        if stride:
            position = index + f" / {inner}" * (inner > 1) + f" % {size}" * (place > 0)
            terms.append(position + f" * {stride}" * (stride != 1))
        inner *= size
    return " + ".join(reversed(terms)) or "0"


def blocks_for(count: int, each: int = THREADS) -> int:
    return -(-count // each)


class Draft:
    """A task in the making."""

    def __init__(self) -> None:
        self._places: list[Placed] = []
        self._types: list[str] = []
        self._numbers: list[int] = []
        self._reads: list[Placed] = []
        self._writes: list[Placed] = []

    def reads(self, placed: Placed) -> str:
        """Return the name of a pointer to it."""
        self._reads.append(placed)
        return self._pointer(placed, f"const {c_type(placed.dtype)}")

    def writes(self, placed: Placed) -> str:
        self._writes.append(placed)
        return self._pointer(placed, c_type(placed.dtype))

    def later(self, kind: str) -> str:
        """A pointer whose place is added to the task afterwards."""
        self._types.append(kind)
        return f"p{len(self._types) - 1}"

    def _pointer(self, placed: Placed, kind: str) -> str:
        self._places.append(placed)
        return self.later(kind)

    def number(self, number: int) -> str:
        self._numbers.append(number)
        return f"n{len(self._numbers) - 1}"

    def launch(self, builder: Builder, name: str, text: str, blocks: int, reach: int = 0) -> Launch:
        """`reach` is the greatest offset that a thread may compute, if that is far beyond its tensors."""
        extents = [max(math.prod(x.shape), x.buffer.size // x.dtype.itemsize) for x in self._places]
        index = "int32" if max(reach, *extents, *self._numbers) < 2**30 else "int64"
        body = Body(text, tuple(self._types), len(self._numbers), index)
        task = Task(body, blocks, self._places, self._numbers)
        return builder.launch(name, reads=self._reads, writes=self._writes, tasks=[task])


def launch_call(builder: Builder, name: str, call: Call, reads: list[Placed], writes: list[Placed]) -> Launch:
    """Make any library's work one launch of a plan. The call has to put it on the stream, and wait for nothing."""
    return builder.launch(name, reads=reads, writes=writes, call=call)
