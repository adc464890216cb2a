"""A Solver trains a net: it goes forward and back, updates, tests and takes snapshots."""

import functools
import math
import operator
import os
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar

from demitasse.caffe import cautions, debugging, log, rates, settings, snapshots, solver_nets
from demitasse.caffe.errors import SettingError, UsageError, suggestion
from demitasse.caffe.files.definitions import read_solver
from demitasse.caffe.files.extensions import extended
from demitasse.caffe.files.text import parse_file
from demitasse.caffe.net import Net
from demitasse.caffe.net_core import Path
from demitasse.caffe.registry import TYPES
from demitasse.caffe.team import Team
from demitasse.caffe.updates import Updater
from demitasse.core.errors import DemitasseError, NonFiniteError, RangeError
from demitasse.core.observe import observe
from demitasse.core.tensor import Tensor, tensor
from demitasse.core.variable import transaction
from demitasse.core.wording import a_type
from demitasse.optim.stages import GRADIENT_NORM
from demitasse.ranks.aligning import require_same_update
from demitasse.ranks.joining import group, is_follower, together


class Solver:
    """The base of the six solvers. Each takes a solver file or a SolverParameter, and ignores its `type`.

    `requested_action`, if set, is asked after each iteration and during tests, and may answer "stop" or "snapshot".
    """

    type: ClassVar[str] = "SGD"
    _team: Team | None

    def __init__(self, source: Any) -> None:
        self._start(read_settings(source), source)

    def _start(self, param: Any, source: Any) -> None:
        self.param, self._team = param, None
        group()  # so that only the first rank logs
        with _naming(source):
            _check(param)
        if param.random_seed >= 0:
            settings.set_random_seed(param.random_seed)
        self.net, self.test_nets = solver_nets.make_nets(param)
        with _naming(source):
            self._updater = Updater(self.type, param, self.net._assembly.parameters.learnables)
        self.requested_action: Callable[[], str | None] = lambda: None
        self._iter = self._current_step = 0
        self._callbacks: list[tuple[Callable[[], object], Callable[[], object]]] = []
        self._losses: deque[float] = deque()
        self._last_display = (0, time.perf_counter())
        self._stopped = self._has_started = False
        for net in self.test_nets:  # the first test comes before any statistics
            net._execution.checks_statistics = False
        self._join()
        log.info("Solver scaffolding done.")

    def _join(self) -> None:
        if self._team is None and (ranks := group()):
            self._team = Team(ranks, self.net)
            self._team.align(self._iter)

    @property
    def iter(self) -> int:
        """The number of updates so far."""
        return self._iter

    @property
    def lr(self) -> float:
        """The rate of the next update. To change it, set `param.base_lr`."""
        return rates.rate_at(self.param, self._iter, rates.steps_down(self.param, self._iter, self._current_step))

    def add_callback(self, on_start: Callable[[], object], on_gradients_ready: Any = None) -> None:
        """Call the first before each iteration, and the second once the diffs hold this rank's gradients."""
        if getattr(on_start, "_is_built_in", False):  # NCCL
            return
        if not (callable(on_start) and callable(on_gradients_ready)):
            raise UsageError("add_callback needs two functions without arguments")
        self._callbacks.append((on_start, on_gradients_ready))

    def share_weights(self, net: Net) -> None:
        """Make another net use the very weights of the training net."""
        if not isinstance(net, Net):
            raise UsageError(f"got {a_type(net)} to share weights with, but needs a Net")
        net.share_trained_layers_with(self.net)

    def step(self, iters: int) -> None:
        """Train for this many iterations, with the tests and snapshots that fall due."""
        with together():
            self._step(self._iter + operator.index(iters))

    def _step(self, end: int) -> None:
        param = self.param
        self._losses, self._stopped = deque(maxlen=param.average_loss), False
        self._last_display = (self._last_display[0], time.perf_counter())
        while self._iter < end and not self._stopped:
            self.net.clear_param_diffs()
            if self._is_due(param.test_interval) and (self._iter or param.test_initialization):
                self._test_all()
                if self._stopped:
                    break
            self._iterate()
            request = self._team.end_iteration(self._request()) if self._team else self._request()
            if self._is_due(param.snapshot) or request == "snapshot":
                self.snapshot()
            self._stopped = request == "stop"

    def solve(self, resume_file: Path | None = None) -> None:
        """Train up to `max_iter`, from a solver state if one is given."""
        param = self.param
        if param.snapshot_after_train:
            snapshots.check_prefix(param)
        log.info(f"Solving {self.net.name}")
        log.info(f"Learning Rate Policy: {param.lr_policy}")
        if resume_file is not None:
            log.info(f"Restoring previous solver status from {resume_file}")
            self.restore(resume_file)
        start = self._iter
        self.step(param.max_iter - self._iter)
        if param.snapshot_after_train and not (self._is_due(param.snapshot) and self._iter > start):
            self.snapshot()
        if self._stopped:
            return log.info("Optimization stopped early.")
        if self._is_due(param.display):
            self._losses.append(self._mean(self.net.forward_from(0)))
            log.info(f"Iteration {self._iter}, loss = {self._smoothed_loss():g}")
        if self._is_due(param.test_interval):
            self._test_all()
        log.info("Optimization Done.")

    def apply_update(self) -> None:
        """Update the weights by the gradients in their diffs, and count an iteration."""
        with together():
            self._update(Updater.apply_diffs)

    def snapshot(self) -> None:
        """Write `{snapshot_prefix}_iter_{iter}.caffemodel` and `.solverstate`."""
        nets = [self.net, *self.test_nets]
        others = self._team.states_of_others if self._team else {}
        snapshots.write(self.param, nets, self._fresh_updater(), self._iter, self._current_step, others)

    def restore(self, state_file: Path) -> None:
        """Go on from a solver state and the weights that it names."""
        state = snapshots.restore(state_file, [self.net, *self.test_nets], self._fresh_updater())
        self._iter, self._current_step = state.iter, state.current_step
        self._last_display = (state.iter, time.perf_counter())
        if self._team:
            self._team.resume(state.iter, state.progress)

    def _request(self) -> str | None:
        if (request := self.requested_action()) and request not in ("stop", "snapshot"):
            raise UsageError(f"requested_action answered {request!r}, but needs to answer 'stop', 'snapshot' or None")
        return request

    def _is_due(self, interval: int) -> bool:
        return interval != 0 and self._iter % interval == 0

    def _smoothed_loss(self) -> float:
        return sum(self._losses) / len(self._losses)

    def _fresh_updater(self) -> Updater:
        """A script may have changed the settings, or made the net share another's weights."""
        if not self._updater.serves(self.param):
            history = self._updater.history()
            self._updater = Updater(self.type, self.param, self.net._assembly.parameters.learnables)
            self._updater.restore(history, self._iter)
        return self._updater

    def _iterate(self) -> None:
        for on_start, _ in self._callbacks:
            on_start()
        if not self._has_started:
            self._has_started = True
            if self._team:  # a script may have set weights since
                self._team.align_weights(self._iter)
            cautions.of_zero_weights(self.net._assembly.parameters.learnables)
        param, execution = self.param, self.net._execution
        if param.debug_info:
            execution.debug_info = self._is_due(param.display)
        try:
            is_one_plan = param.iter_size == 1 and not self._callbacks and execution.can_update()
            if self._team.all_can(is_one_plan) if self._team else is_one_plan:
                return self._update(self._train)
            with transaction():  # statistics too stay as they were, if the loss is not finite
                loss = sum(execution.forward_backward() for _ in range(param.iter_size)) / param.iter_size
                if not math.isfinite(loss):
                    origin = f". It first appears in layer {bad}" if (bad := execution.first_non_finite()) else ""
                    raise NonFiniteError(f"the loss is {loss}, but needs to be finite{origin}")
            self._note_loss(loss)
            for _, on_gradients_ready in self._callbacks:
                on_gradients_ready()
            self.apply_update()
        except (NonFiniteError, RangeError) as error:
            raise type(error)(f"iteration {self._iter} stopped before its update: {error}") from None

    def _train(self, updater: Updater) -> None:
        """Forward, backward and the update, in one plan."""
        execution, display = self.net._execution, self.param.display
        execution.train(updater)
        if display and -self._iter % display < self.param.average_loss:  # no other loss reaches the log
            self._note_loss(execution.loss(execution.everything))

    def _update(self, make: Callable[[Updater], None]) -> None:
        """Have one update made, and keep the books."""
        if self._team is None and (count := settings.solver_count()) > 1:
            raise UsageError(f"this is one of {count} solvers, but would train alone; join it with caffe.NCCL")
        param, updater = self.param, self._fresh_updater()
        steps = rates.steps_down(param, self._iter, self._current_step)
        updater.optimizer.rate = rate = rates.rate_at(param, self._iter, steps)
        if self._team:
            require_same_update(self._team.ranks, (), lambda: rate)
        if (limit := param.clip_gradients) < 0:
            make(updater)
        else:
            with observe(GRADIENT_NORM) as observed:
                make(updater)
        updater.leave_update_in_diffs()
        if steps != self._current_step and param.lr_policy == "multistep":
            log.info(f"MultiStep Status: Iteration {self._iter}, step = {steps}")
        if self._is_due(param.display):
            log.info(f"Iteration {self._iter}, lr = {rate:g}")
        if limit >= 0 and observed and (norm := float(observed[GRADIENT_NORM])) > limit:
            clipped = f"(L2 norm {norm:g} > {limit:g}) by scale factor {limit / norm:g}"
            log.info(f"Gradient clipping: scaling down gradients {clipped}")
        if self.net.debug_info:
            debugging.after_update(self.net._assembly)
        self._iter, self._current_step = self._iter + 1, steps

    def _note_loss(self, loss: float) -> None:
        self._losses.append(self._mean(loss))
        if self._is_due(self.param.display):
            (earlier, then), now = self._last_display, time.perf_counter()
            self._last_display = (self._iter, now)
            pace = f"{(self._iter - earlier) / (now - then):g} iter/s, {now - then:g}s/{self.param.display} iters"
            log.info(f"Iteration {self._iter} ({pace}), loss = {self._smoothed_loss():g}")
            outputs = _outputs(self.net)
            if self._team:
                each = self._team.ranks.meet("logging the outputs", [output.numpy() for output in outputs])
                totals = functools.reduce(_added, ([*map(tensor, own)] for own in each))
                outputs = [total / len(each) for total in totals]
            _log_outputs("Train", self.net, outputs)

    def _mean(self, loss: float) -> float:
        each = self._team.ranks.meet("logging the loss", loss) if self._team else [loss]
        return sum(each) / len(each)

    def _test_all(self) -> None:
        for index, net in enumerate(() if is_follower() else self.test_nets):
            if not self._stopped:
                log.info(f"Iteration {self._iter}, Testing net (#{index})")
                net.share_trained_layers_with(self.net)
                self._test(net, self.param.test_iter[index])
        if self._team:
            self._stopped = self._team.ranks.meet("testing", self._stopped, unhurried=True)[0]

    def _test(self, net: Net, count: int) -> None:
        loss, totals = 0.0, list[Tensor]()
        for _ in range(count):
            if (request := self._request()) == "snapshot":
                self.snapshot()
            elif request == "stop":
                self._stopped = True
                return log.info("Test interrupted.")
            loss += net.forward_from(0)
            totals = _added(totals, _outputs(net))
        if count and self.param.test_compute_loss:
            log.info(f"Test loss: {loss / count:g}")
        if count:
            _log_outputs("Test", net, [total / count for total in totals])


def _outputs(net: Net) -> list[Tensor]:
    return [net._blobs[index]._value() for index in net._outputs]


def _added(totals: Sequence[Tensor], outputs: list[Tensor]) -> list[Tensor]:
    """An output whose size changes from batch to batch has no mean, so it is left out."""
    pairs = zip(totals, outputs, strict=False)
    return [a + b if a.shape == b.shape else a.reshape(-1)[:0] for a, b in pairs] or outputs


def _log_outputs(phase: str, net: Net, outputs: Sequence[Tensor]) -> None:
    elements = ((index, x) for index, output in zip(net._outputs, outputs, strict=True) for x in output.numpy().flat)
    for number, (index, value) in enumerate(elements):
        weight = net._blob_loss_weights[index]
        share = f" (* {weight:g} = {weight * float(value):g} loss)" if weight else ""
        log.info(f"    {phase} net output #{number}: {net._blob_names[index]} = {value:g}{share}")


def _check(param: Any) -> None:
    solver_nets.check_sources(param)
    for name in "average_loss", "iter_size":
        if getattr(param, name) < 1:
            raise SettingError(f"got `{name}: {getattr(param, name)}`, but needs at least 1", name)
    if param.HasField("lr_policy"):
        rates.check_policy(param)
    if param.snapshot:
        snapshots.check_prefix(param)


@contextmanager
def _naming(source: Any) -> Iterator[None]:
    try:
        yield
    except DemitasseError as error:
        place = os.fspath(source) if isinstance(source, Path) else "the solver"
        if isinstance(error, SettingError) and isinstance(source, Path) and os.path.isfile(source):
            entries = parse_file(source, extended("SolverParameter"))[1].all(error.field)
            place += f":{entries[0].line}" if entries else ""
        raise type(error)(f"{place}: {error}") from None


class SGDSolver(Solver):
    """Gradient descent with momentum.

    h = momentum * h + rate * g
    w -= h
    """


class NesterovSolver(SGDSolver):
    """Gradient descent with a momentum that looks one step ahead.

    h = momentum * h + rate * g
    w -= momentum * h + rate * g
    """

    type = "Nesterov"


class AdaGradSolver(SGDSolver):
    """Divides each gradient by the root of the sum of its squares so far.

    h += g^2
    w -= rate * g / (sqrt(h) + delta)
    """

    type = "AdaGrad"


class RMSPropSolver(SGDSolver):
    """Divides each gradient by the root of a moving average of its squares.

    h = rms_decay * h + (1 - rms_decay) * g^2
    w -= rate * g / (sqrt(h) + delta)
    """

    type = "RMSProp"


class AdaDeltaSolver(SGDSolver):
    """Scales g by the size of recent updates over that of recent gradients, which `momentum` averages.

    h = momentum * h + (1 - momentum) * g^2
    u = g * sqrt((d + delta) / (h + delta))
    d = momentum * d + (1 - momentum) * u^2
    w -= rate * u
    """

    type = "AdaDelta"


class AdamSolver(SGDSolver):
    """Divides the mean of g, kept by `momentum`, by the root of that of g^2, kept by `momentum2`.

    m = momentum * m + (1 - momentum) * g
    v = momentum2 * v + (1 - momentum2) * g^2
    w -= rate * sqrt(1 - momentum2^t) / (1 - momentum^t) * m / (sqrt(v) + delta)
    """

    type = "Adam"


_SOLVERS = {
    kind.type: kind for kind in (SGDSolver, NesterovSolver, AdaGradSolver, RMSPropSolver, AdaDeltaSolver, AdamSolver)
}


def get_solver(source: Any) -> Solver:
    """Return the solver of the `type` that a solver file or a SolverParameter gives."""
    return solver_of(read_settings(source), source)


def read_settings(source: Any) -> Any:
    param = read_solver(source, TYPES)
    if isinstance(source, Path):
        snapshots.complete_prefix(param, source)
    return param


def solver_of(param: Any, source: Any) -> Solver:
    """Errors name the `source` of the settings, if that is a file."""
    if param.type not in _SOLVERS:
        with _naming(source):
            known = f"{', '.join(_SOLVERS)}{suggestion(param.type, _SOLVERS)}"
            raise SettingError(f"got the type {param.type!r}, but needs one of {known}", "type")
    solver = object.__new__(_SOLVERS[param.type])
    solver._start(param, source)
    return solver
