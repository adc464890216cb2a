"""Kernels that walk along ragged sequences."""

from typing import Any

from demitasse.backends.builder import Builder
from demitasse.backends.cpu.convolution import PANEL
from demitasse.backends.cpu.table import kernel
from demitasse.backends.placement import Placed
from demitasse.backends.steps import Step
from demitasse.core.graph import Node, Value
from demitasse.core.spec import float32
from demitasse.ops.crf import CrfLoss, CrfLossGradient, Viterbi
from demitasse.ops.gru import Gru, GruGradient
from demitasse.ops.lstm import Lstm, LstmGradient
from demitasse.ops.sequence import SequenceArgmax

_ACTIVATIONS = ("identity", "sigmoid", "tanh", "relu")  # as csrc/recurrence.h numbers them


def _arguments(builder: Builder, node: Node, inputs: str, outputs: str, transposed: bool = False) -> dict[str, Any]:
    """Place a node's values under the given names. Any may be missing from the end, and weights are packed."""
    found: dict[str, Any] = {"rows": node.inputs[0].shape[0]}
    for name, x in zip(inputs.split(), node.inputs, strict=False):
        found[name] = _packed(builder, x, transposed) if name.endswith("weight") else builder.rows(x)
    found["sequences"] = found["offsets"].shape[0] - 1
    return found | dict(zip(outputs.split(), map(builder.output, node.outputs), strict=False))


def _packed(builder: Builder, weight: Value, transposed: bool) -> Placed:
    """Each gate's square of a weight, in panels."""
    placed, (units, columns) = builder.place(weight), weight.shape
    down, across = placed.strides
    packed = Placed.new((columns * -(-units // PANEL) * PANEL,), float32, (1,))
    strides = [units * across, down, 0, across] if transposed else [units * across, across, 0, down]
    builder.launch("pack", sizes=[columns // units, units, 1, units], strides=strides, weights=placed, packed=packed)
    return packed


def _launch_recurrence(builder: Builder, node: Node, op: Lstm | Gru, arguments: dict[str, Any]) -> None:
    activations = dict(zip(["gate", "candidate", "squash"], map(_ACTIVATIONS.index, op.activations), strict=False))
    units = arguments["first_hidden"].shape[1]
    builder.launch(node.op.name, units=units, reverse=op.reverse, **activations, **arguments)


@kernel(Lstm, LstmGradient)
def _lstm(builder: Builder, node: Node, step: Step) -> None:
    op, shared = node.op, "offsets weight first_hidden first_cell"
    if isinstance(op, LstmGradient):
        inputs = f"hidden cell gates {shared} {'peepholes' * op.peepholes} hidden_seeds cell_seeds"
        outputs = "for_input earlier for_hidden for_cell shares"
        arguments, op = _arguments(builder, node, inputs, outputs, transposed=True), op.forward
    else:
        arguments = _arguments(builder, node, f"input {shared} peepholes", "hidden cell gates")
    assert isinstance(op, Lstm)
    _launch_recurrence(builder, node, op, {"places": list(map(op.order.index, "ifgo")), **arguments})


@kernel(Gru, GruGradient)
def _gru(builder: Builder, node: Node, step: Step) -> None:
    op, shared = node.op, "offsets gate_weight candidate_weight first_hidden"
    if isinstance(op, GruGradient):
        inputs, outputs = f"hidden gates {shared} seeds", "for_input earlier reset for_hidden"
        arguments, op = _arguments(builder, node, inputs, outputs, transposed=True), op.forward
    else:
        arguments = _arguments(builder, node, f"input {shared}", "hidden gates")
    assert isinstance(op, Gru)
    options = {"update_place": op.order.index("u"), "update_keeps": op.update_keeps}
    _launch_recurrence(builder, node, op, options | arguments)


@kernel(CrfLoss, CrfLossGradient, Viterbi)
def _crf(builder: Builder, node: Node, step: Step) -> None:
    outputs = "for_scores for_start for_end for_transitions" if isinstance(node.op, CrfLossGradient) else "output"
    arguments = _arguments(builder, node, "scores offsets start end transitions labels seeds", outputs)
    builder.launch(node.op.name, tags=node.inputs[0].shape[1], **arguments)


@kernel(SequenceArgmax)
def _sequence_argmax(builder: Builder, node: Node, step: Step) -> None:
    builder.launch(node.op.name, width=node.inputs[0].shape[1], **_arguments(builder, node, "input offsets", "output"))
