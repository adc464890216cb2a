"""The likeliest sequences of words that a step function generates."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from demitasse.core.context import located, record
from demitasse.core.errors import RangeError
from demitasse.core.spec import Array, int64
from demitasse.core.tensor import Tensor, tensor
from demitasse.ops.checks import check_finite
from demitasse.ops.stepping import Items, pick

Step = Callable[[Tensor, list[Items], list[Items]], tuple[Tensor, Sequence[Items]]]


class Path(NamedTuple):
    score: float  # the sum of its words' log probabilities
    words: tuple[int, ...]
    row: int  # of its state, among those that the latest step gave


class _Beam:
    """One sample's search."""

    def __init__(self, row: int, width: int) -> None:
        self.alive = [Path(0.0, (), row)]
        self.finished: list[Path] = []
        self._width = width
        self._lowest = 0.0  # of all finished paths that were ever kept

    def advance(self, extended: Sequence[Path], end: int, max_length: int) -> None:
        going: list[Path] = []
        for path in extended:
            (self.finished if path.words[-1] == end or len(path.words) == max_length else going).append(path)
        self.alive = self.best(going)[: self._width]
        if self.alive:
            self.finished = [path for path in self.finished if path.score >= self.alive[-1].score]
            self._lowest = min([self._lowest, *(path.score for path in self.finished)])
            if len(self.finished) >= self._width and self._lowest >= self.alive[0].score:
                self.alive = []  # scores only fall, so none of these could win

    @staticmethod
    def best(paths: Sequence[Path]) -> list[Path]:
        return sorted(paths, key=lambda path: -path.score)


def _likeliest(probabilities: Array, count: int) -> list[list[tuple[int, float]]]:
    """Each row's best words, with the logs of their probabilities."""
    if (least := probabilities.min()) < 0:
        problem = f"got {least:g} from a step, but needs probabilities, as a softmax gives"
        raise located(RangeError(problem), "beam_search")
    words = np.sort(np.argpartition(-probabilities, min(count, probabilities.shape[1]) - 1)[:, :count])
    with np.errstate(divide="ignore"):
        scores = np.log(np.take_along_axis(probabilities, words, 1))
    return [list(zip(*row, strict=True)) for row in zip(words.tolist(), scores.tolist(), strict=True)]


def beam_search(
    step: Step,
    samples: int,
    fixed: Sequence[Items],
    state: Sequence[Items],
    *,
    start: int,
    end: int,
    width: int,
    max_length: int,
) -> list[list[Path]]:
    """Each sample's finished paths, best first, where `probabilities, state = step(last words, fixed, state)`.

    A step extends each live path by its `width` best words, and keeps the `width` best of those that do not end.
    """
    beams = [_Beam(sample, width) for sample in range(samples)]
    with record(False):
        while paths := [(sample, path) for sample, beam in enumerate(beams) for path in beam.alive]:
            owners, rows = np.array([(sample, path.row) for sample, path in paths]).T
            words = tensor([path.words[-1] if path.words else start for _, path in paths], int64)
            probabilities, state = step(words, [pick(x, owners) for x in fixed], [pick(x, rows) for x in state])
            check_finite(probabilities, "a step's probabilities")
            extended: dict[int, list[Path]] = {}
            for row, ((sample, path), best) in enumerate(
                zip(paths, _likeliest(probabilities.numpy(), width), strict=True)
            ):
                longer = [Path(path.score + score, (*path.words, word), row) for word, score in best]
                extended.setdefault(sample, []).extend(longer)
            for sample, longer in extended.items():
                beams[sample].advance(longer, end, max_length)
    return [beam.best(beam.finished) for beam in beams]
