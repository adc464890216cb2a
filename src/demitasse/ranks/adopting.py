"""Makes ranks of processes that a program has started by itself, as with `multiprocessing`.

MPI serves only what its launcher has started. So one of them launches a stand-in for each, and a stand-in hands its
process all that the launcher told it. The two then live and die together.
"""

import json
import multiprocessing.util
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

from demitasse.core.errors import ArgumentError, DemitasseError
from demitasse.ranks import joining, launch
from demitasse.ranks.group import patience
from demitasse.ranks.wire import wait_until

_DESCRIPTOR = "PMI_FD"  # MPICH's way to its launcher


def new_name() -> str:
    """What the processes of one job find each other by: a folder that does not exist yet."""
    return os.path.join(tempfile.gettempdir(), f"demitasse-{secrets.token_hex(8)}")


def adopt(name: str, rank: int, count: int) -> None:
    """Join the job of this name. It returns when all `count` processes have called it."""
    words = launch.command(["-c", f"from {__name__} import stand_in; stand_in()", name], [{}] * count)
    folder = Path(name)
    folder.mkdir(mode=0o700, exist_ok=True)
    if folder.stat().st_uid != os.getuid():
        raise ArgumentError(f"{name} belongs to another user, so it cannot be the name of this job")
    with socket.socket(socket.AF_UNIX) as door:
        door.bind(str(folder / str(rank)))
        door.listen()
        door.settimeout(0.1)
        # A session of its own keeps Ctrl-C for the program.
        launcher = None if rank else subprocess.Popen(words, stdin=subprocess.DEVNULL, start_new_session=True)
        line = _call_at(door, folder / "failed", launcher)
    (folder / str(rank)).unlink()
    _, descriptors, _, _ = socket.recv_fds(line, 1, 1)
    told = json.loads(line.makefile().readline())
    os.environ.update(told | ({_DESCRIPTOR: str(descriptors[0])} if descriptors else {}))
    ending = threading.Event()
    threading.Thread(target=_die_with, args=(line, ending), daemon=True).start()
    group = joining.join(launch.Launch(rank, count, f"{count} by its own account"))
    with suppress(OSError):
        folder.rmdir()

    def leave() -> None:
        group.finalize()
        ending.set()
        line.shutdown(socket.SHUT_RDWR)
        if launcher:
            launcher.wait()

    multiprocessing.util.Finalize(None, leave, exitpriority=0)  # its processes end without `atexit`


def _call_at(door: socket.socket, sign: Path, launcher: subprocess.Popen[bytes] | None) -> socket.socket:
    """The stand-in's. The process that has the launcher leaves the others a sign if that ends first."""
    deadline = time.monotonic() + patience()
    while time.monotonic() < deadline:
        with suppress(TimeoutError):
            return door.accept()[0]
        if launcher and launcher.poll() is not None:
            sign.touch()
        if sign.exists():
            raise DemitasseError(f"the processes were not joined, since {launch.mpiexec()} has failed; see its message")
    raise DemitasseError(f"the process of rank 0 has not come to join the others in {patience()} s")


def _die_with(line: socket.socket, ending: threading.Event) -> None:
    line.recv(1)
    if not ending.is_set():
        os._exit(1)


def stand_in() -> None:
    launched = launch.launched()
    assert launched
    told = {name: value for name, value in os.environ.items() if "MPI" in name or "PMI" in name}
    descriptors = [int(told.pop(_DESCRIPTOR))] if _DESCRIPTOR in told else []
    with socket.socket(socket.AF_UNIX) as line:
        wait_until(lambda: not line.connect_ex(os.path.join(sys.argv[1], str(launched.rank))), patience())
        socket.send_fds(line, [b"\n"], descriptors)
        line.sendall(json.dumps(told).encode() + b"\n")
        line.recv(1)
