"""A back end is a table of faster kernels over the ops' references."""

from demitasse.backends.selection import available, current, use, wait

__all__ = ["available", "current", "use", "wait"]
