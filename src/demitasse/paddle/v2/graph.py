"""The one graph of the process, in which layers, parameters and evaluators register as they are made."""

import itertools
import random
from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from demitasse.core.errors import ArgumentError, ShapeError
from demitasse.paddle.unsupported import NotSupportedError
from demitasse.paddle.v2.parameter_spec import ParameterSpec

Holds = Literal["dense", "ids", "sparse"]
_numbers = itertools.count()


@dataclass(eq=False, repr=False)
class Node:
    """A layer, or a part of one such as a projection. It is plain data, so that a topology can be saved."""

    kind: str  # its key in `evaluation.COMPUTATIONS`
    name: str
    size: int
    inputs: tuple["Node", ...] = ()
    options: dict[str, Any] = field(default_factory=dict)
    parameters: dict[str, ParameterSpec] = field(default_factory=dict)
    level: int = 0  # its rows are samples, steps of sequences, or steps of sequences of sequences
    holds: Holds = "dense"
    num_filters: int | None = None  # channels, where a following layer inherits them
    height: int | None = None
    width: int | None = None
    activation: str = "linear"
    drop_rate: float = 0.0
    error_clipping: float = 0.0
    arguments: tuple["Node", ...] = ()  # of a loop: what stands for each input within a step ...
    results: tuple["Node", ...] = ()  # ... and what a step gives
    number: int = field(default_factory=lambda: next(_numbers))  # later layers have higher ones

    def __repr__(self) -> str:
        return f"<{self.kind} layer {self.name!r} of size {self.size}>"

    def _refuse_arithmetic(self, other: Any = None, /) -> "Node":
        raise NotSupportedError(
            "arithmetic on layers is not supported; the nearest that are: layer.addto, slope_intercept and scaling"
        )

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __neg__ = _refuse_arithmetic


@dataclass(frozen=True)
class Evaluator:
    name: str
    inputs: tuple[Node, ...]
    start: Callable[[], Any]  # gives a fresh tally
    group: tuple[Node, ...] = ()  # the outputs of the recurrent group in which it was made: it applies with them


@dataclass
class Scope:
    """The whole net, or a step function that is being called."""

    name: str = ""
    layers: dict[str, Node] = field(default_factory=dict)
    evaluators: list[Evaluator] = field(default_factory=list)
    memories: list[Any] = field(default_factory=list)
    groups: set[str] = field(default_factory=set)


_scopes = [Scope()]
_counts: Counter[str] = Counter()
_parameters: dict[str, ParameterSpec] = {}
_seeds = random.Random(1)


def reset_graph() -> None:
    """Forget all layers, parameter names and evaluators, so that a net can be built again, as in a notebook."""
    _scopes[:] = [Scope()]
    _counts.clear()
    _parameters.clear()


def seed(value: int) -> None:
    """0 takes the system's randomness."""
    _seeds.seed(value or None)


def next_seed() -> int:
    return _seeds.getrandbits(63)


def named(name: str | None, prefix: str) -> str:
    """The given name, or else the prefix's next automatic one."""
    if name is None:
        _counts[prefix] += 1
        return f"__{prefix}_{_counts[prefix] - 1}__"
    if not isinstance(name, str) or not name:
        raise ArgumentError(f"{prefix} got name={name!r}, but needs a text; pass optional arguments by keyword")
    return name


def scope() -> Scope:
    return _scopes[-1]


def full_name(name: str) -> str:
    """NAME@GROUP within a step function, and NAME@INNER@OUTER within nested ones."""
    return f"{name}@{scope().name}" if scope().name else name


@contextmanager
def step_scope(name: str) -> Iterator[Scope]:
    _scopes.append(Scope(full_name(name)))
    try:
        yield _scopes[-1]
    finally:
        _scopes.pop()


def add_layer(node: Node) -> Node:
    _require_new(node.name, scope().layers, "layer")
    scope().layers[node.name] = node
    return node


def add_group(name: str) -> None:
    """Two groups of one name would share their parameters unasked."""
    _require_new(name, scope().groups, "recurrent_group")
    scope().groups.add(name)


def _require_new(name: str, taken: Container[str], what: str) -> None:
    if name in taken:
        raise ArgumentError(
            f"there is a {what} named {name!r} already. To build a net again, call paddle.reset_graph() first"
        )


def add_parameter(spec: ParameterSpec) -> ParameterSpec:
    """Uses of one name share a parameter, with the settings of the first."""
    first = _parameters.setdefault(spec.name, spec)
    if first.size != spec.size:
        raise ShapeError(f"needs the parameter {spec.name!r} of shape {spec.shape}, but it already has {first.shape}")
    return replace(first, tensor_shape=spec.tensor_shape or spec.shape)


def add_evaluator(evaluator: Evaluator) -> None:
    scope().evaluators.append(evaluator)


def evaluators() -> list[Evaluator]:
    return list(_scopes[0].evaluators)


def in_order(outputs: Iterable[Node], within: Callable[[Node], bool] = lambda node: True) -> list[Node]:
    """The outputs and all that they depend on, each after its inputs. Inputs are followed only `within`."""
    done: dict[Node, None] = {}
    waiting = [(node, False) for node in reversed(list(outputs))]
    while waiting:  # not recursive, since nets can be thousands of layers deep
        node, ready = waiting.pop()
        if ready or not within(node):
            done[node] = None
        elif node not in done:
            waiting += [(node, True), *((source, False) for source in reversed(node.inputs))]
    return list(done)


def with_loop_bodies(nodes: Iterable[Node]) -> Iterator[Node]:
    """The nodes, and before each loop those of its step."""
    for node in nodes:
        yield from with_loop_bodies(in_order((*node.arguments, *node.results)))
        yield node
