"""Which of a batch's samples a rank takes."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Share:
    """A batch of `samples` is cut into `parts`. A rank beyond those repeats one, and its results count for nothing.

    So no rank ever has an empty batch, and all run the same ops.
    """

    samples: int
    parts: int
    rank: int
    ranks: int

    @classmethod
    def of(cls, samples: int, rank: int, ranks: int, least: int = 2) -> "Share":
        """A part has `least` samples if it can, since batch norm learns nothing from one."""
        return cls(samples, max(1, min(ranks, samples // least)), rank, ranks)

    @property
    def counts(self) -> bool:
        return self.rank < self.parts

    @property
    def sizes(self) -> tuple[int, ...]:
        """How many samples count on each rank."""
        return tuple(len(range(rank, self.samples, self.parts)) * (rank < self.parts) for rank in range(self.ranks))

    @property
    def interleaved(self) -> slice:
        return slice(self.rank % self.parts, self.samples, self.parts)

    @property
    def run(self) -> slice:
        """As many samples, but next to each other."""
        part, sizes = self.rank % self.parts, self.sizes
        return slice(sum(sizes[:part]), sum(sizes[: part + 1]))
