import json
import signal
from pathlib import Path

import pytest

from demitasse import Trainer, WriteError
from demitasse.cli.training import command as training
from demitasse.cli.training import progress
from demitasse.runs import recipe

FLAGS = "--epochs 3 --batch 9 --flip --seed 5"  # 6 steps an epoch


def contents(run):
    return {file.name: file.read_bytes() for file in Path(run).iterdir()}


@pytest.fixture
def at_step(monkeypatch):
    """Do something after a step of the next run."""

    def at_step(number, action):
        def step(meter, event):
            if event.step == number:
                monkeypatch.setattr(progress.Meter, "step", original)
                action()

        original = progress.Meter.step
        monkeypatch.setattr(progress.Meter, "step", step)

    return at_step


@pytest.fixture
def unbroken(train, colours, monkeypatch):
    monkeypatch.setattr(recipe, "LONG_RUN", 3)  # for its random shifts
    train(f"{FLAGS} --out unbroken")
    return contents("unbroken")


@pytest.mark.parametrize(
    ("step", "number", "status"), [(2, signal.SIGINT, 130), (6, signal.SIGINT, 130), (11, signal.SIGTERM, 143)]
)
def test_a_stopped_run_goes_on_to_the_same_bits(cli, train, unbroken, at_step, monkeypatch, step, number, status):
    handler = signal.getsignal(number)
    at_step(step, lambda: signal.raise_signal(number))
    outcome = train(FLAGS)
    assert outcome.status == status and "demitasse train --resume --out run" in outcome.out
    assert signal.getsignal(number) is handler
    Path("net.py").unlink()
    with monkeypatch.context() as patch:
        patch.chdir("colours")
        assert f"after {step} steps" in cli("train --resume --out ../run").out
    assert contents("run") == unbroken


def test_a_second_ctrl_c_ends_it_at_once_and_the_latest_checkpoint_stands(train, unbroken, at_step, monkeypatch):
    monkeypatch.setattr(training, "SECONDS_BETWEEN_CHECKPOINTS", 0)
    at_step(9, lambda: [signal.raise_signal(signal.SIGINT) for _ in range(2)])
    assert train(FLAGS).status == 130
    assert "after 8 steps" in train(f"{FLAGS} --resume").out
    assert contents("run") == unbroken


def test_a_failed_save_loses_only_its_epoch(train, unbroken, monkeypatch):
    def save(trainer, path, original=Trainer.save_checkpoint):
        if trainer.epoch == 2:
            raise WriteError("the disk is full")
        original(trainer, path)

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "save_checkpoint", save)
        assert train(FLAGS).status == 1
    assert train(f"{FLAGS} --resume").status == 0
    assert contents("run") == unbroken


def test_a_run_stopped_in_its_first_epoch_predicts_with_a_warning(cli, train, colours, at_step):
    at_step(1, lambda: signal.raise_signal(signal.SIGINT))
    train()
    outcome = cli("predict run colours/red/0.png")
    assert outcome.status == 0 and outcome.err.startswith("warning: run was stopped within its first epoch")


def test_a_finished_run_can_be_extended(cli, train, colours):
    train()
    before = contents("run")
    assert "has finished its 1 epoch" in cli("train --resume").out
    assert contents("run") == before
    assert cli("train --resume --epochs 3").out.count("test accuracy") == 2
    assert Path("run/metrics.csv").read_bytes().startswith(before["metrics.csv"])
    run = json.loads(Path("run/run.json").read_text())
    assert run["recipe"]["epochs"] == len(run["results"]) == 3


def test_conflicting_flags_are_all_refused(cli, train, colours):
    train("--epochs 2 --batch 9")
    before = contents("run")
    outcome = cli("train --resume --model lenet --batch 8 --epochs 1 --flip --size 8 --test-data colours")
    assert outcome.status == 1 and "--size" not in outcome.err
    for text in "--model lenet", "--batch 8 differs from its 9", "--epochs 1", "--no-flip", "--test-data":
        assert text in outcome.err
    assert contents("run") == before


def test_a_changed_model_changed_data_and_a_lost_checkpoint_are_refused(cli, train, colours):
    train()
    Path("net.py").write_text(Path("net.py").read_text().replace("0.1", "0.2"))
    assert "--model net.py:tiny differs" in train("--resume").err
    (colours / "red" / "0.png").unlink()
    assert "have changed" in cli("train --resume --epochs 2").err
    Path("run/checkpoint.safetensors").unlink()
    assert "no run/checkpoint.safetensors to resume from" in cli("train --resume --epochs 2").err
