"""A picture of where the decoder looked. It is SVG, so the viewer's fonts show the words of any language."""

import base64
import io
from xml.etree.ElementTree import Element, ElementTree, SubElement

import numpy as np
from PIL import Image

TILE, GAP, LABEL = 96, 4, 24
GLOW = np.array([1, 0.6, 0])


def lit(picture, attention):
    """The picture, glowing where the attention (rows, columns) is high, as a data URL."""
    heat = Image.fromarray(attention / attention.max()).resize(picture.shape[:0:-1], Image.Resampling.BILINEAR)
    share = 0.7 * np.asarray(heat)[:, :, None]
    pixels, file = (1 - share) * picture.transpose(1, 2, 0) + share * GLOW, io.BytesIO()
    Image.fromarray((255 * pixels).astype("uint8")).save(file, "png")
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"


def draw(path, pictures, captions, attentions):
    """A row for each picture, and in it a tile for each word."""
    width, height = max(1, *map(len, captions)) * (TILE + GAP), len(captions) * (TILE + LABEL)
    svg = Element("svg", xmlns="http://www.w3.org/2000/svg", viewBox=f"0 0 {width} {height}")
    svg.set("style", "font-family: sans-serif; font-size: 16px; text-anchor: middle")
    SubElement(svg, "rect", width="100%", height="100%", fill="white")
    for row, (picture, words, steps) in enumerate(zip(pictures, captions, attentions, strict=True)):
        for column, word in enumerate(words):
            x, y = column * (TILE + GAP), row * (TILE + LABEL) + LABEL
            SubElement(svg, "text", x=str(x + TILE // 2), y=str(y - GAP)).text = word
            tile = lit(picture, steps[column])
            SubElement(svg, "image", x=str(x), y=str(y), width=str(TILE), height=str(TILE), href=tile)
    ElementTree(svg).write(path, encoding="utf-8")
