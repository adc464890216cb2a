"""What `--model` names: a built-in model, or a function in the user's file."""

import inspect
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import numpy as np

from demitasse import models, nn
from demitasse.core.errors import ArgumentError, DataError, DemitasseError, MissingFileError, ShapeError
from demitasse.core.tensor import Tensor
from demitasse.core.wording import a_type
from demitasse.nn.module import evaluating
from demitasse.runs.head_start import blank_classifier, calm_classifier, calm_residuals, open_relus


class BuiltIn(NamedTuple):
    make: Callable[..., nn.Sequential]
    size: int
    rate: float  # the highest learning rate, at a batch of 128
    head_start: Callable[[nn.Sequential], None] | None = None
    tuning_rate: float | None = None  # takes the place of `rate` from pretrained weights, if it has any


# Adam moves a weight by about its rate. The pretrained ResNets have weights near 0.2, so they need a high one.
BUILT_IN = {
    "lenet": BuiltIn(models.lenet, 28, 3e-3),
    "vgg": BuiltIn(models.vgg, 32, 1e-3, calm_classifier),
    "resnet32": BuiltIn(models.resnet32, 32, 6e-3, calm_residuals),
    "resnet18": BuiltIn(models.resnet18, 224, 2e-3, calm_residuals, 6e-3),
    "resnet50": BuiltIn(models.resnet50, 224, 2e-3, calm_residuals),
    "resnet50_v1.5": BuiltIn(partial(models.resnet50, stride_3x3=True), 224, 2e-3, calm_residuals, 6e-3),
    "mobilenet": BuiltIn(models.mobilenet, 224, 3e-3, open_relus),
    "mobilenet_v2": BuiltIn(models.mobilenet_v2, 224, 3e-3, calm_residuals, 3e-3),
    "vgg16": BuiltIn(models.vgg16, 224, 2e-4, calm_classifier, 5e-5),
}
_PRETRAINED_FORMS = {"resnet50": "resnet50_v1.5"}


@dataclass(frozen=True)
class Net:
    """The way to make a model: the name of a built-in one or, with a `file`, that of a function there."""

    name: str
    file: Path | None = None
    source: bytes = b""  # read once, so that a run's copy is the code that ran

    def __str__(self) -> str:
        return f"{self.file}:{self.name}" if self.file else self.name

    @classmethod
    def named(cls, text: str) -> "Net":
        if text in BUILT_IN:
            return cls(text)
        file, _, name = text.rpartition(":")
        if not file or not name.isidentifier():
            raise ArgumentError(f"the model is '{text}', but needs to be {', '.join(BUILT_IN)}, or FILE.py:FUNCTION")
        path = Path(file).expanduser()
        try:
            return cls(name, path, path.read_bytes())
        except OSError as error:
            raise MissingFileError(f"cannot read the model's file {path}: {error.strerror}") from None

    @property
    def built_in(self) -> BuiltIn | None:
        return None if self.file else BUILT_IN[self.name]

    def pretrained_form(self) -> "Net":
        """The net that this one's pretrained weights belong to."""
        net = self if self.file else Net(_PRETRAINED_FORMS.get(self.name, self.name))
        if not (net.built_in and net.built_in.tuning_rate):
            names = [*_PRETRAINED_FORMS, *(name for name, kind in BUILT_IN.items() if kind.tuning_rate)]
            raise ArgumentError(f"{self} has no pretrained weights; those that do are {', '.join(sorted(names))}")
        return net

    def make(self, classes: int, shape: tuple[int, int, int], pretrained: bool | str = False) -> nn.Module:
        """Return a new model, which is known to turn pictures of this shape into a score for each class."""
        options = {"pretrained": pretrained} if pretrained else {}
        with self._blamed():
            function = self.built_in.make if self.built_in else self._function()
            model = function(classes, **options) if self.built_in else _called(function, classes)
            if not isinstance(model, nn.Module):
                raise ArgumentError(f"it returned {type(model).__name__}, but needs to return an nn.Module")
            try:
                with evaluating(model):
                    scores = model(np.zeros((2, *shape), np.float32))
            except ShapeError as error:
                raise ShapeError(f"pictures of shape {shape} do not fit it; try another --size\n  {error}") from None
            found = scores.shape if isinstance(scores, Tensor) else a_type(scores)
            if found != (2, classes):
                problem = f"its output for 2 pictures is {found}, but {classes} classes need {(2, classes)}"
                raise ShapeError(f"{problem}; {_cure(scores, function)}")
        if pretrained and isinstance(model, nn.Sequential):
            blank_classifier(model.train())
        elif self.built_in and self.built_in.head_start and isinstance(model, nn.Sequential):
            self.built_in.head_start(model)
        return model

    def _function(self) -> Callable[..., object]:
        module = ModuleType("demitasse_user_model")
        module.__file__ = str(self.file)
        sys.modules[module.__name__] = module  # dataclasses look for their module there
        exec(compile(self.source, module.__file__, "exec"), vars(module))
        function: object = getattr(module, self.name, None)
        if not callable(function) or isinstance(function, nn.Module):
            raise ArgumentError(f"the file needs a function `{self.name}` that returns the model")
        return function

    @contextmanager
    def _blamed(self) -> Iterator[None]:
        """Put the model's name, and the line of the user's file, before an error."""
        try:
            yield
        except Exception as error:
            ours = isinstance(error, DemitasseError)
            if not (ours or self.file):
                raise
            frames = traceback.extract_tb(error.__traceback__)
            lines = [f", line {frame.lineno}" for frame in frames if frame.filename == str(self.file)]
            problem = error if ours else f"{type(error).__name__}: {error}"
            raise DataError(f"the model {self}{''.join(lines[-1:])}: {problem}") from error


def _cure(scores: object, function: Callable[..., object]) -> str:
    if not isinstance(scores, Tensor):
        return "return one tensor of scores"
    if scores.ndim > 2:
        return "put nn.Flatten() or nn.GlobalAvgPool() after the convolutions, before any nn.Linear"
    if scores.ndim < 2 or len(scores) != 2:
        return "keep the first axis for the pictures, and the second for the classes"
    if parameter := _class_parameter(function):
        return f"give its last layer `{parameter.name}` outputs"
    return "a function with the parameter `classes` is given their number"


def _called(function: Callable[..., object], classes: int) -> object:
    if not (parameter := _class_parameter(function)):
        return function()
    return function(classes) if parameter.kind is parameter.POSITIONAL_ONLY else function(**{parameter.name: classes})


def _class_parameter(function: Callable[..., object]) -> inspect.Parameter | None:
    """A parameter such as `width=32` keeps its default: only a required one, or one so named, is the class count."""
    for name, parameter in inspect.signature(function).parameters.items():
        required = parameter.default is parameter.empty
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD) or not (required or "classes" in name):
            continue
        return parameter
    return None
