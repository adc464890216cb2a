"""`python -m paddle.distributed.launch`: a script's trainers on this machine, as ranks under mpiexec."""

import argparse
import os
import sys
from typing import NoReturn

from demitasse.backends.devices import environment_for, gpu_count
from demitasse.core.errors import DemitasseError
from demitasse.ranks.launch import become

__all__ = ["launch"]

_WITHOUT_EFFECT = "log_dir", "log_level", "node_ip", "print_config", "started_port"


def launch() -> NoReturn:
    """Run the script that the command line names, once for each GPU."""
    parser = argparse.ArgumentParser("paddle.distributed.launch", description=launch.__doc__)
    parser.add_argument("--selected_gpus", help="their numbers, with commas between them (default: all)")
    parser.add_argument("--cluster_node_ips", default="", help="at most one; mpiexec reaches several hosts")
    for name in _WITHOUT_EFFECT:
        parser.add_argument(f"--{name}", help="has no effect")
    parser.add_argument("training_script")
    parser.add_argument("training_script_args", nargs=argparse.REMAINDER)
    flags = parser.parse_args()
    if "," in flags.cluster_node_ips:
        parser.error("for several hosts, use `mpiexec -hosts A,B demitasse run SCRIPT`, on one of them")
    gpus = flags.selected_gpus.split(",") if flags.selected_gpus else list(map(str, range(max(gpu_count(), 1))))
    if not all(gpu.isdecimal() for gpu in gpus):
        parser.error(f"--selected_gpus is {flags.selected_gpus!r}, but needs numbers such as 0,1")
    if flags.log_dir:
        print("warning: --log_dir has no effect; every trainer writes to this terminal", file=sys.stderr)
    environments = [_environment(rank, gpus) for rank in range(len(gpus))]
    arguments = ["-u", flags.training_script, *flags.training_script_args]
    if len(gpus) == 1:
        os.execve(sys.executable, [sys.executable, *arguments], os.environ | environments[0])
    try:
        become(arguments, environments)
    except DemitasseError as error:
        sys.exit(f"error: {error}")


def _environment(rank: int, gpus: list[str]) -> dict[str, str]:
    """Scripts count the endpoints. Nothing listens there."""
    endpoints = [f"127.0.0.1:{6170 + number}" for number in range(len(gpus))]
    return environment_for(int(gpus[rank])) | {
        "FLAGS_selected_gpus": gpus[rank],
        "PADDLE_TRAINER_ID": str(rank),
        "PADDLE_TRAINERS_NUM": str(len(gpus)),
        "PADDLE_CURRENT_ENDPOINT": endpoints[rank],
        "PADDLE_TRAINER_ENDPOINTS": ",".join(endpoints),
    }
