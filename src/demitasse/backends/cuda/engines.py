"""Finds cuDNN's best engine for a convolution, through its Frontend. All tensors have their channels last."""

import functools
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import cupy
from cupy.cuda import runtime

from demitasse.backends.cuda import cache
from demitasse.backends.cuda.card import DEFAULT_STREAM, Card
from demitasse.backends.cuda.recording import Streams, streams_of
from demitasse.core.errors import LimitError
from demitasse.core.spec import Shape
from demitasse.core.warning import warn

# The Frontend's function and its names for the operands, in our ops' order.
_OPERANDS = {"conv_fprop": ("image", "weight"), "conv_dgrad": ("loss", "filter"), "conv_wgrad": ("loss", "image")}
_IDS = 1, 2, 3  # of the two operands and the result
_MOST_WORKSPACE = 1 << 30  # bytes
_CANDIDATES = 16  # that are timed, of those that cuDNN's heuristics rank first
_FEWEST_TIMED = 1 << 20  # multiplications, below which any engine takes about as long as its launch
_REPEATS = 5  # in one recording, so that the cost of launching does not count


class Problem(NamedTuple):
    """It has two or three spatial axes. cuDNN tells the groups from the channels."""

    function: Literal["conv_fprop", "conv_dgrad", "conv_wgrad"]
    shapes: tuple[Shape, ...]  # of the two operands and the result
    padding: Shape
    stride: Shape
    dilation: Shape
    precision: str
    deterministic: bool

    @property
    def multiplications(self) -> int:
        """Each of the output's pixels meets each weight."""
        weight, output = {"conv_fprop": (1, 2), "conv_dgrad": (1, 0), "conv_wgrad": (2, 0)}[self.function]
        return math.prod(self.shapes[weight]) * math.prod(self.shapes[output]) // self.shapes[output][1]


@dataclass(frozen=True, eq=False)
class Engine:
    """A `tasks.Call` on the two operands, the result and the work space."""

    card: Card
    graph: Any
    index: int

    @property
    def name(self) -> str:
        return str(self.graph.get_plan_name_at_index(self.index))

    @property
    def workspace_bytes(self) -> int:
        return int(self.graph.get_workspace_size_plan_at_index(self.index))

    def __call__(self, addresses: list[int], stream: int, lane: int) -> None:
        handle = self.card.libraries.cudnn_handles[lane]
        self.card.libraries.cudnn.set_stream(handle, stream)
        self.graph.execute_plan_at_index(dict(zip(_IDS, addresses[:3], strict=True)), addresses[3], self.index, handle)


def _strides(shape: Shape) -> list[int]:
    """Unlike ours, these are not 0 on axes of size 1."""
    pixels = [shape[1] * math.prod(shape[axis:]) for axis in range(2, len(shape) + 1)]
    return [pixels[0], 1, *pixels[1:]]


def described(cudnn: Any, problem: Problem, handle: int | None) -> Any:
    """Return the Frontend's graph of that one operation."""
    real = cudnn.data_type.FLOAT
    stored = cudnn.data_type.BFLOAT16 if problem.precision == "bf16" else real
    graph = cudnn.pygraph(io_data_type=stored, intermediate_data_type=real, compute_data_type=real, handle=handle)
    operands = {
        name: graph.tensor(dim=list(shape), stride=_strides(shape), data_type=stored, name=name, uid=uid)
        for name, shape, uid in zip(_OPERANDS[problem.function], problem.shapes, _IDS, strict=False)
    }
    window = {"padding": list(problem.padding), "stride": list(problem.stride), "dilation": list(problem.dilation)}
    result, shape = getattr(graph, problem.function)(**operands, **window), problem.shapes[2]
    result.set_output(True).set_dim(list(shape)).set_stride(_strides(shape)).set_data_type(stored).set_uid(_IDS[2])
    graph.validate()
    return graph


def _ranked(card: Card, problem: Problem) -> Any:
    """The graph, with its engines listed and those barred that the settings rule out."""
    cudnn = card.libraries.cudnn
    cudnn.set_stream(card.libraries.cudnn_handles[0], DEFAULT_STREAM)
    graph = described(cudnn, problem, card.libraries.cudnn_handles[0])
    graph.build_operation_graph()
    graph.create_execution_plans([cudnn.heur_mode.A, cudnn.heur_mode.FALLBACK])
    barred = [cudnn.numerical_note.DOWN_CONVERT_INPUTS]
    barred += [cudnn.numerical_note.TENSOR_CORE] * (problem.precision == "fp32")  # they round float32 to TF32
    barred += [cudnn.numerical_note.NONDETERMINISTIC] * problem.deterministic
    graph.deselect_numeric_notes(barred)
    graph.check_support()
    return graph


def _built(card: Card, graph: Any, name: str | None = None) -> Iterator[Engine]:
    """The engines that can be built, best first; with `name`, only that one."""
    for engine in (Engine(card, graph, index) for index in range(graph.get_execution_plan_count())):
        if name is None or name == engine.name:
            try:
                graph.build_plan_at_index(engine.index)
            except (card.libraries.cudnn.cudnnGraphNotSupportedError, RuntimeError):
                continue
            if engine.workspace_bytes <= _MOST_WORKSPACE:
                yield engine


def _milliseconds(engine: Engine, tensors: list[int]) -> float:
    """Infinite for an engine that cannot run or be recorded."""

    def repeat(streams: Streams) -> None:
        for _ in range(_REPEATS):
            engine(addresses, streams.address(0), 0)

    try:
        workspace = engine.card.allocate(engine.workspace_bytes)
        addresses = [*tensors, workspace.ptr]
        engine(addresses, DEFAULT_STREAM, 0)  # it loads its kernel
        recording = streams_of(engine.card).record(repeat)
    except (LimitError, RuntimeError):
        return math.inf
    marks = [cupy.cuda.Event() for _ in range(3)]
    for mark in marks:  # the first launch is not timed
        recording.launch(cupy.cuda.Stream.null)
        mark.record(cupy.cuda.Stream.null)
    marks[-1].synchronize()
    return min(float(cupy.cuda.get_elapsed_time(*pair)) for pair in itertools.pairwise(marks))


def _times(card: Card, graph: Any, problem: Problem) -> dict[Engine, float]:
    sizes = [math.prod(shape) * (2 if problem.precision == "bf16" else 4) for shape in problem.shapes]
    tensors = list(map(card.allocate, sizes))
    for memory, size in zip(tensors, sizes, strict=True):
        runtime.memsetAsync(memory.ptr, 0x3C, size, DEFAULT_STREAM)  # about 0.01 in either type; zeros can run faster
    candidates = itertools.islice(_built(card, graph), _CANDIDATES)
    return {engine: _milliseconds(engine, [memory.ptr for memory in tensors]) for engine in candidates}


def _fastest(card: Card, graph: Any, problem: Problem) -> Engine | None:
    cudnn = card.libraries.cudnn
    key = f"{card.name} {card.architecture} {cudnn.backend_version()} {cudnn.__version__} {problem}"
    if (name := cache.read(key)) and (engine := next(_built(card, graph, name.decode()), None)):
        return engine
    times = _times(card, graph, problem)
    cupy.get_default_memory_pool().free_all_blocks()  # or small tensors would settle in these blocks, and keep them
    best = min((engine for engine in times if times[engine] < math.inf), key=times.__getitem__, default=None)
    if best:
        cache.write(key, best.name.encode())
    return best


@functools.lru_cache(maxsize=1024)
def engine_for(card: Card, problem: Problem, tuned: bool) -> Engine | None:
    """Times differ from run to run, so a deterministic problem takes the heuristics' first choice."""
    with card.launching():
        try:
            graph = _ranked(card, problem)
        except card.libraries.cudnn.cudnnGraphNotSupportedError as error:
            engine, cause = None, str(error).strip()
        else:
            cause = "none could be built and run"
            is_timed = tuned and not problem.deterministic and problem.multiplications >= _FEWEST_TIMED
            engine = _fastest(card, graph, problem) if is_timed else next(_built(card, graph), None)
    if engine is None:
        message = f"cuDNN has no engine for {problem}, so its much slower reference runs: {cause}"
        warn(message)
    return engine
