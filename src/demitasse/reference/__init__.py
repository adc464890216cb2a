"""The reference, made from the code: the manual's Reference pages, and the entries of `demitasse explain`.

`explain` is itself one of the commands that it describes, so its callers hand it their Typer app.
"""

from demitasse.reference.explaining import explain
from demitasse.reference.markdown import pages

__all__ = ["explain", "pages"]
