"""Data made on the spot: two or three garments in the corners of a canvas, captioned by what lies where."""

import numpy as np
from model import SIDE

from demitasse import data

NAMES = ["t-shirt", "trousers", "pullover", "dress", "coat", "sandal", "shirt", "sneaker", "bag", "boot"]
CORNERS = {"top left": (0, 0), "top right": (0, 1), "bottom left": (1, 0), "bottom right": (1, 1)}
CELL = SIDE // 2
WORDS = [*NAMES, "at", "top", "bottom", "left", "right", "and"]
LONGEST = 14  # words, for three garments


def garments(split, random):
    """Endless (picture, label), each garment somewhere in a cell of its own. Those for training may be mirrored."""
    samples = list(data.sample(split))
    while True:
        for index in random.permutation(len(samples)):
            garment, label = samples[index]
            mirrored = split == "train" and random.random() < 0.5
            cell, (top, left) = np.zeros((3, CELL, CELL), "float32"), random.integers(CELL - 27, size=2)
            cell[:, top : top + 28, left : left + 28] = garment[:, :, ::-1] if mirrored else garment
            yield cell, label


def canvases(split, random):
    """Endless (picture, words), such as "bag at top left and boot at bottom right"."""
    supply = garments(split, random)
    while True:
        canvas, phrases = np.zeros((3, SIDE, SIDE), "float32"), []
        chosen = random.choice(list(CORNERS), random.integers(2, 4), replace=False)
        for corner, (row, column) in CORNERS.items():
            if corner in chosen:
                cell, label = next(supply)
                canvas[:, row * CELL : (row + 1) * CELL, column * CELL : (column + 1) * CELL] = cell
                phrases.append(f"{NAMES[label]} at {corner}")
        yield canvas, " and ".join(phrases).split()
