"""Race demitasse against the peer's best mode, interleaved, and print the ratios.

`peer_torch.py --mode best` picks the peer's mode first. Then `import caffe`, the native API, the peer and, for
inference, OpenVINO take turns. A ratio is the median, over the rounds, of the other's median step over ours, with its
quartiles. Run nothing else meanwhile.
"""

import argparse
import json
import platform
import re
import subprocess
import sys
from pathlib import Path

from peer_torch import WORKLOADS
from turns import alternate, ratio
from workloads import openvino_step, our_step, peer_step


def run(script, *arguments):
    command = [sys.executable, Path(__file__).with_name(script), *arguments]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.splitlines()[-1])


def processor():
    info = Path("/proc/cpuinfo")
    fields = dict(re.findall(r"^(.+?)\s*: (.*)$", info.read_text(), re.MULTILINE)) if info.exists() else {}
    if "model name" not in fields:
        return platform.processor() or platform.machine()
    return f"{fields['model name']} (family {fields.get('cpu family')}, model {fields.get('model')})"


def race(name, threads, seconds):
    best = run("peer_torch.py", name, "--mode=best", f"--threads={threads}")
    recipes = [(our_step, name, threads), (peer_step, name, threads, best["mode"]), (our_step, name, threads, True)]
    recipes += [] if WORKLOADS[name].train else [(openvino_step, name, threads)]
    turn = max(0.5, 3e-3 * best["median_ms"])  # at least three steps
    ours, peer, native, *others = alternate(recipes, max(5, round(seconds / turn)), 0.5)
    return (
        f"| {name} | {ours.ms:.1f} | {peer.ms:.1f} ({best['mode']}) | {ratio(peer.times, ours.times)} "
        f"| {ratio(peer.times, native.times)} | {''.join(ratio(other.times, ours.times) for other in others)} "
        f"| {ours.peak_mb:.0f} / {peer.peak_mb:.0f} | {', '.join(best['median_ms_by_mode'])} |"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS), help=", ".join(WORKLOADS))
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=15, help="of timed steps for each side, in all")
    args = parser.parse_args()
    if unknown := set(args.workloads) - set(WORKLOADS):
        parser.error(f"there is no workload {', '.join(sorted(unknown))}")
    print(f"{processor()}, {args.threads} threads, float32\n")
    print("| Workload | Ours, ms | Best peer, ms | Times faster | Native API | Than OpenVINO | Peak MB | Modes |")
    print("| --- | --- | --- | --- | --- | --- | --- | --- |", flush=True)
    for workload in args.workloads:
        print(race(workload, args.threads, args.seconds), flush=True)


if __name__ == "__main__":
    main()
