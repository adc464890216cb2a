"""Training in several processes, called ranks, that `mpiexec` or `srun` has started."""

from demitasse.ranks import in_place  # noqa: F401 (it adds to the table of kernels)
from demitasse.ranks.joining import count, rank

__all__ = ["count", "rank"]
