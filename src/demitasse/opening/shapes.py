"""Input shapes that the user gives in place of those that a model declares."""

from collections.abc import Mapping, Sequence

from demitasse.core.errors import ArgumentError
from demitasse.core.spec import Shape, Spec, is_whole

GivenShapes = Sequence[int] | Mapping[str, Sequence[int]] | None
FIRST = ""  # stands for the name of the first input


def by_input(given: GivenShapes, inputs: Sequence[str]) -> dict[str, Shape]:
    shapes = {}
    for name, sizes in ({} if given is None else given if isinstance(given, Mapping) else {FIRST: given}).items():
        if not isinstance(sizes, Sequence) or not all(is_whole(size) and size > 0 for size in sizes):
            raise ArgumentError(f"got the input shape {sizes!r}, but needs sizes above 0, such as (1, 3, 224, 224)")
        if name not in inputs and not (name == FIRST and inputs):
            raise ArgumentError(f"got a shape for {name!r}, but the model's inputs are {list(inputs)}")
        shapes[name or inputs[0]] = tuple(map(int, sizes))
    return shapes


def declared(inputs: Mapping[str, Spec], given: GivenShapes) -> dict[str, Spec]:
    shapes = by_input(given, list(inputs))
    return {name: Spec(shapes.get(name, spec.shape), spec.dtype) for name, spec in inputs.items()}
