"""The training loop."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from demitasse import ops
from demitasse.compiler.compiled import Training
from demitasse.core import trace
from demitasse.core.context import locating, record
from demitasse.core.errors import ArgumentError, DataError, DTypeError, NonFiniteError
from demitasse.core.rows import Gradient
from demitasse.core.tensor import Tensor
from demitasse.core.variable import Variable
from demitasse.io.tensor_files import PathLike
from demitasse.ops.rules import whole_number
from demitasse.paddle.processes import ONE_THREAD
from demitasse.paddle.reader.protocol import one_pass, require_reader
from demitasse.paddle.unsupported import NotSupportedError, refusing
from demitasse.paddle.v2 import checkpoints, event, graph, tallies
from demitasse.paddle.v2.catalog.draft import require_layer
from demitasse.paddle.v2.feeding import Feeder, Feeding, is_list
from demitasse.paddle.v2.graph import Node
from demitasse.paddle.v2.machine import Machine
from demitasse.paddle.v2.optimizer import Optimizer
from demitasse.paddle.v2.output import Output
from demitasse.paddle.v2.parameters import Parameters
from demitasse.paddle.v2.topology import Layers, Topology
from demitasse.paddle.v2.updates import Updater
from demitasse.ranks import aligning
from demitasse.ranks.collectives import combined
from demitasse.ranks.joining import group, together
from demitasse.ranks.shares import Share
from demitasse.train.step import gradients_of

__all__ = ["SGD"]
__getattr__ = refusing(__name__, __all__)

Reader = Callable[[], Iterable[Sequence[Any]]]
Observed = list[list[Output]]  # each evaluator's inputs
Totals = list[Any]  # and what each has counted of them


class _Tallies:
    """Every evaluator's totals, over a batch or a pass."""

    def __init__(self, evaluators: Sequence[graph.Evaluator]) -> None:
        self._evaluators, self._tallies = evaluators, [evaluator.start() for evaluator in evaluators]

    def totals_of(self, observed: Observed) -> Totals:
        tallies = [evaluator.start() for evaluator in self._evaluators]
        for tally, outputs in zip(tallies, observed, strict=True):
            tally.add(*outputs)
        return [tally._total for tally in tallies]

    def add(self, parts: Iterable[Totals]) -> "_Tallies":
        """Count the parts of a batch, and return its own totals."""
        batch = _Tallies(self._evaluators)
        for totals in parts:
            for whole, tally, total in zip(self._tallies, batch._tallies, totals, strict=True):
                whole.merge(total)
                tally.merge(total)
        return batch

    def metrics(self) -> dict[str, float]:
        """Two costs both add `classification_error_evaluator`, so a repeated key gets a number."""
        found: dict[str, float] = {}
        for place, tally in enumerate(self._tallies):
            for key, value in tally.metrics().items():
                found[f"{key}_{place}" if key in found else key] = value
        return found


class SGD:
    """Trains `parameters` to lower `cost`, a layer or a list of them. `extra_layers` run for their evaluators.

    On several ranks, each takes a share of every batch, and events tell of the whole.

    Despite its name it runs any optimizer, given as `update_equation`. The gradients are summed over a batch, though
    events report the mean cost.
    """

    def __init__(
        self,
        cost: Layers,
        parameters: Parameters,
        update_equation: Optimizer,
        extra_layers: Layers | None = None,
        is_local: bool = True,
        pserver_spec: str | None = None,
        use_etcd: bool = True,
    ) -> None:
        if not isinstance(update_equation, Optimizer):
            raise DTypeError(f"got update_equation={update_equation!r}, but needs one of paddle.optimizer's")
        if not is_local:
            raise NotSupportedError("is_local=False, for parameter servers, is not supported")
        topology = Topology(cost, extra_layers)
        with locating("trainer.SGD"):
            self._costs = [require_layer(layer) for layer in topology.layers]
        nodes = set(topology._nodes)
        self._evaluators = [e for e in graph.evaluators() if nodes.issuperset(e.inputs) or nodes.intersection(e.group)]
        topology = Topology(cost, [*topology._nodes, *(x for e in self._evaluators for x in e.inputs)])
        self._machine = machine = Machine(topology, parameters, graph.next_seed())
        self._updater = Updater(update_equation, machine.variables, machine.specs)
        self._parameters = parameters
        parameters._gradients = {}
        self._position, self._resumes, self._in_a_step = checkpoints.Position(), False, False
        self._ranks, self._counts = group(), True  # whether this rank's share of the batch at hand does
        self._differentiate = machine.prepared(self._gradients, Training)
        self._measure = machine.prepared(functools.partial(self._forward, training=False))

    def train(
        self,
        reader: Reader,
        num_passes: int = 1,
        event_handler: Callable[[Any], Any] | None = None,
        feeding: Feeding = None,
    ) -> None:
        """Train on the batches of `reader()`, called for each pass. `feeding` gives each data layer's column."""
        require_reader(reader, "trainer.train")
        if not (event_handler is None or callable(event_handler)):
            raise DTypeError(f"got event_handler={event_handler!r}, but needs a function of one event")
        with together():
            self._train(reader, num_passes, event_handler or (lambda event: None), self._machine.feeder(feeding))

    def _train(self, reader: Reader, num_passes: int, notify: Callable[[Any], Any], feed: Feeder) -> None:
        self._align()
        reader()  # PaddlePaddle's check, which a reader that counts its calls relies on
        if not self._resumes:
            self._position = checkpoints.Position()
            self._updater.begin_training()
        self._resumes = False
        for pass_id in range(self._position.pass_id, whole_number(num_passes, "num_passes")):
            self._position.begin()
            notify(event.BeginPass(pass_id))
            totals = _Tallies(self._evaluators)
            position = self._position
            if self._ranks:
                aligning.align_generators(self._ranks)
            for batch_id, batch in enumerate(position.remaining(_batches(reader, f"pass {pass_id}")), position.batches):
                notify(event.BeginIteration(pass_id, batch_id))
                if self._ranks and not batch_id:
                    aligning.warn_if_different(self._ranks, batch, ONE_THREAD)
                try:
                    cost, observed, gradients = self._differentiate(feed(self._share_of(batch)))
                except NonFiniteError as error:
                    raise NonFiniteError(f"pass {pass_id}, batch {batch_id}: {error}") from None
                self._parameters._gradients = gradients
                self._in_a_step = True
                try:
                    notify(event.EndForwardBackward(pass_id, batch_id))
                finally:
                    self._in_a_step = False
                self._updater.apply(gradients, len(batch), pass_id)
                position.batches += 1
                total, tallied = self._counted(cost, observed, totals)
                notify(event.EndIteration(pass_id, batch_id, total / len(batch), tallied.metrics()))
            self._updater.end_pass()
            self._align()
            self._position = checkpoints.Position(pass_id + 1)
            notify(event.EndPass(pass_id, totals.metrics()))

    def test(self, reader: Reader, feeding: Feeding = None) -> event.TestResult:
        """The cost and the metrics over the batches of `reader()`, in test mode."""
        require_reader(reader, "trainer.test")
        feed, totals = self._machine.feeder(feeding), _Tallies(self._evaluators)
        total, samples = 0.0, 0
        with together():
            self._align()
            for batch in _batches(reader, "the test"):
                if self._ranks and not samples:
                    aligning.warn_if_different(self._ranks, batch, ONE_THREAD)
                cost, observed = self._measure(feed(self._share_of(batch)))
                total, samples = total + self._counted(cost, observed, totals)[0], samples + len(batch)
        return event.TestResult(total / samples, totals.metrics())

    def save_parameter_to_tar(self, f: Any) -> None:
        """Write the parameters, or their averages if the optimizer has a ModelAverage."""
        self._parameters._write_tar(f, self._updater.averages())

    def save_checkpoint(self, path: PathLike) -> None:
        """Write the parameters, the optimizer's state and the place in the data. An event handler may call it."""
        if self._in_a_step:
            raise ArgumentError("save_checkpoint was called in the middle of a step; call it at EndIteration instead")
        checkpoints.save(path, self._state(), self._updater, self._position)

    def load_checkpoint(self, path: PathLike) -> None:
        """Make the next `train` go on from there, up to `num_passes` in all."""
        self._position, self._resumes = checkpoints.load(path, self._state(), self._updater), True

    def _align(self) -> None:
        """Take the first rank's weights and batch-norm statistics."""
        if self._ranks:
            layers = [
                f"the layer {node.name} ({node.kind}, {node.activation})" for node in self._machine.topology._nodes
            ]
            behind = f"{self._position.pass_id} passes and {self._position.batches} batches behind it"
            aligning.align(self._ranks, self._state(), [*layers, behind])

    def _share_of(self, batch: Any) -> Any:
        if self._ranks is None:
            return batch
        if not is_list(batch):
            return batch  # for the feeder to explain
        share = Share.of(len(batch), self._ranks.rank, self._ranks.count)
        self._counts = share.counts
        return list(itertools.islice(batch, share.run.start, share.run.stop))

    def _counted(self, cost: Tensor, observed: Observed, totals: _Tallies) -> tuple[float, _Tallies]:
        """The whole batch's cost and tallies, which are added to `totals`."""
        own = (float(cost), totals.totals_of(observed)) if self._counts else None
        each = aligning.end_step(self._ranks, [self._machine._stream], own) if self._ranks else [own]
        costs, parts = zip(*filter(None, each), strict=True)
        return sum(costs), totals.add(parts)

    def _state(self) -> dict[str, Variable]:
        return {"random": self._machine._stream, **{f"model/{n}": w for n, w in self._machine.variables.items()}}

    def _forward(self, inputs: list[Output], training: bool) -> tuple[Tensor, Observed]:
        known: dict[Node, Output] = self._machine.forward(inputs, training)
        cost = functools.reduce(ops.add, [known[layer].dense.sum() for layer in self._costs])
        return cost, [tallies.observed(each, known, cost) for each in self._evaluators]

    def _gradients(self, inputs: list[Output]) -> tuple[Tensor, Observed, dict[str, Gradient]]:
        with record():
            cost, observed = self._forward(inputs, training=True)
        moved = {w: name for name, w in self._machine.variables.items() if not self._machine.specs[name].is_static}
        if not (gradients := gradients_of(cost, moved)):
            raise ArgumentError("the cost has no gradient for any parameter that is not static, so nothing is learnt")
        if self._ranks:  # the cost is a sum over the batch
            gradients = combined(self._ranks, gradients, trace.feed(lambda _: np.array(self._counts, np.float32), self))
        return cost, observed, {moved[w]: g for w, g in gradients.items()}


def _batches(reader: Reader, what: str) -> Iterator[Sequence[Any]]:
    empty = True
    for batch in one_pass(reader, "the trainer"):
        empty = False
        yield batch
    if empty:
        raise DataError(f"the reader gave no batch for {what}; each call of a reader must start a new iteration")
