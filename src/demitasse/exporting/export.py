"""`export_onnx`: trace, translate, write, check, and only then keep."""

import importlib
import inspect
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

from demitasse.core.errors import ArgumentError, DemitasseError, DemitasseWarning
from demitasse.core.operand import Operand
from demitasse.core.spec import UNKNOWN, Array, Spec, as_dtype, as_shape, float32, is_known
from demitasse.core.tensor import tensor
from demitasse.exporting import opened
from demitasse.exporting.free_batch import PROBES, for_any_batch
from demitasse.exporting.refusals import ExportError, Inexpressible, layer_name
from demitasse.exporting.tracing import Traced, cut_before, traced
from demitasse.exporting.translation import Translation, translated
from demitasse.io.atomic import replacing
from demitasse.io.matching import listed
from demitasse.nn.module import Module, evaluating
from demitasse.opening.model import OpenedModel
from demitasse.opening.steps import SteppedModel
from demitasse.ops.ragged import Ragged

_CHECKED_BATCHES = 1, 3


@dataclass(frozen=True)
class OnnxExport:
    """What `export_onnx` wrote. In a shape, text such as "batch" is a free size, and None depends on the values."""

    inputs: dict[str, tuple[int | str | None, ...]]
    outputs: dict[str, tuple[int | str | None, ...]]
    cut: tuple[str, ...]  # the layers without an ONNX form, before which it ends
    difference: float  # the largest between ONNX Runtime and us, relative to |value| + the output's root mean square


@dataclass(frozen=True)
class _Input:
    spec: Spec  # UNKNOWN is the batch size
    example: Array | None = None

    def at(self, batch: int) -> Spec:
        return Spec(tuple(batch if size is UNKNOWN else size for size in self.spec.shape), self.spec.dtype)


def export_onnx(
    model: Callable[..., Any],
    inputs: Any,
    path: str | os.PathLike[str],
    *,
    free_batch: bool = False,
    cut_unsupported: bool = False,
) -> OnnxExport:
    """Write a Module, in evaluation mode, or a function of tensors as an ONNX file.

    An input is an example array, a Spec, or the shape of a float32 tensor. `inputs` is one, a list of them, or a dict
    by name in the order of the arguments; for an opened model it may be None. A size of None is the batch size, which
    stays free. `free_batch` frees the first axis of the first input, and of the others where it has the same size.

    The file is kept only if ONNX Runtime agrees with us to 1e-3, on the examples or on random inputs. Layers that ONNX
    cannot express raise ExportError, unless `cut_unsupported` lets the model end before them.
    """
    if not callable(model) or not isinstance(path, str | os.PathLike):
        found = f"a {type(model).__name__}, a {type(inputs).__name__} and a {type(path).__name__}"
        raise ArgumentError(f"export_onnx got {found}, but needs a Module or a function, its inputs, and a path")
    _require_libraries()
    from demitasse.exporting import checking, model_file

    given = _named_inputs(model, inputs)
    given = _freed(given) if free_batch else given
    with replacing(path) as temporary, evaluating(model) if isinstance(model, Module) else nullcontext():
        source = _Source(model, given)
        translation = source.translation(cut_unsupported)
        variables = {v: name for name, v in model.named_variables().items()} if isinstance(model, Module) else {}
        shapes = model_file.write_model(temporary, translation, list(source.inputs), variables)
        session, differences = checking.open_session(temporary), []
        examples = {name: x.example for name, x in source.inputs.items()}
        for batch in _CHECKED_BATCHES if source.is_free else [1]:
            where = f" at a batch size of {batch}" if source.is_free else ""
            differences.append(checking.largest_difference(session, source.trace(batch), examples, where))
        del session  # some systems cannot rename a file that is open
    if assigned := translation.model.assigned:
        names = listed([variables.get(variable, "a Variable") for variable in assigned])
        message = f"the model changes {names} as it runs, but every run of the export starts from the present state"
        warnings.warn(message, DemitasseWarning, stacklevel=2)
    return OnnxExport(*shapes, tuple(map(layer_name, source.cut)), max(differences))


class _Source:
    """The model, less the layers that have been cut off."""

    def __init__(self, model: Callable[..., Any], inputs: dict[str, _Input]) -> None:
        self.model, self.inputs = model, inputs
        self.cut: list[str] = []

    @property
    def is_free(self) -> bool:
        return not all(is_known(x.spec.shape) for x in self.inputs.values())

    def trace(self, batch: int) -> Traced:
        model, specs = self.model, [x.at(batch) for x in self.inputs.values()]
        if isinstance(model, OpenedModel):
            return traced(
                partial(_by_name, opened.labelled(model) if isinstance(model, SteppedModel) else model), specs
            )
        return cut_before(traced(model, specs), self.cut) if self.cut else traced(model, specs)

    def translation(self, cuts: bool) -> Translation:
        while True:
            try:
                return translated(self._for_any_batch() if self.is_free else self.trace(1))
            except Inexpressible as error:
                if not (cuts and self._cut_before(error.layers)):
                    raise

    def _for_any_batch(self) -> Traced:
        try:
            traces = [self.trace(batch) for batch in PROBES]
        except DemitasseError as error:
            if isinstance(error, ExportError):
                raise
            self.trace(1)  # if that fails too, the batch size is not the cause
            raise ExportError(f"the batch size cannot be free: for a batch of {PROBES[0]}, {error}") from None
        return for_any_batch(*traces)

    def _cut_before(self, labels: Sequence[str]) -> bool:
        """Whether that is something new, and leaves any output."""
        if set(labels) <= set(self.cut):
            return False
        self.cut += labels
        if not isinstance(self.model, SteppedModel):
            return bool(self.trace(PROBES[0]).output_names)
        self.model = opened.without(self.model, labels)
        self.inputs = {name: self.inputs[name] for name in self.model.inputs}
        return bool(self.model.outputs)


def _by_name(model: OpenedModel, *inputs: Any) -> Any:
    result = model(*inputs)
    return result if isinstance(result, dict) else {model.outputs[0]: result}


def _require_libraries() -> None:
    for name in "onnx", "onnxruntime":
        try:
            importlib.import_module(name)
        except ImportError as error:
            raise ExportError(f"exporting needs {name} ({error}); run: pip install 'demitasse[onnx]'") from None


def _named_inputs(model: Callable[..., Any], inputs: Any) -> dict[str, _Input]:
    declared = model.inputs if isinstance(model, OpenedModel) else None
    if inputs is None and declared is None:
        raise ArgumentError("export_onnx got no inputs, but needs an example or a shape, such as (1, 3, 224, 224)")
    if not isinstance(inputs := declared if inputs is None else inputs, Mapping):
        is_one = isinstance(inputs, Spec) or not isinstance(inputs, list | tuple) or (inputs and _is_size(inputs[0]))
        items = [inputs] if is_one else inputs
        names = list(declared or _argument_names(model, len(items)))
        inputs = dict(zip(names, items, strict=True)) if len(names) == len(items) else dict(enumerate(items))
    if declared is not None:
        if not inputs.keys() <= declared.keys():
            raise ArgumentError(f"the model has the inputs {list(declared)}, but got {list(inputs)}")
        inputs = {name: inputs.get(name, spec) for name, spec in declared.items()}
    if not all(name and isinstance(name, str) for name in inputs):
        raise ArgumentError(f"got the inputs {list(inputs)}, but needs text as each one's name")
    return {name: _input(name, x, declared[name].dtype if declared else None) for name, x in inputs.items()}


def _is_size(item: Any) -> bool:
    return item is None or isinstance(item, int)


def _argument_names(model: Callable[..., Any], count: int) -> list[str]:
    try:
        parameters = inspect.signature(model.forward if isinstance(model, Module) else model).parameters.values()
        names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    except (TypeError, ValueError):
        names = []
    return names[:count] if len(names) >= count else [f"input_{place}" for place in range(count)]


def _input(name: str, given: Any, dtype: Any) -> _Input:
    if isinstance(given, Ragged):
        raise ExportError(f"the input {name} holds sequences of different lengths, which ONNX's operators do not take")
    if isinstance(given, Operand) or hasattr(given, "__array__"):
        example = tensor(given, dtype)
        return _Input(example.spec, example.numpy())
    shape, dtype = given if isinstance(given, Spec) else (given, dtype or float32)
    spec = Spec(as_shape(shape), as_dtype(dtype))
    if spec.shape.count(UNKNOWN) > 1:
        problem = f"the input {name} has the shape {spec.shape}, but only the batch size can be free"
        raise ArgumentError(f"{problem}; give the others (--input-shape)")
    return _Input(spec)


def _freed(inputs: dict[str, _Input]) -> dict[str, _Input]:
    if not all(is_known(x.spec.shape) for x in inputs.values()):
        return inputs
    batch = next((x.spec.shape[:1] for x in inputs.values()), ())
    if not batch:
        raise ArgumentError("free_batch needs a first input with at least one axis")
    return {
        name: _Input(Spec((UNKNOWN, *x.spec.shape[1:]), x.spec.dtype), x.example) if x.spec.shape[:1] == batch else x
        for name, x in inputs.items()
    }
