"""Learning rates that change with the number of runs. In dygraph mode each gives an object for the optimizer."""

import numbers
from collections.abc import Callable, Sequence
from typing import Any

from demitasse.core.errors import ArgumentError, DTypeError
from demitasse.paddle.fluid.catalog import decay_formulas as formulas
from demitasse.paddle.fluid.catalog.blocks import static_helper
from demitasse.paddle.fluid.catalog.branches import Switch
from demitasse.paddle.fluid.catalog.creation import assign, cast, fill_constant
from demitasse.paddle.fluid.catalog.decay_formulas import Rate
from demitasse.paddle.fluid.catalog.sources import create_global_var
from demitasse.paddle.fluid.dygraph import learning_rate_scheduler as classes
from demitasse.paddle.fluid.graph.defaults import default_main_program, in_dygraph_mode
from demitasse.paddle.fluid.graph.dtypes import VarType
from demitasse.paddle.fluid.graph.variables import Variable
from demitasse.paddle.fluid.initializer import Constant
from demitasse.paddle.fluid.layer_helper import Var
from demitasse.paddle.unsupported import refusing

__all__ = [
    "cosine_decay",
    "exponential_decay",
    "inverse_time_decay",
    "linear_lr_warmup",
    "natural_exp_decay",
    "noam_decay",
    "piecewise_decay",
    "polynomial_decay",
]
__getattr__ = refusing(__name__, __all__)

_COUNTER = "@LR_DECAY_COUNTER@"


def _decay_step_counter(begin: int = 0) -> Var:
    """The number of this run, from `begin`, as float32. A program has one count, whose first user sets `begin`."""
    helper = static_helper("global_step_counter", None, "for")
    block = helper.main_program.global_block()
    if not block.has_var(_COUNTER):
        counter = helper.create_global_variable(True, name=_COUNTER, shape=[1], dtype="int64", stop_gradient=True)
        helper.set_variable_initializer(counter, Constant(begin - 1))
        block._prepend_op("increment", {"X": counter}, {"Out": counter}, {"step": 1.0})
    return cast(block.var(_COUNTER), "float32")


def _require_positive(schedule: str, **counts: Any) -> None:
    for name, count in counts.items():
        if not isinstance(count, numbers.Real | Variable):
            raise DTypeError(f"{schedule} got {name}={count!r}, but needs a number")
        if isinstance(count, numbers.Real) and not float(count) > 0:
            raise ArgumentError(f"{schedule} got {name}={count}, but needs a number above 0")


def _scheduled(formula: Callable[..., Rate], *arguments: Any, begin: int = 0) -> Var:
    with default_main_program()._lr_schedule_guard():
        return formula(_decay_step_counter(begin), *arguments)


def exponential_decay(learning_rate: Rate, decay_steps: int, decay_rate: float, staircase: bool = False) -> Any:
    """learning_rate * decay_rate ** (step / decay_steps). `staircase` rounds the quotient down."""
    _require_positive("exponential_decay", decay_steps=decay_steps)
    arguments = learning_rate, decay_steps, decay_rate, staircase
    return classes.ExponentialDecay(*arguments) if in_dygraph_mode() else _scheduled(formulas.exponential, *arguments)


def natural_exp_decay(learning_rate: Rate, decay_steps: int, decay_rate: float, staircase: bool = False) -> Any:
    """learning_rate * exp(-decay_rate * step / decay_steps). `staircase` rounds the quotient down."""
    _require_positive("natural_exp_decay", decay_steps=decay_steps)
    arguments = learning_rate, decay_steps, decay_rate, staircase
    return classes.NaturalExpDecay(*arguments) if in_dygraph_mode() else _scheduled(formulas.natural_exp, *arguments)


def inverse_time_decay(learning_rate: Rate, decay_steps: int, decay_rate: float, staircase: bool = False) -> Any:
    """learning_rate / (1 + decay_rate * step / decay_steps). `staircase` rounds the quotient down."""
    _require_positive("inverse_time_decay", decay_steps=decay_steps)
    arguments = learning_rate, decay_steps, decay_rate, staircase
    if in_dygraph_mode():
        return classes.InverseTimeDecay(*arguments)
    return _scheduled(formulas.inverse_time, *arguments)


def polynomial_decay(
    learning_rate: Rate, decay_steps: int, end_learning_rate: float = 0.0001, power: float = 1.0, cycle: bool = False
) -> Any:
    """Falls to `end_learning_rate` as (1 - step / decay_steps) ** power. With `cycle` it does so repeatedly."""
    _require_positive("polynomial_decay", decay_steps=decay_steps)
    arguments = learning_rate, decay_steps, end_learning_rate, power, cycle
    return classes.PolynomialDecay(*arguments) if in_dygraph_mode() else _scheduled(formulas.polynomial, *arguments)


def cosine_decay(learning_rate: Rate, step_each_epoch: int, epochs: int) -> Any:
    """learning_rate * (cos(pi * epoch / epochs) + 1) / 2, for whole epochs."""
    _require_positive("cosine_decay", step_each_epoch=step_each_epoch, epochs=epochs)
    arguments = learning_rate, step_each_epoch, epochs
    return classes.CosineDecay(*arguments) if in_dygraph_mode() else _scheduled(formulas.cosine, *arguments)


def noam_decay(d_model: Any, warmup_steps: Any, learning_rate: Rate = 1.0) -> Any:
    """learning_rate * d_model ** -0.5 * min(step ** -0.5, step * warmup_steps ** -1.5), with steps from 1."""
    _require_positive("noam_decay", d_model=d_model, warmup_steps=warmup_steps)
    if in_dygraph_mode():
        return classes.NoamDecay(d_model, warmup_steps, learning_rate=learning_rate)
    return _scheduled(formulas.noam, learning_rate, d_model, warmup_steps, begin=1)


def piecewise_decay(boundaries: Sequence[int], values: Sequence[float]) -> Any:
    """`values[i]` for the first i with step < boundaries[i], or else the last value."""
    if len(values) != len(boundaries) + 1:
        counts = f"{len(boundaries)} boundaries and {len(values)} values"
        raise ArgumentError(f"piecewise_decay got {counts}, but needs one value more than boundaries")
    if in_dygraph_mode():
        return classes.PiecewiseDecay(boundaries, values, 0)
    pieces = [lambda step, value=value: value for value in values]
    return _scheduled(_in_pieces, "learning_rate", VarType.FP32, boundaries, pieces)


def linear_lr_warmup(learning_rate: Rate, warmup_steps: int, start_lr: float, end_lr: float) -> Any:
    """A line from `start_lr` towards `end_lr` for `warmup_steps`, then `learning_rate`, which may be a schedule."""
    if in_dygraph_mode():
        return classes.LinearLrWarmup(learning_rate, warmup_steps, start_lr, end_lr)
    dtype = learning_rate.dtype if isinstance(learning_rate, Variable) else VarType.FP32
    pieces = [lambda step: formulas.warmup(step, warmup_steps or 1, start_lr, end_lr), lambda step: learning_rate]
    return _scheduled(_in_pieces, "learning_rate_warmup", dtype, [warmup_steps], pieces)


def _in_pieces(
    step: Var, name: str, dtype: VarType, boundaries: Sequence[float], pieces: Sequence[Callable[[Var], Rate]]
) -> Var:
    """Checkpoints hold the rate under `name`. A program's second schedule of one kind must not overwrite it."""
    if default_main_program().global_block().has_var(name):
        rate = fill_constant([1], dtype, 0.0)
    else:
        rate = create_global_var([1], 0.0, dtype, persistable=True, name=name)
    with Switch() as switch:
        for boundary, piece in zip([*boundaries, float("inf")], pieces, strict=True):
            with switch.case(step < float(boundary)):
                value = piece(step)
                assign(cast(value, dtype) if isinstance(value, Variable) else fill_constant([1], dtype, value), rate)
    return rate
