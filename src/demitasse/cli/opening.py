"""The options with which `predict`, `inspect` and `export` name a model."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from demitasse.core.errors import ArgumentError

if TYPE_CHECKING:
    from demitasse.opening.model import OpenedModel

Model = Annotated[
    str, Argument(metavar="MODEL", help="A run folder, a prototxt, a Fluid inference model, or a v2 tar or topology.")
]
Weights = Annotated[
    str | None, Option("--weights", metavar="FILE", help="A prototxt's caffemodel, or a Paddle model's parameters.")
]
Layers = Annotated[str | None, Option("--layers", metavar="FILE.py", help="Your own Caffe layers.")]
Net = Annotated[
    str | None, Option("--net", metavar="FILE[:FUNCTION]", help="A v2 tar's topology, or the function that builds it.")
]
InputShape = Annotated[
    list[str] | None,
    Option(
        "--input-shape", metavar="[NAME=]N,C,H,W", help="In place of the declared shape. Repeat it for more inputs."
    ),
]
AlignCrops = Annotated[bool, Option("--align-crops", help="Align Crop layers that have no offset, as HED's fork does.")]


def opened(
    model: str | Path,
    weights: str | Path | None = None,
    layers: str | Path | None = None,
    net: str | None = None,
    input_shape: Sequence[str] | None = None,
    *,
    needs_weights: bool = True,
    align_crops: bool = False,
) -> "OpenedModel":
    """A model without weights is an error, unless it may go without. One that lacks some gets a warning."""
    from demitasse.cli.terminal import tell
    from demitasse.opening.dispatch import open_model, untrained_warning

    shapes = parsed_shapes(input_shape)
    found = open_model(
        model, weights, layers=layers, net=net, input_shape=shapes, align_crops=align_crops, untrained=True
    )
    if not found.pretrained:
        if needs_weights and found._source.weights is None:
            raise ArgumentError(f"{model} describes a net, but holds no weights; give them with --weights FILE")
        tell("warning", untrained_warning(found))
    return found


def parsed_shapes(texts: Sequence[str] | None) -> dict[str, tuple[int, ...]]:
    """A shape without a name is under "", which stands for the first input."""
    shapes = {}
    for text in texts or ():
        name, _, sizes = text.rpartition("=")
        if not re.fullmatch(r"[(\[]?\s*[1-9]\d{0,8}(\s*[,x]\s*[1-9]\d{0,8})*\s*[)\]]?", sizes, re.ASCII):
            raise ArgumentError(f"--input-shape is '{text}', but needs to be like 1,3,224,224 or data=1,3,224,224")
        if name in shapes:
            raise ArgumentError(f"--input-shape is given twice for {name or 'the first input'}; write NAME=N,C,H,W")
        shapes[name] = tuple(map(int, re.findall(r"\d+", sizes)))
    return shapes
