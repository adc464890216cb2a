"""The table of CUDA kernels."""

from demitasse.backends.table import Table

TABLE = Table()
kernel = TABLE.kernel
