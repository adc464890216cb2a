"""`demitasse predict`"""

from collections.abc import Sequence

import numpy as np

from demitasse import data, ops
from demitasse.cli.preprocessing import Preprocessing
from demitasse.cli.run_folder import RunFolder
from demitasse.cli.terminal import say, tell
from demitasse.compiler import Compiled
from demitasse.core.errors import DataError, MissingFileError
from demitasse.core.spec import Array

BATCH = 32


def predict(folder: RunFolder, paths: Sequence[str], top: int) -> int:
    """Print a line for each picture that can be read, and return the exit status."""
    run = folder.read()
    model = Compiled(folder.trained_model(run), warn=False)
    predicted = 0
    for start in range(0, len(paths), BATCH):
        readable = _readable(paths[start : start + BATCH], run.preprocessing)
        if not readable:
            continue
        names, pictures = zip(*readable, strict=True)
        for name, probabilities in zip(names, ops.softmax(model(np.stack(pictures)), 1).numpy(), strict=True):
            best = np.argsort(-probabilities, kind="stable")[:top]
            say(f"{name}: {', '.join(f'{run.classes[label]} {probabilities[label]:.4f}' for label in best)}")
        predicted += len(readable)
    return 0 if predicted == len(paths) else 1


def _readable(paths: Sequence[str], preprocessing: Preprocessing) -> list[tuple[str, Array]]:
    """Each file has a pipeline of its own, since an error ends a pipeline."""
    readable = []
    for path in paths:
        try:
            [(picture,)] = preprocessing(data.pictures(path, channels=preprocessing.channels))
        except (DataError, MissingFileError) as error:
            tell("error", error)
        else:
            readable.append((path, picture))
    return readable
