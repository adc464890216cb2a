"""Python code as an op. A plan is cut here, and stays fast on both sides."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from demitasse.core.context import changed
from demitasse.core.errors import ArgumentError, ShapeError
from demitasse.core.op import Op
from demitasse.core.spec import Array, Spec, as_dtype, as_shape, shapes_differ
from demitasse.core.tensor import Call, Tensor, TensorLike, as_array
from demitasse.ops.rules import require_list
from demitasse.ops.shape import zeros


@dataclass(frozen=True, eq=False)
class PythonCall(Op):
    function: Callable[..., Any]
    results: tuple[Spec, ...]
    backward_function: Callable[..., Any] | None
    has_effect = True

    def shape(self, *inputs: Spec) -> Sequence[Spec]:
        return self.results

    def reference(self, xp: Any, *inputs: Array) -> list[Array]:
        with changed(recording=False):  # the function gets copies, since a plan reuses its memory
            returned = self.function(*(x.copy() for x in inputs))
        arrays = list(returned) if isinstance(returned, tuple | list) else [] if returned is None else [returned]
        shapes, needed = [as_array(y, copy=None).shape for y in arrays], [spec.shape for spec in self.results]
        if len(shapes) != len(needed) or any(map(shapes_differ, shapes, needed)):
            raise ShapeError(f"{self._label} returned the shapes {shapes}, but needs to return {needed}")
        return [as_array(y, spec.dtype) for y, spec in zip(arrays, self.results, strict=True)]

    @property
    def _label(self) -> str:
        return getattr(self.function, "__name__", "the function")

    def backward(self, call: Call, seeds: Sequence[Tensor | None], wanted: Sequence[bool]) -> Sequence[Tensor | None]:
        if self.backward_function is None:
            raise ArgumentError(f"a gradient has to pass {self._label}: give it `backward`, or use `stop_gradient`")
        filled = [zeros(*y.spec) if seed is None else seed for seed, y in zip(seeds, call.outputs, strict=True)]
        floats = tuple(x.spec for x in call.inputs if x.dtype.kind == "f")
        gradients = iter(PythonCall(self.backward_function, floats, None).apply(*filled, *call.inputs))
        return [next(gradients) if x.dtype.kind == "f" else None for x in call.inputs]


def python_call(
    function: Callable[..., Any],
    inputs: Sequence[TensorLike],
    results: Sequence[Spec],
    backward: Callable[..., Any] | None = None,
) -> list[Tensor]:
    """Call `function` on the inputs as arrays, every time that the traced code runs. It returns arrays like `results`.

    `backward` gets each result's gradient and then the inputs, and returns a gradient for each input of floats.
    """
    if not callable(function) or not (backward is None or callable(backward)):
        raise ArgumentError(f"python_call got {function!r} and backward={backward!r}, but needs functions")
    require_list(inputs, "python_call", "inputs")
    if not isinstance(results, Sequence) or not all(isinstance(spec, Spec) for spec in results):
        raise ArgumentError(f"python_call got the results {results!r}, but needs a list of Specs, such as [x.spec]")
    specs = tuple(Spec(as_shape(shape), as_dtype(dtype)) for shape, dtype in results)
    return PythonCall(function, specs, backward).apply(*inputs)
