"""`export_onnx`: trace, translate, write, check, and only then keep."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from demitasse.compiler.compiled import Compiled
from demitasse.core.errors import ArgumentError, DemitasseError
from demitasse.core.extras import import_from_extra
from demitasse.core.spec import Array, is_known
from demitasse.core.variable import Variable
from demitasse.core.warning import warn
from demitasse.core.wording import a_type
from demitasse.exporting import opened
from demitasse.exporting.free_batch import PROBES, for_any_batch
from demitasse.exporting.inner_values import ending_at, inner_values, translation_of
from demitasse.exporting.inputs import Input, freed, named_inputs
from demitasse.exporting.refusals import ExportError, Inexpressible, layer_name
from demitasse.exporting.tracing import Traced, cut_before, traced
from demitasse.exporting.translation import Translation, translated
from demitasse.io.atomic import replacing
from demitasse.io.matching import listed
from demitasse.nn.module import Module, evaluating
from demitasse.opening.model import OpenedModel
from demitasse.opening.steps import SteppedModel

_CHECKED_BATCHES = 1, 3


@dataclass(frozen=True)
class OnnxExport:
    """What `export_onnx` wrote. In a shape, text such as "batch" is a free size, and None depends on the values.

    `inputs` and `outputs` give the shapes by name. `cut` names the layers without an ONNX form, before which the file
    ends. `difference` is the largest between ONNX Runtime and us, relative to the value's size plus the output's root
    mean square.
    """

    inputs: dict[str, tuple[int | str | None, ...]]
    outputs: dict[str, tuple[int | str | None, ...]]
    cut: tuple[str, ...]  # the layers without an ONNX form, before which it ends
    difference: float  # the largest between ONNX Runtime and us, relative to |value| + the output's root mean square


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

    The file is kept only if ONNX Runtime agrees with us to 1e-3, on the examples or on random inputs: in the outputs,
    and in what a final softmax or the like reads. Layers that ONNX cannot express raise ExportError, unless
    `cut_unsupported` lets the model end before them.
    """
    if not callable(model) or not isinstance(path, str | os.PathLike):
        found = f"{a_type(model)}, {a_type(inputs)} and {a_type(path)}"
        raise ArgumentError(f"export_onnx got {found}, but needs a Module or a function, its inputs, and a path")
    _require_libraries()
    from demitasse.exporting import model_file

    model = model.__wrapped__ if isinstance(model, Compiled) else model  # type: ignore[attr-defined]
    given = named_inputs(model, inputs)
    given = freed(given) if free_batch else given
    with replacing(path) as temporary, evaluating(model) if isinstance(model, Module) else nullcontext():
        source = _Source(model, given)
        translation = source.translation(cut_unsupported)
        variables = {v: name for name, v in model.named_variables().items()} if isinstance(model, Module) else {}
        content, input_shapes, output_shapes = model_file.serialized(translation, list(source.inputs), variables)
        temporary.write_bytes(content)
        del content  # as large as the weights
        differences = [*_output_differences(source, temporary), *_inner_differences(source, translation, variables)]
    if assigned := translation.model.assigned:
        names = listed([variables.get(variable, "a Variable") for variable in assigned])
        message = f"the model changes {names} as it runs, but every run of the export starts from the present state"
        warn(message)
    return OnnxExport(input_shapes, output_shapes, tuple(map(layer_name, source.cut)), max(differences))


class _Source:
    """The model, less the layers that have been cut off."""

    def __init__(self, model: Callable[..., Any], inputs: dict[str, Input]) -> None:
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

    @property
    def examples(self) -> dict[str, Array | None]:
        return {name: x.example for name, x in self.inputs.items()}

    def checked_traces(self) -> Iterator[tuple[Traced, str]]:
        """Each with the words that tell it from the others."""
        for batch in _CHECKED_BATCHES if self.is_free else [1]:
            yield self.trace(batch), f" at a batch size of {batch}" if self.is_free else ""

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
            self.trace(max(x.batch for x in self.inputs.values()))  # if that fails too, the batch size is not the cause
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


def _output_differences(source: _Source, path: Path) -> Iterator[float]:
    from demitasse.exporting import checking

    session = checking.open_session(path)
    for model, where in source.checked_traces():
        yield checking.largest_difference(session, model, source.examples, where)


def _inner_differences(source: _Source, whole: Translation, variables: dict[Variable, str]) -> Iterator[float]:
    """From a copy in memory that ends at the inner values, since a session gives only its file's outputs."""
    from demitasse.exporting import checking, model_file

    values = inner_values(whole.model.graph)
    part = translation_of(values, whole)
    if not part.outputs:
        return
    session = checking.open_session(model_file.serialized(part, list(source.inputs), variables)[0])
    for model, where in source.checked_traces():
        own = inner_values(model.graph)
        if list(own) == list(values):  # a model may take other steps for a small batch
            model = ending_at(model, {name: own[name] for name in part.model.output_names})
            yield checking.largest_difference(session, model, source.examples, where, inner=True)


def _by_name(model: OpenedModel, *inputs: Any) -> Any:
    result = model(*inputs)
    return result if isinstance(result, dict) else {model.outputs[0]: result}


def _require_libraries() -> None:
    for name in "onnx", "onnxruntime":
        import_from_extra("onnx", name, "exporting")
