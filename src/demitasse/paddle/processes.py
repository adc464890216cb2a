"""How a script meets ranks: unaware, with one batch that they divide, or as one of its own several trainers."""

import os
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakValueDictionary

from demitasse.backends.devices import environment_for
from demitasse.core.warning import warn
from demitasse.ops.rules import whole_number
from demitasse.paddle.unsupported import NotSupportedError
from demitasse.ranks import joining, launch
from demitasse.ranks.group import Group
from demitasse.runner.enabling import SAME_HASHES, starting_folder

TRAINERS, SELECTED_GPUS = "PADDLE_TRAINERS_NUM", "FLAGS_selected_gpus"
ONE_THREAD = "A reader should draw only from `random` and `numpy.random`, and in one thread"


@dataclass
class _Script:
    knows_its_rank: bool = False
    summed: WeakValueDictionary[int, Any] | None = None  # by id: the Variables whose gradients dygraph code has summed
    steps: int = 0  # of training in a program, so far


script = _Script()


def from_environment(variable: str, default: int) -> int:
    given = os.environ.get(variable) or str(default)
    return whole_number(int(given) if given.isdecimal() else given, variable)


def trainers(count: int = 1) -> Group | None:
    """For a script that gives each trainer its own data. It may have been told their `count`."""
    ranks, count = joining.group(), count if count > 1 else from_environment(TRAINERS, 1)
    if count not in (1, joining.count()):  # each would train a model of its own, in silence
        cure = "start them with `demitasse run -m paddle.distributed.launch`, or with mpiexec"
        raise NotSupportedError(f"training in {count} processes was asked for, but {joining.count()} joined; {cure}")
    script.knows_its_rank = True
    return ranks


def has_own_batches() -> bool:
    return script.knows_its_rank or from_environment(TRAINERS, 1) > 1


def note_summed(variables: Iterable[Any]) -> None:
    if script.summed is None:
        script.summed = WeakValueDictionary()
    script.summed.update({id(w): w for w in variables})


def require_summed_gradients(parameters: Iterable[Any]) -> None:
    """Dygraph code makes its own tensors of a batch, so nothing can divide that for it."""
    if script.summed is not None:
        if left_out := [p.name for p in parameters if id(p._variable) not in script.summed]:
            message = f"{left_out[0]} is updated by this rank's gradient alone, so each rank gets other values"
            cure = "unless that is meant, wrap its Layer in DataParallel and call apply_collective_grads()"
            warn(f"{message}; {cure}")
    elif trainers():
        raise NotSupportedError(
            f"this is one of {joining.count()} ranks, but would train alone. In dygraph mode, wrap the Layer in "
            "DataParallel and call its apply_collective_grads() before each update"
        )


def spread_over(cards: Sequence[int], who: str) -> None:
    """Start the script again as a rank for each GPU. One process gives the same results, so it is the fallback."""
    if (gpus := len(cards)) < 2 or joining.group():
        return
    if (folder := starting_folder()) is None:
        obstacle = "only a script under `demitasse run` can be started again for each"
    elif script.steps:
        obstacle = "it is too late to start the script again for each; start it with mpiexec"
    elif launch.mpiexec() is None:
        obstacle = f"more need mpi4py and mpiexec: {launch.INSTALL}"
    else:
        print(f"note: {who} asks for {gpus} GPUs, so the script starts again as {gpus} ranks", file=sys.stderr)
        os.chdir(folder)
        launch.become(sys.orig_argv[1:], [SAME_HASHES | environment_for(card) for card in cards])
    warn(f"{who} asks for {gpus} GPUs, but gets one: {obstacle}")
