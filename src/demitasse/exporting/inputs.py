"""The ways to describe an export's inputs, brought to one form."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from demitasse.core.errors import ArgumentError
from demitasse.core.operand import Operand
from demitasse.core.signatures import misfit
from demitasse.core.spec import UNKNOWN, Array, Spec, as_dtype, as_shape, float32, is_known
from demitasse.core.tensor import tensor
from demitasse.exporting.refusals import ExportError
from demitasse.nn.module import Module
from demitasse.opening.model import OpenedModel
from demitasse.ops.ragged import Ragged


@dataclass(frozen=True)
class Input:
    spec: Spec  # UNKNOWN is the batch size
    example: Array | None = None
    batch: int = 1  # as it was given

    def at(self, batch: int) -> Spec:
        return Spec(tuple(batch if size is UNKNOWN else size for size in self.spec.shape), self.spec.dtype)


def named_inputs(model: Callable[..., Any], inputs: Any) -> dict[str, Input]:
    declared = model.inputs if isinstance(model, OpenedModel) else None
    if inputs is None and declared is None:
        raise ArgumentError("export_onnx got no inputs, but needs an example or a shape, such as (1, 3, 224, 224)")
    if not isinstance(inputs := declared if inputs is None else inputs, Mapping):
        is_one = isinstance(inputs, Spec) or not isinstance(inputs, list | tuple) or (inputs and _is_size(inputs[0]))
        items: Any = [inputs] if is_one else inputs
        names = list(declared or _argument_names(model, len(items)))
        inputs = dict(zip(names, items, strict=True)) if len(names) == len(items) else dict(enumerate(items))
    if isinstance(model, OpenedModel) and declared is not None:
        if sequences := [name for name in declared if model._source.levels.get(name)]:
            raise _ragged(sequences[0])
        if not inputs.keys() <= declared.keys():
            raise ArgumentError(f"the model has the inputs {list(declared)}, but got {list(inputs)}")
        inputs = {name: inputs.get(name, spec) for name, spec in declared.items()}
    else:
        problem = None
        with suppress(TypeError, ValueError):  # it has no signature
            problem = misfit(_function(model), list(inputs), {})
        if problem:
            raise ArgumentError(f"export_onnx got {len(inputs)} inputs, but the model {problem.rpartition('but ')[2]}")
    if not all(name and isinstance(name, str) for name in inputs):
        raise ArgumentError(f"got the inputs {list(inputs)}, but needs text as each one's name")
    return {name: _input(name, x, declared[name].dtype if declared else None) for name, x in inputs.items()}


def _is_size(item: Any) -> bool:
    return item is None or isinstance(item, int)


def _function(model: Callable[..., Any]) -> Callable[..., Any]:
    return model.forward if isinstance(model, Module) else model


def _argument_names(model: Callable[..., Any], count: int) -> list[str]:
    try:
        parameters = inspect.signature(_function(model)).parameters.values()
        names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    except (TypeError, ValueError):
        names = []
    return names[:count] if len(names) >= count else [f"input_{place}" for place in range(count)]


def _input(name: str, given: Any, dtype: Any) -> Input:
    if isinstance(given, Ragged):
        raise _ragged(name)
    if isinstance(given, Operand) or hasattr(given, "__array__"):
        example = tensor(given, dtype)
        return Input(example.spec, example.numpy())
    shape, dtype = given if isinstance(given, Spec) else (given, dtype or float32)
    spec = Spec(as_shape(shape), as_dtype(dtype))
    if spec.shape.count(UNKNOWN) > 1:
        problem = f"the input {name} has the shape {spec.shape}, but only the batch size can be free"
        raise ArgumentError(f"{problem}; give the others (--input-shape)")
    return Input(spec)


def _ragged(name: str) -> ExportError:
    return ExportError(f"the input {name} holds sequences of different lengths, which ONNX's operators do not take")


def freed(inputs: dict[str, Input]) -> dict[str, Input]:
    if not all(is_known(x.spec.shape) for x in inputs.values()):
        return inputs
    batch = next((x.spec.shape[:1] for x in inputs.values()), ())
    if not batch:
        raise ArgumentError("free_batch needs a first input with at least one axis")
    batched = {name: x for name, x in inputs.items() if x.spec.shape[:1] == batch}
    return inputs | {
        name: Input(Spec((UNKNOWN, *x.spec.shape[1:]), x.spec.dtype), x.example, batch[0])
        for name, x in batched.items()
    }
