"""Race demitasse against the peer's best mode, interleaved, and print the ratios.

`peer_torch.py --mode best` picks the peer's mode first. Then the two take turns, each run in a process of its own.
A ratio is the median, over the rounds, of the peer's median step over ours. Run nothing else meanwhile.
"""

import argparse
import json
import platform
import re
import statistics
import subprocess
import sys
from pathlib import Path

from peer_torch import WORKLOADS


def run(script, *arguments):
    command = [sys.executable, Path(__file__).with_name(script), *arguments]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.splitlines()[-1])


def processor():
    info = Path("/proc/cpuinfo")
    fields = dict(re.findall(r"^(.+?)\s*: (.*)$", info.read_text(), re.MULTILINE)) if info.exists() else {}
    if "model name" not in fields:
        return platform.processor() or platform.machine()
    return f"{fields['model name']} (family {fields.get('cpu family')}, model {fields.get('model')})"


def race(workload, rounds, options):
    best = run("peer_torch.py", workload, "--mode=best", *options)
    pairs = [
        (run("ours.py", workload, *options), run("peer_torch.py", workload, f"--mode={best['mode']}", *options))
        for _ in range(rounds)
    ]
    ratios = sorted(peer["median_ms"] / ours["median_ms"] for ours, peer in pairs)
    (our_ms, peer_ms), (our_mb, peer_mb) = (
        [statistics.median(pair[side][field] for pair in pairs) for side in (0, 1)]
        for field in ("median_ms", "peak_rss_mb")
    )
    return (
        f"| {workload} | {our_ms:.1f} ({pairs[0][0]['mode']}) | {peer_ms:.1f} ({best['mode']}) "
        f"| {statistics.median(ratios):.2f}x ({ratios[0]:.2f} to {ratios[-1]:.2f}) | {our_mb:.0f} / {peer_mb:.0f} "
        f"| {', '.join(best['median_ms_by_mode'])} |"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS), help=", ".join(WORKLOADS))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=5, help="of timed steps in each run")
    args = parser.parse_args()
    if unknown := set(args.workloads) - set(WORKLOADS):
        parser.error(f"there is no workload {', '.join(sorted(unknown))}")
    print(f"{processor()}, {args.threads} threads, float32\n")
    print("| Workload | Ours, ms | Best peer, ms | Times faster (range) | Peak MB, ours / peer | Modes that ran |")
    print("| --- | --- | --- | --- | --- | --- |", flush=True)
    for workload in args.workloads:
        print(race(workload, args.rounds, [f"--threads={args.threads}", f"--seconds={args.seconds}"]), flush=True)


if __name__ == "__main__":
    main()
