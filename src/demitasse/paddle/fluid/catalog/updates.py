"""The operators that optimizers add, as chains of the engine's stages. They take a gradient of rows as it is."""

from typing import Any

import numpy as np

from demitasse import ops
from demitasse.core.errors import ShapeError
from demitasse.core.rows import Gradient, RowGradient, whole
from demitasse.core.tensor import Tensor
from demitasse.ops.embedding import merged
from demitasse.optim import stages as s
from demitasse.optim.pure import filtered, stepped
from demitasse.optim.variants import ScaleByAdaDeltaAhead, ScaleByAdamaxWithEpsilon, ScaleByAdamWithPowers
from demitasse.paddle.fluid.graph.lowering import Long, lowers

Updates = tuple[Any, ...]


def _number(x: Tensor, what: str, like: Tensor) -> Tensor:
    if x.size != 1:
        raise ShapeError(f"got {what} of shape {x.shape}, but needs one number")
    return x.reshape(()).astype(like.dtype)


def _rate(x: Tensor, like: Tensor) -> Tensor:
    return _number(x, "a learning rate", like)


def _beta(given: Tensor | None, attribute: float, like: Tensor) -> Tensor | float:
    """Rounded as its powers are, since 1 - beta is divided by 1 - beta^t."""
    return float(np.array(attribute, like.dtype)) if given is None else _number(given, "a beta", like)


@lowers("sgd", outputs="ParamOut", lod=None)
def _sgd(Param: Tensor, Grad: Gradient, LearningRate: Tensor) -> Updates:
    return stepped([s.ScaleByRate()], Param, Grad, _rate(LearningRate, Param))


@lowers("momentum", outputs="ParamOut VelocityOut", lod=None)
def _momentum(
    Param: Tensor, Grad: Gradient, Velocity: Tensor, LearningRate: Tensor, *, mu: float, use_nesterov: bool = False
) -> Updates:
    return stepped(
        [s.Momentum(mu, nesterov=use_nesterov), s.ScaleByRate()], Param, Grad, _rate(LearningRate, Param), [Velocity]
    )


@lowers("adagrad", outputs="ParamOut MomentOut", lod=None)
def _adagrad(Param: Tensor, Grad: Gradient, Moment: Tensor, LearningRate: Tensor, *, epsilon: float = 1e-6) -> Updates:
    return stepped([s.ScaleByAdaGrad(epsilon), s.ScaleByRate()], Param, Grad, _rate(LearningRate, Param), [Moment])


@lowers("adam", outputs="ParamOut Moment1Out Moment2Out Beta1PowOut Beta2PowOut", lod=None)
def _adam(
    Param: Tensor,
    Grad: Gradient,
    LearningRate: Tensor,
    Moment1: Tensor,
    Moment2: Tensor,
    Beta1Pow: Tensor,
    Beta2Pow: Tensor,
    Beta1Tensor: Tensor | None = None,
    Beta2Tensor: Tensor | None = None,
    *,
    beta1: float = 0.9,
    beta2: float = 0.999,
    epsilon: float = 1e-8,
    lazy_mode: bool = False,
    min_row_size_to_use_multithread: Long = 1000,
) -> Updates:
    betas = _beta(Beta1Tensor, beta1, Param), _beta(Beta2Tensor, beta2, Param)
    stage = ScaleByAdamWithPowers(betas, epsilon, ahead=isinstance(Grad, RowGradient))  # as 1.8.5's sparse kernel is
    slots = [Moment1, Moment2, *(_number(power, "a beta's power", Param) for power in (Beta1Pow, Beta2Pow))]
    results: Updates = stepped([stage, s.ScaleByRate()], Param, Grad, _rate(LearningRate, Param), slots, lazy=lazy_mode)
    return *results[:3], *(power.reshape((1,)) for power in results[3:])


@lowers("adamax", outputs="ParamOut MomentOut InfNormOut", lod=None)
def _adamax(
    Param: Tensor,
    Grad: Gradient,
    LearningRate: Tensor,
    Moment: Tensor,
    InfNorm: Tensor,
    Beta1Pow: Tensor,
    *,
    beta1: float = 0.9,
    beta2: float = 0.999,
    epsilon: float = 1e-8,
) -> Updates:
    rate = _rate(LearningRate, Param) / (1 - _number(Beta1Pow, "a beta's power", Param))
    stages = [ScaleByAdamaxWithEpsilon(beta1, beta2, epsilon), s.ScaleByRate()]
    return stepped(stages, Param, Grad, rate, [Moment, InfNorm])


@lowers("adadelta", outputs="ParamOut AvgSquaredGradOut AvgSquaredUpdateOut", lod=None)
def _adadelta(
    Param: Tensor,
    Grad: Gradient,
    AvgSquaredGrad: Tensor,
    AvgSquaredUpdate: Tensor,
    *,
    rho: float = 0.95,
    epsilon: float = 1e-6,
) -> Updates:
    return stepped([ScaleByAdaDeltaAhead(rho, epsilon)], Param, Grad, ops.ones(()), [AvgSquaredGrad, AvgSquaredUpdate])


@lowers("rmsprop", outputs="ParamOut MomentOut MeanSquareOut MeanGradOut", lod=None)
def _rmsprop(
    Param: Tensor,
    Grad: Gradient,
    LearningRate: Tensor,
    Moment: Tensor,
    MeanSquare: Tensor,
    MeanGrad: Tensor | None = None,
    *,
    epsilon: float = 1e-10,
    decay: float = 0.9,
    momentum: float = 0.0,
    centered: bool = False,
) -> Updates:
    if centered and MeanGrad is None:
        raise ShapeError("got no MeanGrad, which a centered step needs")
    stages = [
        s.ScaleByRMS(decay, epsilon, epsilon_in_root=True, centered=centered),
        s.ScaleByRate(),
        s.Momentum(momentum),
    ]
    slots = [MeanSquare, MeanGrad, Moment] if centered and MeanGrad is not None else [MeanSquare, Moment]
    moved, *means, velocity = stepped(stages, Param, Grad, _rate(LearningRate, Param), slots)
    return moved, velocity, *means


# Like `backward`, these two are our own, and no inference model holds them.


@lowers("clip_gradients_by_norm", lod=None)
def _clip_by_norm(X: list[Gradient], *, max_norm: float) -> list[Gradient]:
    return filtered(s.ClipByGlobalNorm(max_norm), X)


@lowers("clip_gradient_by_value", lod=None)
def _clip_by_value(X: Gradient, *, min: float, max: float) -> Gradient:
    if isinstance(X, RowGradient) and min <= 0 <= max:
        rows = merged(X)
        return rows._replace(values=ops.clip(rows.values, min, max))
    return ops.clip(whole(X), min, max)
