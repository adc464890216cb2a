"""A layer in its place in a net."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from demitasse.caffe.layer import Layer
from demitasse.caffe.registry import LayerType
from demitasse.core.context import changed, located
from demitasse.core.errors import DemitasseError


@contextmanager
def blaming(label: str) -> Iterator[None]:
    """Make the errors of the block, and of the kernels that it traces, name a layer."""
    try:
        with changed(layer=label):
            yield
    except DemitasseError as error:
        if str(error).startswith(f"layer {label}"):
            raise
        raise located(error, "", label).with_traceback(error.__traceback__) from None
    except Exception as error:  # a user's own, whose type and text its script may rely on
        if sys.version_info >= (3, 11):
            error.add_note(f"It was raised in layer {label}")
        raise


@dataclass(eq=False)
class Node:
    """Bottoms and tops are indices of the net's blobs. All that a net knows of a layer is kept here, since a Python
    layer may set any attribute of its own."""

    message: Any
    label: str
    kind: LayerType
    layer: Layer
    bottoms: list[int]
    tops: list[int]
    loss_weights: list[float]
    needs_backward: bool = False
    propagate_down: list[bool] = field(default_factory=list)

    @property
    def name(self) -> str:
        return str(self.message.name)

    def passes_back(self) -> list[bool]:
        """For each bottom, whether a backward pass writes its diff."""
        return [self.needs_backward and wanted for wanted in self.propagate_down]
