"""Optional libraries, and the command that installs one that is missing."""

import importlib
from typing import Any

from demitasse.core.errors import MissingPackageError


def install_command(extra: str) -> str:
    return f'pip install "demitasse[{extra}]"'


def import_from_extra(extra: str, module: str, needer: str, instead: str = "") -> Any:
    """`instead` is what the user can do without it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        cure = ", or ".join(filter(None, [f"run `{install_command(extra)}`", instead]))
        raise MissingPackageError(f"{needer} needs {module}, which did not load ({error}); {cure}") from None
