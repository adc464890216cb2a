"""A module that defines only what differs from another."""

import sys
from types import ModuleType
from typing import Any

from demitasse.paddle.unsupported import refusing


def make_edition_of(base: ModuleType, name: str) -> None:
    """Let the module of this name fall back on `base`. Its constants, such as an address, are assigned there too."""
    refuse = refusing(name, base.__all__)

    class Edition(ModuleType):
        def __getattr__(self, attribute: str) -> Any:
            is_shared = attribute in base.__all__ or (attribute.isupper() and attribute in vars(base))
            return getattr(base, attribute) if is_shared else refuse(attribute)

        def __setattr__(self, attribute: str, value: object) -> None:
            vars(base if attribute.isupper() else self)[attribute] = value

        def __dir__(self) -> list[str]:
            return [*{*super().__dir__(), *base.__all__}]

    sys.modules[name].__class__ = Edition
