"""What a Trainer tells its listeners. Epochs and batches count from 1."""

from dataclasses import dataclass


@dataclass(frozen=True)
class EpochStart:
    """An epoch begins. `done` is the number of its `batches` that were trained on before, as after a resume."""

    epoch: int
    epochs: int
    batches: int | None
    done: int


@dataclass(frozen=True)
class StepEnd:
    """One batch of `samples` has been trained on. `step` counts through all epochs."""

    epoch: int
    batch: int
    step: int
    samples: int
    loss: float
    rate: float


@dataclass(frozen=True)
class EpochEnd:
    """An epoch is over. `loss` is its mean in training, and `test` holds what `evaluate` gave for any test data."""

    epoch: int
    epochs: int
    loss: float
    test: dict[str, float]


Event = EpochStart | StepEnd | EpochEnd
