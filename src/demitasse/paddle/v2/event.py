"""What `trainer.SGD.train` gives its event handler, and what `test` returns."""

from dataclasses import dataclass
from typing import NoReturn

from demitasse.paddle.unsupported import NotSupportedError, refusing

__all__ = ["BeginIteration", "BeginPass", "EndForwardBackward", "EndIteration", "EndPass", "TestResult"]
__getattr__ = refusing(__name__, __all__)


class _NoMachine:
    """In PaddlePaddle, `event.gm` is the C++ engine itself."""

    def __getattr__(self, name: str) -> NoReturn:
        raise NotSupportedError(
            f"event.gm.{name} is not supported; the nearest that are: paddle.infer for a layer's output, and "
            "parameters.get and parameters.get_grad"
        )


class _WithMachine:
    gm = _NoMachine()


@dataclass
class BeginPass:
    """A pass over the data begins. Passes and batches count from 0."""

    pass_id: int


@dataclass
class BeginIteration:
    """The batch has been read."""

    pass_id: int
    batch_id: int


@dataclass
class EndForwardBackward(_WithMachine):
    """The gradients are known, and the parameters have not changed yet."""

    pass_id: int
    batch_id: int


@dataclass
class EndIteration(_WithMachine):
    """A batch is done. `cost` is the mean for a sample, from before the update and without regularization."""

    pass_id: int
    batch_id: int
    cost: float
    metrics: dict[str, float]


@dataclass
class EndPass(_WithMachine):
    """A pass is done. `metrics` cover all of it."""

    pass_id: int
    metrics: dict[str, float]


@dataclass
class TestResult:
    """What `trainer.test` returns: the mean `cost` for a sample, and the evaluators' `metrics`."""

    __test__ = False  # for pytest, in users' tests too
    cost: float
    metrics: dict[str, float]
