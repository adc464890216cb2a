"""Kernels that only move or fill elements: changes of layout and type, concatenation, padding, random numbers."""

from demitasse.backends import copying
from demitasse.backends.builder import Builder
from demitasse.backends.cpu.table import kernel
from demitasse.backends.placement import Placed
from demitasse.backends.steps import Step
from demitasse.core import layout
from demitasse.core.graph import Node
from demitasse.ops.elementwise import Cast
from demitasse.ops.random import Increment, Uniform
from demitasse.ops.shape import Concatenate, Unslice

_CASTS = {"bool_to_float32", "int32_to_float32", "int64_to_float32", "int32_to_int64"}


def emit_copy(builder: Builder, source: Placed, target: Placed) -> None:
    axes: list[tuple[int, int, int]] = []  # size, and the two strides; merged where both sides allow
    for axis in layout.order_of(target.strides):
        size, read, write = target.shape[axis], source.strides[axis], target.strides[axis]
        if size > 1 and axes and axes[-1][1:] == (size * read, size * write):
            axes[-1] = (axes[-1][0] * size, read, write)
        elif size > 1:
            axes.append((size, read, write))
    axes = [*[(1, 0, 0)] * (2 - len(axes)), *axes]
    if axes[-1][1] > 1:  # a transposition: the kernel tiles the two fastest axes
        axes[:-1] = sorted(axes[:-1], key=lambda axis: axis[1] == 1)
    sizes, reads, writes = zip(*axes, strict=True)
    name = f"copy{source.dtype.itemsize}" if source.dtype == target.dtype else f"{source.dtype}_to_{target.dtype}"
    builder.launch(name, sizes=sizes, from_strides=reads, to_strides=writes, source=source, output=target)


@kernel(Cast, when=lambda node: f"{node.inputs[0].dtype}_to_{node.outputs[0].dtype}" in _CASTS)
def _cast(builder: Builder, node: Node, step: Step) -> None:
    x = builder.place(node.inputs[0])
    builder.copy(x, builder.output(node.outputs[0], copying.like(x, x.shape)))


kernel(Concatenate, when=lambda node: True)(copying.concatenate)
kernel(Unslice, when=copying.goes_forward)(copying.unslice)


@kernel(Uniform, when=lambda node: True)
def _uniform(builder: Builder, node: Node, step: Step) -> None:
    (state,), (y,) = node.inputs, node.outputs
    output = builder.output(y, layout.channels_last(y.shape))
    builder.launch("uniform", count=y.spec.size, state=builder.rows(state), output=output)


@kernel(Increment, when=lambda node: True)
def _increment(builder: Builder, node: Node, step: Step) -> None:
    x, y = builder.rows(node.inputs[0]), builder.output(node.outputs[0])
    launch = builder.launch("increment", count=node.inputs[0].spec.size, source=x, output=y)
    launch.may_overwrite = {(y.buffer, x.buffer)}
