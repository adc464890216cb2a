"""Answers, drawn on their picture."""

import colorsys
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from demitasse.cli.prediction.answers import Answer, Boxes, Class, Classes, Mask
from demitasse.cli.prediction.preparing import Window
from demitasse.cli.terminal import printable
from demitasse.core.spec import Array
from demitasse.data import bgr_pictures
from demitasse.io.atomic import write_atomically

Colour = tuple[int, ...]
LONGEST_NAME = 32
MOST_IN_LEGEND = 8
OPACITY = 0.55
_GOLDEN = 0.618034  # steps of this around the colour wheel keep neighbouring classes far apart


def draw(picture: Array, window: Window | None, answers: Sequence[Answer], path: Path) -> None:
    """Write an RGB picture of the shape C, H, W with the answers on it."""
    canvas = _Canvas(picture)
    for answer in sorted(answers, key=lambda answer: not isinstance(answer, Mask)):
        if isinstance(answer, Mask):
            canvas.tint(answer.labels, window or Window(0, 0, *canvas.image.size))
            canvas.legend([(found, f"{share:.1%}") for found, share in answer.shares()])
        elif isinstance(answer, Classes):
            canvas.legend([(found, f"{score:.2f}") for found, score in answer.best])
        elif isinstance(answer, Boxes):
            for box in reversed(answer.boxes):  # the best on top
                canvas.box(box.found, f"{box.score:.2f}", box.corners)
    pixels = np.asarray(canvas.image).transpose(2, 0, 1)[::-1]
    write_atomically(path, bgr_pictures.encode(pixels, path.suffix[1:].lower()))


def colour_of(label: int) -> Colour:
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb((label - 1) * _GOLDEN % 1 + 1 / 3, 0.8, 1))


class _Canvas:
    def __init__(self, picture: Array) -> None:
        self.image = Image.fromarray(picture.transpose(1, 2, 0))
        side = min(self.image.size)
        self._pen, self._font, self._stroke = (
            ImageDraw.Draw(self.image),
            _font(max(11, side // 40)),
            max(2, side // 250),
        )
        self._line = round(self._font.getbbox("Ag")[3]) + self._stroke
        self._legend_end = 0

    def tint(self, labels: Array, window: Window) -> None:
        """Class 0 is the background by custom, and keeps its pixels."""
        present, places = np.unique(labels, return_inverse=True)
        palette = np.array([(*colour_of(label), round(255 * OPACITY) * (label != 0)) for label in present], np.uint8)
        size = max(1, round(window.width)), max(1, round(window.height))
        layer = Image.fromarray(palette[places.reshape(labels.shape)]).resize(size, Image.Resampling.NEAREST)
        self.image.paste(layer, (round(window.left), round(window.top)), layer)

    def legend(self, entries: Sequence[tuple[Class, str]]) -> None:
        for found, figure in entries[:MOST_IN_LEGEND]:
            if self._legend_end + self._line <= self.image.height / 2:
                self._caption(found, figure, 0, self._legend_end, colour_of(found.label) if found.label else (255,) * 3)
                self._legend_end += self._line

    def box(self, found: Class, figure: str, corners: Sequence[float]) -> None:
        left, top, right, bottom = map(round, corners)
        colour = colour_of(found.label)
        self._pen.rectangle((left, top, max(left, right - 1), max(top, bottom - 1)), None, colour, self._stroke)
        self._caption(found, figure, left, top - self._line if top >= self._line else top, colour)

    def _caption(self, found: Class, figure: str, left: int, top: int, colour: Colour) -> None:
        text = f"{self._drawable(found)} {figure}"
        width = round(self._font.getlength(text)) + 2 * self._stroke
        left = max(0, min(left, self.image.width - width))
        self._pen.rectangle((left, top, left + width, top + self._line - 1), colour)
        self._pen.text((left + self._stroke, top), text, "black", self._font)

    def _drawable(self, found: Class) -> str:
        """A name that the font lacks letters for gives way to the class's number."""
        name = printable(str(found))
        name = name if len(name) <= LONGEST_NAME else name[: LONGEST_NAME - 3] + "..."
        missing = bytes(self._font.getmask("\uffff"))
        lacking = any(bytes(self._font.getmask(letter)) == missing for letter in name if not letter.isascii())
        return str(Class(found.label, None)) if lacking else name


def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    """Matplotlib's font has far more letters than Pillow's own."""
    spec = find_spec("matplotlib")
    if spec and spec.origin and (file := Path(spec.origin).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf").is_file():
        return ImageFont.truetype(file, size)
    return ImageFont.load_default(size)
