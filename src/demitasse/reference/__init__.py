"""The reference, made from the code: the manual's Reference pages, and the entries of `demitasse explain`."""

from demitasse.reference.chapters import chapters
from demitasse.reference.markdown import pages

__all__ = ["chapters", "pages"]
