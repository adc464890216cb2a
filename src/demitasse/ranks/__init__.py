"""Training in several processes, called ranks, that `mpiexec` or `srun` has started."""

from demitasse.ranks.joining import count, rank

__all__ = ["count", "rank"]
