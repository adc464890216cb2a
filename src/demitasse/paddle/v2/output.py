"""What a layer gives for one batch."""

from typing import NamedTuple

from demitasse.core.spec import Array
from demitasse.core.tensor import Tensor
from demitasse.ops.ragged import Offsets, Ragged


class Output(NamedTuple):
    """A row for each sample, or for each step of each sequence."""

    value: Tensor | None = None  # (rows, size), or (rows, channels, height, width)
    ids: Tensor | None = None  # (rows,), int64
    offsets: Offsets = ()  # as in a Ragged; none if it is no sequence
    columns: Ragged | None = None  # of a sparse input: those that each row has ...
    entries: Tensor | None = None  # ... and what they hold, unless that is 1
    logits: Tensor | None = None  # if the value is their softmax
    scores: Tensor | None = None  # of the ids: inference's field `prob`
    parts: "tuple[Output, ...]" = ()  # a recurrent group's results

    @property
    def dense(self) -> Tensor:
        assert self.value is not None
        return self.value

    @property
    def matrix(self) -> Tensor:
        return self.dense if self.dense.ndim == 2 else self.dense.flatten(1)

    @property
    def indices(self) -> Tensor:
        assert self.ids is not None
        return self.ids

    @property
    def starts(self) -> Array:
        """Where each sample's rows start, and where the last one's end."""
        return self.offsets[0] if len(self.offsets) == 1 else self.offsets[1][self.offsets[0]]

    @property
    def sequences(self) -> Ragged:
        """One for each sample: as in PaddlePaddle, what walks along them goes on across inner sequences."""
        return Ragged(self.matrix, [self.starts])

    @property
    def rows(self) -> int:
        if self.columns is not None:
            return len(self.columns)
        return (self.indices if self.value is None else self.value).shape[0]

    def holding(self, value: Tensor) -> "Output":
        """Other values for the same rows."""
        return Output(value, offsets=self.offsets)
