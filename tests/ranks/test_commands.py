"""Whole jobs: how they start, and how they end in a fault."""

import json
import re

import h5py
import numpy as np
import pytest

import caffe
import demitasse as dm
from demitasse import nn, optim
from demitasse.cli import main
from demitasse.cli.training import plots
from demitasse.io.tensor_files import read_tensors

pytestmark = pytest.mark.usefixtures("in_own_folder")


def write_solver(folder, name="solver", batch=2, width=3, spoilt=()):
    x = np.random.default_rng(0).standard_normal((16, 4), np.float32)
    x[list(spoilt)] = 1e30
    with h5py.File(folder / "rows.h5", "w") as file:
        file["x"] = x
    (folder / "files").write_text("rows.h5\n")
    (folder / name).write_text(f"""
        base_lr: 0.1 lr_policy: "fixed" max_iter: 4 display: 1 random_seed: 1 solver_mode: CPU
        snapshot: 2 snapshot_prefix: "{name}"
        net_param {{
          layer {{ name: "in" type: "HDF5Data" top: "x" hdf5_data_param {{ source: "files" batch_size: {batch} }} }}
          layer {{ name: "a" type: "InnerProduct" bottom: "x" top: "a"
                   inner_product_param {{ num_output: {width} weight_filler {{ type: "xavier" }} }} }}
          layer {{ name: "loss" type: "Reduction" bottom: "a" top: "sum" reduction_param {{ operation: SUMSQ }}
                   loss_weight: {1 / batch} }}
        }}""")


def assert_trained_as_one_process(folder, steps):
    write_solver(folder, "whole", batch=4)
    solver = caffe.get_solver("whole")
    weight = solver.net.params["a"][0]
    before = weight.data.copy()
    solver.step(steps)
    after = weight.data.copy()
    solver.restore(f"solver_iter_{steps}.solverstate")
    assert np.linalg.norm(weight.data - after) <= 1e-4 * np.linalg.norm(after - before)


def test_caffe_train_starts_a_rank_for_each_gpu(shell, tmp_path):
    write_solver(tmp_path)
    log = shell("DEMITASSE_DEVICE=cpu caffe train -solver solver -gpu 0,1", tmp_path)
    assert log.count("Training on 2 ranks") == log.count("Iteration 3, lr") == 1
    assert_trained_as_one_process(tmp_path, 4)


def test_pycaffes_nccl_joins_a_scripts_own_processes(shell, tmp_path):
    write_solver(tmp_path)
    shell('python "$P/pycaffe_nccl.py" solver', tmp_path)
    assert_trained_as_one_process(tmp_path, 4)


@pytest.mark.parametrize(
    ("prefix", "switch"),
    [
        ("", "trainer_count"),
        ("", "with_data_parallel"),
        ("", "ParallelExecutor"),
        ("-m paddle.distributed.launch --selected_gpus 0,1", "launch"),
    ],
)
def test_paddles_switches_start_ranks(prefix, switch, shell, tmp_path):
    shell(f'FLAGS_selected_gpus=0,1 demitasse run --device cpu {prefix} "$P/switches.py" {switch}', tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["rank 0 of 2", "rank 1 of 2"]


def test_demitasse_train_matches_one_process_and_prints_once(shell, tmp_path, monkeypatch):
    (tmp_path / "net.py").write_text("from demitasse.nn import *\nnet = lambda: Sequential(Flatten(), Linear(10))\n")
    train = "train --model net.py:net --data sample --epochs 1"
    output = shell(f"mpiexec -n 2 demitasse {train} --batch 150 --out two", tmp_path)
    monkeypatch.setattr(plots, "installed", lambda: False)
    with pytest.raises(SystemExit, match="0"):
        main(f"{train} --batch 300 --out one".split())
    assert output.count("on each of 2 ranks") == output.count("test accuracy") == output.count("saved;") == 1
    one, two = (json.loads((tmp_path / run / "run.json").read_text()) for run in ("one", "two"))
    assert two["recipe"] == one["recipe"]
    for measure in "train_loss", "test_loss", "test_accuracy":
        assert two["results"][0][measure] == pytest.approx(one["results"][0][measure], rel=1e-4)
    one, two = (read_tensors(tmp_path / run / "weights.safetensors").arrays["1.bias"] for run in ("one", "two"))
    assert np.linalg.norm(two - one) <= 1e-4 * np.linalg.norm(one)  # it starts at 0


@pytest.mark.parametrize("variables", ["SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=2", "PMI_ID=1"])
def test_a_launcher_that_does_not_suit_mpi_is_refused(variables, shell, tmp_path):
    """Each of its processes would train alone."""
    output = shell(f"{variables} demitasse train", tmp_path, fails=True)
    assert f"{variables.split()[-1]}), but MPI counts 1" in output
    assert "DEMITASSE_ALONE=1" in output


def steps_in_checkpoint():
    trainer = dm.Trainer(nn.Sequential(nn.Flatten(), nn.Linear(10)), nn.cross_entropy, optim.SGD(0.01))
    trainer.load_checkpoint("checkpoint")
    return trainer.optimizer.steps


def test_an_exception_ends_all_ranks_with_one_traceback(shell, tmp_path):
    output = shell('mpiexec -n 3 python "$P/faulty.py" raises', tmp_path, fails=True)
    assert output.count("Traceback") == 1
    assert output.count("KeyError") == 2  # in its line of source, and as the error
    assert 'KeyError: "the listener\'s mistake"\n' in output
    assert steps_in_checkpoint() == 3


def test_a_killed_rank_ends_all(shell, tmp_path):
    output = shell('mpiexec -n 2 python "$P/faulty.py" killed', tmp_path, fails=True)
    assert "signal 9" in output
    assert steps_in_checkpoint() == 3


def test_training_does_not_go_on_after_ctrl_c(shell, tmp_path):
    output = shell('mpiexec -n 2 demitasse run "$P/interrupted.py"', tmp_path, fails=True)
    assert output.count("rank 1: training cannot go on after Ctrl-C") == 1


def errors_in(log):
    assert "Traceback" not in log
    return re.findall(r"^E\d{4} .*?\] (.*)", log, re.MULTILINE)


def test_a_loss_that_is_not_finite_ends_all_ranks_with_one_message(shell, tmp_path):
    write_solver(tmp_path, spoilt=[13])
    (error,) = errors_in(shell("mpiexec -n 2 caffe train -solver solver", tmp_path, fails=True))
    assert error.startswith("rank 1: iteration 3 stopped before its update")
    assert not (tmp_path / "solver_iter_4.caffemodel").exists()
    assert_trained_as_one_process(tmp_path, 2)


def test_different_nets_are_refused_at_the_start(shell, tmp_path):
    write_solver(tmp_path)
    write_solver(tmp_path, "wider", width=5)
    log = shell("mpiexec -n 1 caffe train -solver solver : -n 1 caffe train -solver wider", tmp_path, fails=True)
    (error,) = errors_in(log)
    assert re.search(r"different nets: rank 0 has .*\(3, 4\), where rank 1 has .*\(5, 4\)", error)
    assert "Iteration" not in log
