"""Train LeNet on the shipped sample of Fashion-MNIST, then let it name a few pictures. Nothing is downloaded."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
from PIL import Image

from demitasse import data

OUT = Path(os.path.relpath(Path(__file__).resolve().parents[1] / "build" / "demo"))


def demitasse(*arguments: str | Path) -> None:
    """Show a command as one would type it, and run it."""
    words = ["demitasse", *map(str, arguments)]
    print(f"\n$ {shlex.join(words)}", flush=True)
    if status := subprocess.call([sys.executable, "-m", *words]):
        sys.exit(status)


def write_test_pictures(count: int) -> list[Path]:
    """Save pictures that training never saw, each named after its true class."""
    test, paths = data.sample("test"), []
    assert test.classes
    for number, (picture, label) in enumerate(test.take(count), 1):
        name = test.classes[label].lower().replace(" ", "-").replace("/", "-")
        paths.append(OUT / f"{number}-{name}.png")
        Image.fromarray(np.rint(picture[0] * 255).astype(np.uint8)).save(paths[-1])
    return paths


def main() -> None:
    demitasse("train", "--model", "lenet", "--data", "sample", "--epochs", "5", "--out", OUT / "run", "--overwrite")
    demitasse("predict", OUT / "run", *write_test_pictures(6))


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
