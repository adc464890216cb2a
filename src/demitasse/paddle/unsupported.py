"""What a program gets for a name of PaddlePaddle's that we do not offer."""

import difflib
import importlib
from collections.abc import Callable, Collection, Iterable
from types import ModuleType
from typing import NoReturn

from demitasse.core.errors import DemitasseError

# Where spelling would point elsewhere.
_NEAREST = dict.fromkeys(["paddle.trainer_config_helpers", "paddle.v2.config_base"], "paddle.v2.layer") | {
    "paddle.trainer": "paddle.v2.trainer"
}


class NotSupportedError(DemitasseError, AttributeError):
    """It is an AttributeError so that `hasattr` and `from ... import` go on working."""


def refusal(path: str, offered: Iterable[str]) -> str:
    """The message for a dotted path whose last name is not among those `offered` there."""
    parent, _, name = path.rpartition(".")
    alike = (f"{parent}.{near}" for near in difflib.get_close_matches(name, list(offered), n=1, cutoff=0))
    nearest = _NEAREST.get(path) or next(alike, None)
    return f"{path} is not supported" + (f"; the nearest that is: {nearest}" if nearest else "")


def refusing(module: str, offered: Iterable[str]) -> Callable[[str], NoReturn]:
    """Return a `__getattr__` for the module of this `__name__`."""

    def refuse(name: str) -> NoReturn:
        raise NotSupportedError(refusal(f"{module.removeprefix('demitasse.')}.{name}", offered))

    return refuse


def loading(package: str, offered: Collection[str]) -> Callable[[str], ModuleType]:
    """Like `refusing`, for a package whose slower modules load when they are first used."""

    def load(name: str) -> ModuleType:
        return importlib.import_module(f"{package}.{name}") if name in offered else refusing(package, offered)(name)

    return load
