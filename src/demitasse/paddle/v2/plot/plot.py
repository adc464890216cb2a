"""The Ploter, as Paddle spells it."""

import io
import os
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from demitasse.core.errors import ArgumentError
from demitasse.core.extras import import_from_extra
from demitasse.core.warning import warn
from demitasse.io.atomic import write_atomically
from demitasse.paddle.unsupported import refusing

__all__ = ["Ploter"]
__getattr__ = refusing(__name__, __all__)


class Ploter:
    """A chart with a curve for each title. With `DISABLE_PLOT=True` in the environment, it draws nothing."""

    def __init__(self, *titles: str) -> None:
        self._curves: dict[str, list[tuple[float, float]]] = {title: [] for title in titles}
        self._warned = False

    def append(self, title: str, step: Any, value: Any) -> None:
        """Add a point to a curve."""
        if title not in self._curves:
            raise ArgumentError(f"the Ploter has no curve {title!r}; its titles are {list(self._curves)}")
        self._curves[title].append((_number(step, "step"), _number(value, "value")))

    def reset(self) -> None:
        """Forget all the points."""
        for points in self._curves.values():
            points.clear()

    def plot(self, path: str | os.PathLike[str] | None = None) -> None:
        """Save the chart in the format of the path's extension, or else let it replace a notebook cell's output."""
        if os.environ.get("DISABLE_PLOT") == "True":
            return
        if path is not None:
            suffix = Path(path).suffix
            write_atomically(path if suffix else f"{os.fspath(path)}.png", self._drawn(suffix[1:].lower() or "png"))
        elif (ipython := sys.modules.get("IPython")) and ipython.get_ipython():
            display = import_module("IPython.display")
            picture = display.Image(self._drawn("png"))
            display.clear_output(wait=True)
            display.display(picture)
        elif not self._warned:
            self._warned = True
            message = "outside a notebook, Ploter.plot() shows nothing; plot('cost.png') saves the chart"
            warn(message)

    def _drawn(self, file_format: str) -> bytes:
        import_from_extra("plots", "matplotlib", "Ploter", "set DISABLE_PLOT=True")
        from matplotlib.figure import Figure

        figure, content = Figure(layout="constrained"), io.BytesIO()
        if file_format not in (formats := figure.canvas.get_supported_filetypes()):
            raise ArgumentError(f"cannot save a chart as {file_format!r}; the types are {', '.join(formats)}")
        axes = figure.subplots()
        curves = {title: np.transpose(points) for title, points in self._curves.items() if points}
        lines = [axes.plot(steps, values, marker="." * (len(steps) == 1))[0] for steps, values in curves.values()]
        if lines:
            # Titles are set afterwards, since a leading `_` would hide one, and a `$` would begin a formula.
            legend = axes.legend(lines, ["curve"] * len(lines), loc="upper left")
            for text, title in zip(legend.get_texts(), curves, strict=True):
                text.set(text=title, parse_math=False)
        figure.savefig(content, format=file_format)
        return content.getvalue()


def _number(value: Any, what: str) -> float:
    try:
        return float(np.asarray(value).item())
    except (TypeError, ValueError):
        raise ArgumentError(f"a point's {what} is {value!r}, but needs to be one number") from None
