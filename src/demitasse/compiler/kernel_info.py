"""A launch, as a user sees it."""

import math
from dataclasses import dataclass

from demitasse.backends.steps import Launch
from demitasse.core.spec import Shape


@dataclass(frozen=True)
class KernelInfo:
    """One kernel, with the ops and layers that it serves. A fallback to NumPy is named "reference".

    `shape` is that of its result. `flops` counts the multiplications and additions of its matrix products and
    convolutions, as they are done: Winograd's method needs fewer than the definition has.
    """

    name: str
    ops: tuple[str, ...]
    layers: tuple[str, ...]
    shape: Shape
    flops: int


def describe(launch: Launch, layer: str = "") -> KernelInfo:
    """`layer` stands in where the nodes name none."""
    main = launch.main
    flops = sum(
        2 * node.op.multiplications([x.shape for x in node.inputs], [y.shape for y in node.outputs])
        for node in filter(None, (launch.first, main))
    )
    shapes = [x.shape for node in ([main] if main else launch.nodes) for x in (node.outputs or node.inputs)[:1]]
    return KernelInfo(
        launch.kernel or "reference",
        tuple(node.op.name for node in launch.nodes),
        tuple(filter(None, dict.fromkeys(node.layer or layer for node in launch.nodes))),
        max(shapes, key=math.prod, default=()),
        flops,
    )
