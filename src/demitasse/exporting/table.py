"""The rules that write the engine's nodes in ONNX's operators, by the ops' names."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from demitasse.core.graph import Value
from demitasse.exporting.writer import Wire, Writer

# A rule gets the writer, the op, the first output and the inputs. It returns a wire for each output.
Rule = Callable[..., Wire | list[Wire]]
# A pattern is a name that stands for one value, a number, or a tuple of an op's name and patterns for its inputs.
Pattern = str | float | tuple[Any, ...]
# An idiom gets the writer, the output, and by name what its pattern found. It returns None if it does not apply.
Idiom = Callable[..., Wire | None]
Found = dict[str, Value]
_F = TypeVar("_F", bound=Callable[..., Any])

RULES: dict[str, Rule] = {}
IDIOMS: defaultdict[str, list[tuple[Pattern, Idiom]]] = defaultdict(list)
_COMMUTATIVE = "add", "multiply", "maximum", "minimum"


def rule(*names: str) -> Callable[[_F], _F]:
    def register(function: _F) -> _F:
        RULES.update(dict.fromkeys(names, function))
        return function

    return register


def idiom(*patterns: tuple[Any, ...]) -> Callable[[_F], _F]:
    """For a composition of the engine's ops that is one operator in ONNX. Runtimes are fastest on those."""

    def register(function: _F) -> _F:
        for pattern in patterns:
            IDIOMS[pattern[0]].append((pattern, function))
        return function

    return register


def matches(w: Writer, pattern: Pattern, x: Value, found: Found) -> Iterator[Found]:
    """Each way in which the pattern describes `x`. An op's name followed by `:name` also names that op's output."""
    if isinstance(pattern, str):
        if found.get(pattern, x) is x:
            yield {**found, pattern: x}
    elif not isinstance(pattern, tuple):
        if number(x) == pattern:
            yield found
    else:
        op, _, name = pattern[0].partition(":")
        node = w.made_by(x, op)
        if node and len(node.inputs) == len(pattern) - 1 and found.get(name, x) is x:
            for inputs in (node.inputs, node.inputs[::-1])[: 1 + (op in _COMMUTATIVE)]:
                ways = [{**found, name: x} if name else found]
                for part, value in zip(pattern[1:], inputs, strict=True):
                    ways = [more for way in ways for more in matches(w, part, value, way)]
                yield from ways


def number(x: Value) -> float | None:
    """Its value, if it is a constant with no axes."""
    return None if x.array is None or x.shape else float(x.array)
