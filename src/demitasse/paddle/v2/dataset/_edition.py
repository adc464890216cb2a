"""A module that defines only what differs from another."""

import sys
from types import ModuleType

from demitasse.paddle.unsupported import refusing


def make_edition_of(base: ModuleType, name: str) -> None:
    """Give the module of this name what `base` offers. Assigning a constant, such as an address, reaches `base` too."""
    constants = [key for key in vars(base) if key.isupper() and not key.startswith("_")]

    class Edition(ModuleType):
        def __setattr__(self, key: str, value: object) -> None:
            super().__setattr__(key, value)
            if key in constants:
                setattr(base, key, value)

    module = sys.modules[name]
    vars(module).update({key: getattr(base, key) for key in (*base.__all__, *constants)})
    vars(module).update(__all__=base.__all__, __getattr__=refusing(name, base.__all__))
    module.__class__ = Edition
