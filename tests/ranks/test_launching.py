"""What needs no launcher."""

import sys

import pytest

from demitasse.core.errors import ArgumentError, MissingPackageError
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


@pytest.mark.parametrize("text", ["0", "-1", "soon"])
def test_patience_needs_seconds(text, monkeypatch):
    monkeypatch.setenv("DEMITASSE_PATIENCE", text)
    with pytest.raises(ArgumentError, match="DEMITASSE_PATIENCE"):
        patience()
