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
_CLOSE = 0.8  # below this likeness, names mostly share letters by chance, as `item` and `type` do
_PADDLE_2 = (
    "DataParallel Model ParamAttr Tensor CPUPlace CUDAPlace amp arange argmax autograd callbacks cast concat device "
    "disable_static enable_static flatten full get_device grad hub in_dynamic_mode inference io is_compiled_with_cuda "
    "jit load matmul mean metric nn no_grad ones onnx optimizer rand randn regularizer reshape save seed set_device "
    "stack static sum summary tensor text to_tensor transpose vision zeros"
)
_TO_STATIC = "ProgramTranslator TracedLayer declarative dygraph_to_static dygraph_to_static_func jit"
_ADVICE = dict.fromkeys(
    (f"paddle.{name}" for name in _PADDLE_2.split()),
    "it is of Paddle 2's API, which demitasse does not run. It runs paddle.fluid of release 1.8, and paddle.v2, "
    "which is the API of release 0.11 and not Paddle 2",
) | dict.fromkeys(
    (f"paddle.fluid.dygraph.{name}" for name in _TO_STATIC.split()),
    'to save a Layer as an inference model, see "Deploying" in docs/dygraph.md; for speed, use dygraph.compile',
)


class NotSupportedError(DemitasseError, AttributeError):
    """It is an AttributeError so that `hasattr` and `from ... import` go on working."""


def refusal(path: str, offered: Iterable[str]) -> str:
    """The message for a dotted path whose last name is not among those `offered` there."""
    advice = _ADVICE.get(path) or _suggestion(path, offered)
    return f"{path} is not supported" + (f"; {advice}" if advice else "")


def _suggestion(path: str, offered: Iterable[str]) -> str | None:
    parent, _, name = path.rpartition(".")
    by_lower_case = {each.lower(): each for each in offered}
    for cutoff, caution in (_CLOSE, ""), (0, " (in spelling alone, so it may do something else)"):
        alike = difflib.get_close_matches(name.lower(), by_lower_case, n=1, cutoff=cutoff)
        if nearest := _NEAREST.get(path) or next((f"{parent}.{by_lower_case[near]}" for near in alike), None):
            return f"the nearest that is: {nearest}{caution}"
    return None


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
