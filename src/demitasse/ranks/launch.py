"""What a launcher has told this process, and how to call on one."""

import importlib.util
import os
import shutil
import sys
import sysconfig
from collections.abc import Mapping, Sequence
from typing import NamedTuple, NoReturn

from demitasse.core.errors import MissingPackageError
from demitasse.core.extras import install_command

ALONE = "DEMITASSE_ALONE"
INSTALL = f"run `{install_command('mpi')}`"

# The variables of the rank and of the count. `srun` comes late, since `mpiexec` may use it to reach each host.
_LAUNCHERS = [
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),  # MPICH's Hydra, and its kin
    ("PMI_ID", None),  # the same, with -pmi-port
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),  # a batch script has the first, but only `srun` sets the second
    ("PMIX_RANK", None),
]


class Launch(NamedTuple):
    rank: int
    size: int | None  # None if only MPI can tell
    sign: str  # for messages


def launched() -> Launch | None:
    """The launch of several processes that this one is part of."""
    if os.environ.get(ALONE, "0") not in ("", "0"):
        return None
    for rank, size in _LAUNCHERS:
        told = [os.environ.get(name, "") for name in (rank, size) if name]
        if all(text.isdecimal() for text in told):
            launch = Launch(int(told[0]), int(told[1]) if size else None, f"{size or rank}={told[-1]}")
            return None if launch.size == 1 else launch
    return None


def mpiexec() -> str | None:
    """The launcher, if both it and mpi4py are installed. The one beside Python comes first."""
    folders = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    return shutil.which("mpiexec", path=folders) if importlib.util.find_spec("mpi4py") else None


def command(arguments: Sequence[str], environments: Sequence[Mapping[str, str]]) -> list[str]:
    """The words that start Python with these arguments on this machine, once for each set of further variables."""
    if (launcher := mpiexec()) is None:
        raise MissingPackageError(f"training in {len(environments)} processes needs mpi4py and mpiexec; {INSTALL}")
    words = [launcher]
    for variables in environments:
        words += ["-n", "1", "env", *(f"{name}={value}" for name, value in variables.items())]
        words += [sys.executable, *arguments, ":"]
    return words[:-1]


def become(arguments: Sequence[str], environments: Sequence[Mapping[str, str]]) -> NoReturn:
    """Replace this process by that command. Signals and the exit status are then the launcher's."""
    words = command(arguments, environments)
    sys.stdout.flush()
    sys.stderr.flush()
    os.execv(words[0], words)
