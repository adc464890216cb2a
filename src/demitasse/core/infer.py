"""Shapes without values."""

from collections.abc import Callable, Sequence
from typing import Any

from demitasse.core import tree
from demitasse.core.context import changed
from demitasse.core.spec import Spec, as_dtype, as_shape, float32
from demitasse.core.tensor import Tensor
from demitasse.core.trace import Trace


def infer(function: Callable[..., Any], *inputs: Spec | Sequence[int | None]) -> Any:
    """Run only the shape rules of `function`, and return its result with a Spec in place of each tensor.

    An input is a Spec, or the shape of a float32 tensor. A size of None is unknown, and gives UNKNOWN where it matters.
    Nothing is computed or assigned, but layers make their parameters.
    """
    specs = [x if isinstance(x, Spec) else (x, float32) for x in inputs]
    with changed(observers=()), Trace(runnable=False).active() as trace:
        result = function(*(trace.argument(Spec(as_shape(shape), as_dtype(dtype))) for shape, dtype in specs))
    tensors, structure = tree.flatten(result, lambda item: isinstance(item, Tensor))
    return tree.unflatten(structure, (x.spec for x in tensors))
