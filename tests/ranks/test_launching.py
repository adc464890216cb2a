"""What needs no launcher."""

import sys
import tempfile

import pytest

from demitasse.core.errors import ArgumentError, DemitasseError, MissingPackageError
from demitasse.paddle import fluid
from demitasse.paddle.fluid.running.row_wise import is_row_wise
from demitasse.ranks import adopting, launch
from demitasse.ranks.group import patience
from demitasse.ranks.joining import join
from demitasse.ranks.launch import Launch, command, launched
from demitasse.ranks.shares import Share


@pytest.mark.parametrize(
    ("variables", "place"),
    [
        ("", None),
        ("PMI_RANK=1 PMI_SIZE=3", (1, 3)),
        ("PMI_RANK=0 PMI_SIZE=1", None),
        ("PMI_RANK=1 PMI_SIZE=3 DEMITASSE_ALONE=1", None),
        ("OMPI_COMM_WORLD_RANK=2 OMPI_COMM_WORLD_SIZE=4 PMIX_RANK=2", (2, 4)),
        ("SLURM_PROCID=0 SLURM_NTASKS=8", None),  # a batch script itself
        ("SLURM_PROCID=5 SLURM_STEP_NUM_TASKS=8", (5, 8)),
        ("SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2 PMI_RANK=5 PMI_SIZE=8", (5, 8)),  # mpiexec within a job
        ("PMIX_RANK=3", (3, None)),
    ],
)
def test_a_launcher_is_known_by_its_variables(variables, place, monkeypatch):
    for setting in variables.split():
        monkeypatch.setenv(*setting.split("="))
    found = launched()
    assert (found and found[:2]) == place


@pytest.mark.parametrize("ranks", [2, 3, 5])
@pytest.mark.parametrize("samples", range(1, 12))
def test_shares_cover_a_batch_once_and_none_is_empty(samples, ranks):
    batch, shares = list(range(samples)), [Share.of(samples, rank, ranks) for rank in range(ranks)]
    assert [x for share in shares if share.counts for x in batch[share.run]] == batch
    assert sorted(x for share in shares if share.counts for x in batch[share.interleaved]) == batch
    assert all(len(batch[share.run]) == len(batch[share.interleaved]) >= min(2, samples) for share in shares)


@pytest.mark.parametrize("start", [lambda: join(Launch(0, 2, "PMI_SIZE=2")), lambda: command(["train.py"], [{}, {}])])
def test_without_mpi_the_extra_is_named(start, monkeypatch):
    monkeypatch.setitem(sys.modules, "mpi4py", None)
    with pytest.raises(MissingPackageError, match=r"demitasse\[mpi\]"):
        start()


def test_a_launcher_that_fails_ends_the_wait_of_a_scripts_own_processes(monkeypatch):
    monkeypatch.setenv("DEMITASSE_PATIENCE", "20")
    monkeypatch.setattr(launch, "command", lambda *_: ["false"])
    with tempfile.TemporaryDirectory() as name:  # a socket's path has to be short
        for rank in range(2):
            with pytest.raises(DemitasseError, match="mpiexec has failed"):
                adopting.adopt(name, rank, 2)


def test_a_reader_that_is_forked_before_training_knows_its_rank(shell, tmp_path):
    script = "import os, demitasse as dm; os.wait() if os.fork() else print(dm.ranks.rank(), dm.ranks.count())"
    assert shell(f"PMI_RANK=1 PMI_SIZE=3 python -c '{script}'", tmp_path).endswith("1 3\n")


@pytest.mark.parametrize(("axes", "spares_rows"), [([1, -1], True), ([-3], False), ([1, -4], False)])
def test_an_axis_before_the_samples_needs_the_whole_batch(axes, spares_rows):
    with fluid.program_guard(fluid.Program(), fluid.Program()):
        y = fluid.layers.unsqueeze(fluid.data("x", [None, 5]), axes)
    assert (y.shape[0] == -1) == spares_rows == is_row_wise(y.op, {"X": [(4, 5)]}, {"X": [True]})


@pytest.mark.parametrize("text", ["0", "-1", "soon"])
def test_patience_needs_seconds(text, monkeypatch):
    monkeypatch.setenv("DEMITASSE_PATIENCE", text)
    with pytest.raises(ArgumentError, match="DEMITASSE_PATIENCE"):
        patience()
