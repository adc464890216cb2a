"""The table of CPU kernels."""

from demitasse.backends.table import Table

TABLE = Table()
kernel = TABLE.kernel
