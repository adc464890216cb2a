"""`demitasse profile`"""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from demitasse import nn, optim
from demitasse.cli.terminal import counted, say
from demitasse.compiler import compile, profile
from demitasse.core.errors import ArgumentError, MissingFileError
from demitasse.io.atomic import write_atomically
from demitasse.runs.nets import BUILT_IN, Net
from demitasse.train import Step

_UNTIMED_STEPS = 2  # a Caffe net makes its plan again once it knows which blobs are read


@dataclass(frozen=True)
class Sizes:
    """None stands for the default."""

    batch: int | None
    channels: int | None
    size: int | None
    classes: int | None


def report(model: str, train: bool, sizes: Sizes, steps: int, trace: Path | None) -> None:
    file = Path(model).expanduser()
    if model in BUILT_IN or ".py:" in model or file.suffix == ".py":
        step = _native_step(Net.named(model), train, sizes)
    elif not file.is_file():
        raise MissingFileError(f"'{model}' is no file, and none of {', '.join(BUILT_IN)}, or FILE.py:FUNCTION")
    elif given := [name for name, value in asdict(sizes).items() if value]:
        raise ArgumentError(f"--{given[0]} is for native models; a Caffe net's sizes are those in its file")
    else:
        step = _caffe_step(file, train)
    for _ in range(_UNTIMED_STEPS):
        step()
    with profile() as taken:
        for _ in range(steps):
            step()
    say(f"{counted(steps, 'training step' if train else 'prediction')}, {1e3 * taken.seconds / steps:.2f} ms each")
    for line in ["", *str(taken).split("\n")]:
        say(line)
    if trace:
        write_atomically(trace.expanduser(), taken.trace().encode())


def _native_step(net: Net, train: bool, sizes: Sizes) -> Callable[[], object]:
    size, classes = sizes.size or (net.built_in.size if net.built_in else 224), sizes.classes or 10
    shape, batch = (sizes.channels or 3, size, size), sizes.batch or (32 if train else 1)
    model, generator = net.make(classes, shape).train(train), np.random.default_rng(0)
    pictures, labels = generator.standard_normal((batch, *shape), np.float32), generator.integers(classes, size=batch)
    if not train:
        predict = compile(model)
        return lambda: predict(pictures)
    step = Step(lambda x, y: nn.cross_entropy(model(x), y), optim.SGD(1e-4, momentum=0.9, weight_decay=5e-4))
    return lambda: step(pictures, labels)


def _caffe_step(file: Path, train: bool) -> Callable[[], object]:
    from demitasse.caffe import TEST, Net, log, solver  # late, since it slows the start of every command

    with log.of_a_command():
        log.init_log(1)  # only warnings
        if not train:
            net = Net(file, TEST)
            net._execution.checks_statistics = False
            return net.forward
        settings = solver.read_settings(file)
        settings.snapshot = settings.display = 0  # a profile must not overwrite a real run's snapshots
        settings.test_initialization, settings.test_interval = False, 2**31 - 1
        training = solver.solver_of(settings, file)
    return lambda: training.step(1)
