"""What one output says of one input, as text and as JSON."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from demitasse.cli.terminal import counted
from demitasse.core.spec import Array

# So many are shown in full. Whole numbers are mostly the words or letters of a result.
FEW_VALUES, FEW_WHOLE_NUMBERS = 16, 256


class Class(NamedTuple):
    label: int
    name: str | None

    @classmethod
    def of(cls, label: Any, names: Mapping[int, str]) -> "Class":
        return cls(int(label), names.get(int(label)))

    def __str__(self) -> str:
        return f"class {self.label}" if self.name is None else self.name


@dataclass(frozen=True)
class Classes:
    best: list[tuple[Class, float]]

    def lines(self) -> list[str]:
        return [", ".join(f"{found} {score:.4f}" for found, score in self.best)]

    def record(self) -> dict[str, Any]:
        return {"classes": [{**found._asdict(), "score": _number(score)} for found, score in self.best]}


class Box(NamedTuple):
    found: Class
    score: float
    corners: tuple[float, ...]  # left, top, right, bottom


@dataclass(frozen=True)
class Boxes:
    boxes: list[Box]
    best_hidden: float | None  # the highest score under the threshold

    def lines(self) -> list[str]:
        if not self.boxes and self.best_hidden is not None:
            return [f"0 boxes; the best under --threshold has {self.best_hidden:.4f}"]
        rows = [
            "{} {:.4f} from ({:.0f}, {:.0f}) to ({:.0f}, {:.0f})".format(*box[:2], *box.corners) for box in self.boxes
        ]
        return [f"{len(rows)} box{'es' * (len(rows) != 1)}", *rows]

    def record(self) -> dict[str, Any]:
        return {
            "boxes": [
                {**found._asdict(), "score": _number(score), "box": [round(side, 2) for side in corners]}
                for found, score, corners in self.boxes
            ]
        }


@dataclass(frozen=True)
class Mask:
    labels: Array  # H, W
    names: Mapping[int, str]

    def shares(self) -> list[tuple[Class, float]]:
        """The classes that have any pixel, from the largest down."""
        labels, counts = np.unique(self.labels, return_counts=True)
        order = np.argsort(-counts, kind="stable")
        return [(Class.of(labels[i], self.names), float(counts[i] / self.labels.size)) for i in order]

    def lines(self) -> list[str]:
        return ["a mask with " + ", ".join(f"{found} {share:.1%}" for found, share in self.shares())]

    def record(self) -> dict[str, Any]:
        return {"mask": [{**found._asdict(), "share": _number(share)} for found, share in self.shares()]}


@dataclass(frozen=True)
class Raw:
    values: Array

    def lines(self) -> list[str]:
        values = self.values
        if self._is_short:
            shown = (f"{value:.6g}" if isinstance(value, float) else str(value) for value in values.ravel().tolist())
            return [f"shape {values.shape}, values {', '.join(shown) or 'none'}"]
        facts = [f"{name} {value:.6g}" for name, value in self._statistics().items()]
        if strange := np.count_nonzero(~np.isfinite(values)):
            facts.append(f"{counted(int(strange), 'value')} not finite")
        return [f"shape {values.shape}, {', '.join(facts)}"]

    def record(self) -> dict[str, Any]:
        facts: dict[str, Any] = {name: _number(value) for name, value in self._statistics().items()}
        if self._is_short:
            facts["values"] = [_number(value) for value in self.values.ravel().tolist()]
        return {"raw": {"shape": self.values.shape, **facts}}

    @property
    def _is_short(self) -> bool:
        return bool(self.values.size <= (FEW_VALUES if self.values.dtype.kind == "f" else FEW_WHOLE_NUMBERS))

    def _statistics(self) -> dict[str, float]:
        finite = self.values[np.isfinite(self.values)].astype(np.float64)
        return {"min": finite.min(), "mean": finite.mean(), "max": finite.max()} if finite.size else {}


Answer = Classes | Boxes | Mask | Raw


def _number(value: float) -> float | None:
    """JSON has no NaN, and float32 no more digits."""
    return value if isinstance(value, int) else float(f"{value:.7g}") if math.isfinite(value) else None
