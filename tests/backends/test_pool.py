import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import demitasse as dm
from demitasse import nn, optim


def make_model():
    dm.seed(0)
    return nn.Sequential(
        *[nn.Conv2d(24, 3), nn.BatchNorm(), nn.ReLU(), nn.Dropout(), nn.Conv2d(32, 3), nn.BatchNorm(), nn.ReLU()],
        *[nn.Conv2d(32, 3, groups=32), nn.MaxPool2d(4), nn.Conv2d(128, 3), nn.Flatten(), nn.Linear(10)],
    )


def trained_bits(model):
    rng = np.random.default_rng(0)
    trainer = dm.Trainer(model, nn.cross_entropy, optim.SGD(0.01, 0.9))
    for _ in range(3):
        trainer.step(rng.standard_normal((32, 3, 26, 26), "f"), rng.integers(10, size=32))
    return b"".join(variable.numpy().tobytes() for variable in model.named_variables().values())


@pytest.fixture
def set_threads():
    before = dm.get_threads()
    yield dm.set_threads
    dm.set_threads(before)


def test_the_bits_do_not_depend_on_the_threads(build, set_threads):
    results = set()
    for threads in 1, 2, 2, 7:
        set_threads(threads)
        with dm.backends.use(build):
            results.add(trained_bits(make_model()))
    assert len(results) == 1


def test_nets_train_at_once_in_threads():
    alone, models = trained_bits(make_model()), [make_model() for _ in range(3)]
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(trained_bits, models)) == [alone] * 3


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_gets_a_pool_of_its_own(set_threads):
    set_threads(2)
    parent = trained_bits(make_model())
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(trained_bits, [make_model()]).get(timeout=120) == parent


def test_kernels_leave_subnormals_alone_afterwards():
    trained_bits(make_model())
    assert np.float32(1e-38) / np.float32(16) > 0


def test_the_best_build_is_the_default_and_the_environment_can_choose_another():
    def chosen(name):
        command = [sys.executable, "-c", "import demitasse as dm; print(dm.backends.current())"]
        done = subprocess.run(command, env={**os.environ, "DEMITASSE_KERNELS": name}, capture_output=True, text=True)
        return done.stdout.strip() or done.stderr

    assert chosen("") == dm.backends.available()[0]
    assert chosen("baseline") == "baseline"
    assert "got the kernels 'sse9', but this machine can run only" in chosen("sse9")
