"""What `open_model` returns, whatever the format."""

import difflib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from demitasse.core.errors import ArgumentError, ShapeError
from demitasse.core.spec import Spec
from demitasse.core.tensor import Tensor, tensor
from demitasse.core.variable import Variable
from demitasse.nn.module import Module
from demitasse.ops.ragged import Ragged


@dataclass(frozen=True)
class Source:
    """Where a model came from. Its cuts share this."""

    format: str
    path: Path
    origin: Any  # the RunFolder, the NetParameter as it was written, the Program or the Topology
    weights: Path | None = None
    untrained: frozenset[Variable] = field(default_factory=frozenset)  # those that no file filled
    levels: Mapping[str, int] = field(default_factory=dict)  # of the inputs that are sequences


class Visit(NamedTuple):
    """A layer that has just run."""

    name: str
    kind: str
    reads: Sequence[str]
    results: Mapping[str, Any]
    variables: Sequence[Variable]


Visitor = Callable[[Visit], None]


class OpenedModel(Module):
    """A published model as a Module. `open_model` makes it.

    Call it with its inputs, in order or by name. It gives a Tensor if it has one output, and a dict if it has several.
    """

    def __init__(self, source: Source, inputs: Mapping[str, Spec], outputs: Iterable[str]) -> None:
        self._source, self._inputs, self._outputs = source, tuple(inputs.items()), tuple(outputs)

    @property
    def format(self) -> str:
        """One of "run", "caffe", "fluid" and "v2"."""
        return self._source.format

    @property
    def inputs(self) -> dict[str, Spec]:
        """The declared shape and type of each input. A size that the model leaves open is UNKNOWN."""
        return dict(self._inputs)

    @property
    def outputs(self) -> tuple[str, ...]:
        """The names of its results."""
        return self._outputs

    @property
    def layers(self) -> tuple[str, ...]:
        """The names of its layers, in the order in which they run."""
        raise NotImplementedError

    @property
    def pretrained(self) -> bool:
        """Whether every one of its weights came from a file."""
        return self._source.untrained.isdisjoint(self.named_variables().values())

    @property
    def _origin(self) -> Any:
        return self._source.origin

    def cut(self, name: str, *more: str) -> "OpenedModel":
        """Return a model that ends at these layers or blobs. It shares the weights, and starts in the same mode."""
        if strays := [x for x in (name, *more) if not isinstance(x, str)]:
            raise ArgumentError(f"cut got {strays[0]!r}, but needs names one by one, such as {self.layers[-1]!r}")
        model = self._cut(list(dict.fromkeys((name, *more))))
        model.training = self.training
        return model

    def forward(self, /, *arrays: Any, **named: Any) -> Any:
        results = self._compute(self._bound(arrays, named))
        return results[self._outputs[0]] if len(self._outputs) == 1 else results

    def _cut(self, names: list[str]) -> "OpenedModel":
        raise NotImplementedError

    def _compute(self, inputs: dict[str, Any], visit: Visitor | None = None) -> dict[str, Any]:
        raise NotImplementedError

    def _as_input(self, x: Any) -> Any:
        return x  # `_bound` knows the type that each needs

    def _bound(self, arrays: Sequence[Any], named: Mapping[str, Any]) -> dict[str, Any]:
        specs = self.inputs
        if len(arrays) == 1 and isinstance(arrays[0], Mapping):  # names such as "data/left" are no keywords
            named, arrays = {**arrays[0], **named}, []
        given = dict(zip(specs, arrays, strict=False)) | dict(named)
        if len(arrays) + len(named) != len(specs) or given.keys() != specs.keys():
            found = [f"{len(arrays)} by position"] * bool(arrays) + [*map(repr, named)]
            raise ArgumentError(f"the model has the inputs {list(specs)}, but got {', '.join(found) or 'none'}")
        return {name: self._converted(name, given[name], spec) for name, spec in specs.items()}

    def _converted(self, name: str, given: Any, spec: Spec) -> Tensor | Ragged:
        if isinstance(given, Ragged):
            if self.format not in ("fluid", "v2"):
                raise ArgumentError(f"the input {name} got a Ragged, but needs an array like {spec.shape}")
            return given
        x = tensor(given, spec.dtype)
        if (x.ndim, spec.ndim) == (3, 4):
            raise ShapeError(f"the input {name} got the shape {x.shape}, but needs a batch like {spec.shape}: x[None]")
        return x

    def __repr__(self) -> str:
        inputs = ", ".join(f"{name}: {spec.shape}" for name, spec in self._inputs)
        return f"OpenedModel({self.format}, {len(self.layers)} layers, {inputs} -> {', '.join(self._outputs)})"


def no_such_layer(name: str, choices: Iterable[str]) -> ArgumentError:
    near = difflib.get_close_matches(name, list(dict.fromkeys(choices)), n=3)
    hint = (
        f"did you mean {' or '.join(map(repr, near))}?" if near else "`demitasse inspect` and `model.layers` list them"
    )
    return ArgumentError(f"the model has no layer or blob named {name!r}; {hint}")
