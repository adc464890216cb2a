"""Trains across two network namespaces, as on two hosts, loses one of them, and resumes.

It needs Linux, root and iproute2. The namespaces are joined by a veth pair and to nothing else, and are removed at the
end. One run is unbroken. In the others, the second host is killed or its link goes down after the first epoch; each
must end in an error, and then resume to the very weights of the unbroken run.
"""

import json
import os
import shlex
import signal
import subprocess
import sys
import sysconfig
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

HOSTS = {"192.0.2.1": f"demitasse-{os.getpid()}-a", "192.0.2.2": f"demitasse-{os.getpid()}-b"}
FIRST, SECOND = HOSTS.values()
LINK = "wire"
PATIENCE = 15  # seconds
EPOCHS, STEPS, GRADIENT_BYTES = 3, 3 * 78, 4 * 431_080
TRAIN = ["train", "--model", "lenet", "--data", "sample", "--epochs", str(EPOCHS), "--threads", "1"]
COMMANDS = Path(sysconfig.get_path("scripts"))


def ip(*words):
    return subprocess.run(["ip", *words], stdout=subprocess.PIPE, text=True, check=True).stdout


def kill_all_in(namespace):
    for pid in ip("netns", "pids", namespace).split():
        with suppress(ProcessLookupError):
            os.kill(int(pid), signal.SIGKILL)


def link_of(namespace):
    return json.loads(ip("-n", namespace, "-json", "-statistics", "link", "show", LINK))[0]


def plug_in():
    """A link takes up to a second to come up, and MPI does not wait for it."""
    for namespace in HOSTS.values():
        ip("-n", namespace, "link", "set", LINK, "up")
    deadline = time.monotonic() + PATIENCE
    while any(link_of(namespace)["operstate"] != "UP" for namespace in HOSTS.values()):
        if time.monotonic() > deadline:
            sys.exit("the link between the namespaces does not come up")
        time.sleep(0.05)


@contextmanager
def two_hosts():
    with ExitStack() as stack:
        for namespace in HOSTS.values():
            ip("netns", "add", namespace)
            stack.callback(ip, "netns", "delete", namespace)
            stack.callback(kill_all_in, namespace)
        ip("-n", FIRST, "link", "add", LINK, "type", "veth", "peer", "name", LINK, "netns", SECOND)
        for address, namespace in HOSTS.items():
            ip("-n", namespace, "address", "add", f"{address}/30", "dev", LINK)
            ip("-n", namespace, "link", "set", "lo", "up")
        plug_in()
        yield


def write_remote_shell(path):
    """What mpiexec uses in place of `rsh HOST COMMAND`."""
    path.write_text(f'#!/bin/sh\nshift\nexec ip netns exec {shlex.quote(SECOND)} sh -c "$*"\n')
    path.chmod(0o700)


def start(folder, *options):
    launcher = [COMMANDS / "mpiexec", "-launcher", "rsh", "-launcher-exec", folder / "rsh", "-iface", LINK]
    job = [*launcher, "-hosts", ",".join(HOSTS), "-n", "2", COMMANDS / "demitasse", *TRAIN, *options]
    # Left alone, UCX would notice that the two share memory.
    variables = {"UCX_TLS": "tcp,self", "UCX_NET_DEVICES": LINK, "DEMITASSE_PATIENCE": str(PATIENCE)}
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.Popen(["ip", "netns", "exec", FIRST, *job], cwd=folder, env=os.environ | variables, **pipes)


def finish(job, *, fails=False):
    output = job.communicate(timeout=180)[0].decode()
    if bool(job.returncode) != fails:
        sys.exit(f"{output}\nThe job ended with status {job.returncode}, but should have {'failed' if fails else '0'}")
    return output


def survive(folder, name, fault):
    job, run = start(folder, "--out", name), folder / name
    while job.poll() is None and not (run / "checkpoint.safetensors").exists():
        time.sleep(0.01)
    fault()
    since = time.monotonic()
    finish(job, fails=True)
    print(f"{name}: the job ended {time.monotonic() - since:.1f} s later, with status {job.returncode}")
    kill_all_in(SECOND)
    plug_in()
    output = finish(start(folder, "--out", name, "--resume"))
    unbroken, resumed = ((path / "weights.safetensors").read_bytes() for path in (folder / "unbroken", run))
    if "resuming in epoch" not in output or resumed != unbroken:
        sys.exit(f"{output}\nThe job did not resume to the weights of the unbroken one")
    print(f"{name}: resumed, to the same bits as the unbroken run")


def main():
    if os.geteuid():
        sys.exit("making network namespaces needs root")
    with tempfile.TemporaryDirectory() as name, two_hosts():
        folder = Path(name)
        write_remote_shell(folder / "rsh")
        print(finish(start(folder, "--out", "unbroken")))
        share = link_of(SECOND)["stats64"]["tx"]["bytes"] / STEPS / GRADIENT_BYTES
        print(f"unbroken: in a step, the second host sent {share:.3f} times the size of the gradients")
        if share < 1:
            sys.exit("So the gradients did not take the link")
        survive(folder, "killed", lambda: kill_all_in(SECOND))
        survive(folder, "unplugged", lambda: ip("-n", SECOND, "link", "set", LINK, "down"))


if __name__ == "__main__":
    main()
