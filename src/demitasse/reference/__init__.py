"""The reference, made from the code: the manual's Reference pages, and the entries of `demitasse explain`."""

from demitasse.reference.explaining import explain
from demitasse.reference.markdown import pages

__all__ = ["explain", "pages"]
