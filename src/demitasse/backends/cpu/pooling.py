"""Pooling kernels."""

from demitasse.backends.builder import Builder
from demitasse.backends.cpu.formulas import output_and_sink, source
from demitasse.backends.cpu.table import kernel
from demitasse.backends.cpu.windows import describe_pass, is_planar
from demitasse.backends.steps import Step
from demitasse.core import layout
from demitasse.core.graph import Node
from demitasse.ops.pool import MaxPool, MaxUnpool, SumPool, SumUnpool


@kernel(MaxPool, MaxUnpool, SumPool, SumUnpool, when=is_planar, sources=(0,), has_sink=True)
def _pool(builder: Builder, node: Node, step: Step) -> None:
    op = node.op
    assert isinstance(op, MaxPool | MaxUnpool | SumPool | SumUnpool)
    arguments = describe_pass(op.window, node, backward=isinstance(op, MaxUnpool | SumUnpool))
    if isinstance(op, MaxUnpool):
        arguments["positions"] = source(builder, step, 1)
    elif isinstance(op, MaxPool) and (positions := node.outputs[1]) in builder.needed:
        arguments["positions"] = builder.output(positions, layout.channels_last(positions.shape))
    name = "sum_pool" if isinstance(op, SumUnpool) else op.name
    builder.launch(name, **arguments, source=source(builder, step, 0), **output_and_sink(builder, step))
