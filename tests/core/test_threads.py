import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import demitasse as dm
from demitasse import nn, optim
from demitasse.core import threads


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, 8),
        ({"cpu.max": "max 100000"}, 8),
        ({"cpu.max": "250000 100000"}, 3),
        ({"cpu.max": "1000 100000"}, 1),
        ({"cpu.max": "6400000 100000"}, 8),
        ({"cpu.max": ""}, 8),
        ({"cpu/cpu.cfs_quota_us": "200000", "cpu/cpu.cfs_period_us": "100000"}, 2),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 8),
    ],
)
def test_a_quota_limits_the_cores(files, cores, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)), raising=False)
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text + "\n")
    assert threads.usable_cores(tmp_path) == cores


def test_the_environment_gives_the_default(monkeypatch):
    monkeypatch.setattr(threads, "_threads", None)
    monkeypatch.setenv("DEMITASSE_THREADS", "many")
    with pytest.raises(dm.ArgumentError, match="DEMITASSE_THREADS is 'many'"):
        dm.get_threads()
    monkeypatch.setenv("DEMITASSE_THREADS", "3")
    assert dm.get_threads() == 3
    dm.set_threads(5)
    assert dm.get_threads() == 5


@pytest.mark.parametrize("count", [0, -1, 1.5, "2", 10**6])
def test_an_impossible_count_is_refused(count):
    with pytest.raises(dm.ArgumentError, match="from 1 to"):
        dm.set_threads(count)


def test_two_nets_in_two_threads_train_as_they_do_alone():
    def trainers():
        dm.seed(0)
        models = [nn.Sequential(nn.Conv2d(8, 3), nn.Dropout(), nn.Flatten(), nn.Linear(2)) for _ in range(2)]
        return [dm.Trainer(model, nn.cross_entropy, optim.Adam()) for model in models]

    def losses(trainer):
        x = np.random.default_rng(0).standard_normal((2, 3, 8, 8))
        return [trainer.step(x, [0, 1]) for _ in range(20)]

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(losses, trainers())) == list(map(losses, trainers()))
