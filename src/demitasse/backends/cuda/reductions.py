"""Kernels in which a team of threads looks along some axes. Sums have an order that only the shapes decide."""

import math
from typing import NamedTuple

from demitasse.backends.builder import Builder
from demitasse.backends.cuda.table import kernel
from demitasse.backends.cuda.tasks import THREADS, Draft, blocks_for, c_type, literal, merged, offset
from demitasse.backends.placement import Placed
from demitasse.backends.steps import Step
from demitasse.core import layout
from demitasse.core.graph import Node
from demitasse.core.spec import bool_, float32, float64, int64
from demitasse.ops.loss import CLAMPED_LOSS, Softmax, SoftmaxLoss, SoftmaxLossGradient
from demitasse.ops.reduce import Argmax, Reduce

_WARP = 32
_SHARE = 4  # elements for each member, up to which a team is not made larger
_FEW_BLOCKS, _LONG_SHARE = 128, 64  # with fewer blocks and longer shares, lines are cut into parts


class _Teams(NamedTuple):
    """How a block's threads are dealt to lines."""

    members: int
    step: int  # between the members of a team

    @classmethod
    def of(cls, lines: int, length: int, is_contiguous: bool) -> "_Teams":
        """Neighbouring threads read neighbouring elements: of one line if it is contiguous, else of several."""
        side_by_side = 1 if is_contiguous else min(_WARP, 1 << (lines - 1).bit_length())
        members = min(THREADS // side_by_side, 1 << (blocks_for(length, _SHARE) - 1).bit_length())
        return cls(members, 1 if is_contiguous else THREADS // members)

    def blocks(self, lines: int) -> int:
        return blocks_for(lines, THREADS // self.members)

    def start(self, lines: str, block: str = "block") -> str:
        """Define `member` and `line`. A team beyond the last line repeats that one, and is not `active`."""
        teams = THREADS // self.members
        team = f"thread / {self.members}" if self.step == 1 else f"thread % {self.step}"
        return f"""const Index member = thread / {self.step} % {self.members}, team = {block} * {teams} + {team};
const bool active = team < {lines};
const Index line = active ? team : {lines} - 1;
"""

    def join(self, name: str, how: str) -> str:
        return f"{name} = across<{self.members}, {self.step}>({name}, {how}());\n"


def _reduce(builder: Builder, kind: str, x: Placed, axes: tuple[int, ...], y: Placed, divisor: int) -> None:
    """`y` has the kept axes, in the order in which they lie in `x`."""
    order = layout.order_of(x.strides)
    across, along = (
        merged([x.shape[axis] for axis in chosen], [x.strides[axis] for axis in chosen])
        for chosen in ([axis for axis in order if axis not in axes], [axis for axis in order if axis in axes])
    )
    lines, length = (math.prod(size for size, _ in each) for each in (across, along))
    teams = _Teams.of(lines, length, not across or not along or along[-1][1] < across[-1][1])
    parts = min(_FEW_BLOCKS // teams.blocks(lines), length // teams.members // _LONG_SHARE) if kind != "argmax" else 1
    wide = (float64 if x.dtype.kind == "f" else int64) if kind == "sum" else x.dtype
    target = y if parts < 2 else Placed.new((parts, lines), wide, layout.dense((parts, lines)))

    draft = Draft()
    source, count, end = draft.reads(x), draft.number(lines), draft.number(length)
    cuts = draft.number(parts) if parts > 1 else "1"
    element, first = f"from[{offset('k', along)}]", "from[0]"
    if kind == "argmax":
        held, element, first = f"Ranked<{c_type(wide)}>", f"{{{element}, k}}", f"{{{first}, 0}}"
    else:
        held, element, first = c_type(wide), f"({element})", "0" if kind == "sum" else first
    result = "held.place" if kind == "argmax" else "held"
    if parts < 2 and divisor > 1:
        result += f" / {draft.number(divisor)}"
    text = f"""{teams.start(count, f"block / {cuts}")}const Index part = block % {cuts};
const auto* const from = {source} + ({offset("line", across)});
{held} held = {first};
for (Index k = part * {teams.members} + member; k < {end}; k += {cuts} * {teams.members})
  held = {kind.title()}()(held, {held}{element});
{teams.join("held", kind.title())}if (active && member == 0)
  {draft.writes(target)}[part * {count} + line] = {result};"""
    draft.launch(builder, kind, text, teams.blocks(lines) * max(parts, 1))
    if parts > 1:
        _reduce(builder, kind, target, (0,), y, divisor)


@kernel(Reduce, Argmax, when=lambda node: node.inputs[0].dtype != bool_)
def _reduction(builder: Builder, node: Node, step: Step) -> None:
    op, x, (y,) = node.op, builder.place(node.inputs[0]), node.outputs
    assert isinstance(op, Reduce | Argmax)
    axes = op.axes if isinstance(op, Reduce) else (op.axis,)
    kept = [axis - sum(other < axis for other in axes) for axis in layout.order_of(x.strides) if axis not in axes]
    kind, divisor = ("sum", math.prod(x.shape[axis] for axis in axes)) if op.name == "mean" else (op.name, 1)
    _reduce(builder, kind, x, axes, builder.output(y, layout.dense(y.shape, kept)), divisor)


def finish_sums(builder: Builder, partials: list[Placed], outputs: list[Placed], samples: int) -> None:
    """Add up a sweep's partial sums. Two are of values and of their squares, and make the mean and the variance."""
    (length, channels), teams, draft = partials[0].shape, _Teams(_WARP, THREADS // _WARP), Draft()
    count, end = draft.number(channels), draft.number(length)
    text = teams.start(count)
    for number, source in enumerate(map(draft.reads, partials)):
        text += f"""double sum{number} = 0;
for (Index k = member; k < {end}; k += {teams.members}) sum{number} += {source}[k * {count} + line];
{teams.join(f"sum{number}", "Sum")}"""
    results = ["sum0"]
    if len(partials) > 1:
        divisor = draft.number(samples)
        text += f"const double mean = sum0 / {divisor};\n"
        results = ["mean", f"maximum(sum1 / {divisor} - mean * mean, 0.0)"]
    for y, result in zip(outputs, results, strict=True):
        text += f"if (active && member == 0) {draft.writes(y)}[line] = float({result});\n"
    draft.launch(builder, "channel_sums", text, teams.blocks(channels))


@kernel(Softmax, SoftmaxLoss, SoftmaxLossGradient)
def _softmax(builder: Builder, node: Node, step: Step) -> None:
    (logits, *rest), (y,), op = node.inputs, node.outputs, node.op
    classes, pixels, draft = logits.shape[1], logits.spec.size // logits.shape[1], Draft()
    teams = _Teams.of(pixels, classes, is_contiguous=True)
    each_class = f"for (Index k = member; k < {classes}; k += {teams.members})"
    source = draft.reads(builder.pixels(logits))
    text = f"""{teams.start(draft.number(pixels))}const float* const x = {source} + line * {classes};
float top = x[0], total = 0;
{each_class} top = maximum(top, x[k]);
{teams.join("top", "Max")}{each_class} total += expf(x[k] - top);
{teams.join("total", "Sum")}if (!active) return;
"""
    for name, placed in zip(["label", "seed"], map(builder.place, rest), strict=False):
        text += f"const auto {name} = {draft.reads(placed)}[{offset('line', merged(placed.shape, placed.strides))}];\n"
    if rest:  # a float loses its fraction
        text += f"const Index chosen = label > -1 && label < {classes} ? Index(label) : -1;\n"
    if isinstance(op, SoftmaxLoss):
        loss = "chosen < 0 ? 0.f : logf(total) - (x[chosen] - top)"
        loss = f"minimum({loss}, {literal(CLAMPED_LOSS, float32)})" if op.clamp else loss
        text += f"if (member == 0) {draft.writes(builder.output(y))}[line] = {loss};"
    else:
        value = "expf(x[k] - top) / total"
        value = f"chosen < 0 ? 0.f : seed * ({value} - float(k == chosen))" if rest else value
        target = draft.writes(builder.output(y, layout.channels_last(y.shape)))
        text += f"{each_class} {target}[line * {classes} + k] = {value};"
    draft.launch(builder, op.name, text, teams.blocks(pixels))
