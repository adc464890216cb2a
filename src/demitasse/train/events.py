"""What a Trainer tells its listeners. Epochs and batches count from 1."""

from dataclasses import dataclass


@dataclass(frozen=True)
class EpochStart:
    """`done` is the number of this epoch's `batches` that were trained on before, as after a resume."""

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
    """`loss` is the epoch's mean in training, and `test` holds what `evaluate` gave, if there are test data."""

    epoch: int
    epochs: int
    loss: float
    test: dict[str, float]


Event = EpochStart | StepEnd | EpochEnd
