"""Pooling and its gradients, channels last. A thread makes a few channels of one pixel, so nothing is atomic."""

import math

from demitasse.backends.builder import Builder
from demitasse.backends.cuda.table import kernel
from demitasse.backends.cuda.tasks import Draft, blocks_for
from demitasse.backends.steps import Step
from demitasse.core import layout
from demitasse.core.graph import Node
from demitasse.core.spec import Shape
from demitasse.ops.pool import MaxPool, MaxUnpool, SumPool, SumUnpool
from demitasse.ops.window import Window


def _taps(window: Window, made: Shape, read: Shape, backward: bool) -> str:
    """Open a loop for each axis. In the innermost, `met` is the flat position of a pixel that this one depends on."""
    text, met = "", "0"
    for axis, taps in enumerate(window.size):
        stride, shift = window.stride[axis], f"(tap{axis} * {window.dilation[axis]} - {window.before[axis]})"
        own = f"pixel / {math.prod(made[axis + 1 :])} % {made[axis]}"
        text += f"for (Index tap{axis} = 0; tap{axis} < {taps}; ++tap{axis}) {{\n"
        if backward:
            text += f"const Index start{axis} = {own} - {shift}, at{axis} = start{axis} / {stride};\n"
            text += f"if (start{axis} < 0 || start{axis} % {stride} || at{axis} >= {read[axis]}) continue;\n"
        else:
            text += f"const Index at{axis} = {own} * {stride} + {shift};\n"
            text += f"if (at{axis} < 0 || at{axis} >= {read[axis]}) continue;\n"
        met = f"({met}) * {read[axis]} + at{axis}"
    return f"{text}const Index met = {met};"


@kernel(MaxPool, MaxUnpool, SumPool, SumUnpool)
def _pool(builder: Builder, node: Node, step: Step) -> None:
    op, x, y, draft = node.op, node.inputs[0], node.outputs[0], Draft()
    assert isinstance(op, MaxPool | MaxUnpool | SumPool | SumUnpool)
    channels, made, read = y.shape[1], y.shape[2:], x.shape[2:]
    inputs = list(map(builder.pixels, node.inputs))
    lanes = 1 if any(n % 4 for n in (channels, *(placed.start for placed in inputs))) else 4
    names = zip(["value", "winner"], map(draft.reads, inputs), strict=False)
    loads = " ".join(f"const auto {name} = load<{lanes}>({pointer} + from);" for name, pointer in names)
    results = {"result": y}
    if isinstance(op, MaxPool):
        initial = "-infinity()"
        update = "if (!(next <= held) && held == held) held = next, chosen.at[lane] = met;"
        if node.outputs[1] in builder.needed:
            results["chosen"] = node.outputs[1]
    else:
        initial = "0"
        update = "if (winner.at[lane] == pixel) " * isinstance(op, MaxUnpool) + "held += next;"
    targets = {name: draft.writes(builder.output(z, layout.channels_last(z.shape))) for name, z in results.items()}
    text = f"""const Index i = (block * kThreads + thread) * {lanes};
if (i >= {draft.number(y.spec.size)}) return;
const Index picture = i / {channels * math.prod(made)}, pixel = i / {channels} % {math.prod(made)};
Pack<float, {lanes}> result = {{{{{", ".join([initial] * lanes)}}}}};
Pack<int, {lanes}> chosen = {{{{{", ".join(["-1"] * lanes)}}}}};
{_taps(op.window, made, read, isinstance(op, MaxUnpool | SumUnpool))}
const Index from = (picture * {math.prod(read)} + met) * {channels} + i % {channels};
{loads}
#pragma unroll
for (int lane = 0; lane < {lanes}; ++lane) {{
  float &held = result.at[lane], next = value.at[lane];
  {update}
}}
{"}" * len(made)}
{" ".join(f"store({pointer} + i, {name});" for name, pointer in targets.items())}"""
    draft.launch(builder, op.name, text, blocks_for(y.spec.size // lanes))
