"""The training step, the Trainer, its events and its metrics."""

from demitasse.train.events import EpochEnd, EpochStart, Event, StepEnd
from demitasse.train.metrics import accuracy
from demitasse.train.step import Step
from demitasse.train.trainer import Trainer

__all__ = ["EpochEnd", "EpochStart", "Event", "Step", "StepEnd", "Trainer", "accuracy"]
