"""Averaging the pictures of a data set."""

import numpy as np

from demitasse.data.blocks import Array


class MeanPicture:
    """The mean of C, H, W pictures. It is summed in float64, since float32 loses pixels past 65,000 pictures."""

    def __init__(self, first: Array) -> None:
        self._total, self.count = first.astype(np.float64), 1

    def add(self, picture: Array) -> None:
        """Take in one more, of the same shape."""
        self._total += picture
        self.count += 1

    def pixels(self) -> Array:
        """Return the mean of each pixel."""
        return (self._total / self.count).astype(np.float32)

    def channels(self) -> list[float]:
        """Return the mean of each channel."""
        return [float(plane.mean()) / self.count for plane in self._total]
