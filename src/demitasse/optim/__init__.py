"""Optimizers, the stages that they are made of, and learning-rate schedules.

In the formulas, w is a parameter, g its gradient, and t the step's number from 1. All other state starts at 0. An
optimizer's `rate` is a number or a schedule. `clip` is a stage such as `ClipByGlobalNorm(1.0)`, which sees the raw
gradients. Then `weight_decay * w` is added to g, except in AdamW.
"""

from demitasse.optim.optimizer import Optimizer
from demitasse.optim.recipes import SGD, AdaDelta, AdaGrad, Adam, AdamW, Nesterov, RMSProp
from demitasse.optim.schedules import (
    Schedule,
    cosine_decay,
    exponential_decay,
    multistep_decay,
    polynomial_decay,
    step_decay,
    warmup,
)
from demitasse.optim.stages import (
    ClipByGlobalNorm,
    ClipByValue,
    Momentum,
    ScaleByAdaDelta,
    ScaleByAdaGrad,
    ScaleByAdam,
    ScaleByRate,
    ScaleByRMS,
    Stage,
    StepState,
    WeightDecay,
)

__all__ = [
    "SGD",
    "AdaDelta",
    "AdaGrad",
    "Adam",
    "AdamW",
    "ClipByGlobalNorm",
    "ClipByValue",
    "Momentum",
    "Nesterov",
    "Optimizer",
    "RMSProp",
    "ScaleByAdaDelta",
    "ScaleByAdaGrad",
    "ScaleByAdam",
    "ScaleByRMS",
    "ScaleByRate",
    "Schedule",
    "Stage",
    "StepState",
    "WeightDecay",
    "cosine_decay",
    "exponential_decay",
    "multistep_decay",
    "polynomial_decay",
    "step_decay",
    "warmup",
]
