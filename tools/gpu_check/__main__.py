"""Check the CUDA back end on a machine with a GPU, and print one table. It needs no network.

It runs on that machine's own Python, which needs PyTorch, CuPy, pytest-xdist and the tools that build demitasse.
Whatever else is missing comes as wheels in gpu-kit/, beside CIFAR-10. docs/gpu.md has the details.
Each part ends within ten minutes. The table also shows what earlier calls have found.
"""

import argparse
import json
import sys
from pathlib import Path

from machine import ROOT, Machine, Row
from parts import PARTS


def table(results):
    lines = ["| Part | Check | Needs | Found | Verdict |", "| --- | --- | --- | --- | --- |"]
    for name in PARTS:
        for row in results.get(name) or [Row("", "", "", "not run")]:
            lines.append(f"| {' | '.join(cell.replace('|', '/') for cell in [name, *row])} |")
    return "\n".join(lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; by default, all")
    parser.add_argument("--kit", type=Path, default=ROOT / "gpu-kit", help="the folder of wheels and data")
    parser.add_argument("--rehearse", action="store_true", help="on the tests' stand-in, in small; no figure counts")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(PARTS):
        parser.error(f"there is no part {', '.join(sorted(unknown))}")
    machine = Machine(args.kit.resolve(), args.rehearse)
    kept = machine.folder / "results.json"
    results = json.loads(kept.read_text()) if kept.exists() else {}

    def save():
        """After each row, since the machine may be taken away."""
        kept.write_text(json.dumps(results))
        (machine.folder / "table.md").write_text(report := f"{machine.description}\n\n{table(results)}\n")
        return report

    for name in args.parts or PARTS:
        machine.start_part()
        results[name] = []
        for row in PARTS[name](machine):
            print(f"{name}: {row.check}: {row.found}; {row.verdict}", flush=True)
            results[name].append(row)
            save()
    print(f"\n{save()}\nThe table and the logs are in {machine.folder}")
    return int(any(Row(*row).verdict == "FAILED" for name in args.parts or PARTS for row in results[name]))


if __name__ == "__main__":
    sys.exit(main())
