"""Which device runs the ops, and how. Every front end's request for a GPU ends here."""

import functools
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

from demitasse.core import device as on_device
from demitasse.core.errors import ArgumentError
from demitasse.core.extras import install_command
from demitasse.core.warning import warn

if TYPE_CHECKING:
    from demitasse.backends.cuda.card import Card

PRECISIONS = "tf32", "fp32", "bf16"
_RANKS_CARD = "_DEMITASSE_CARD"
_USE_THE_CPU = "Set DEMITASSE_DEVICE=cpu, or use `demitasse run --device cpu`, to run the program on the CPU as it is"


class Setting(NamedTuple):
    card: int | None  # None is the CPU
    precision: str = PRECISIONS[0]
    deterministic: bool = False


def _alone() -> int:
    return 0


local_rank: Callable[[], int] = _alone  # this process's place among its host's ranks. `ranks` puts its answer here.
_asked: dict[str, Any] = {}  # by the program
on_device.is_wanted = os.environ.get("DEMITASSE_DEVICE", "") not in ("", "cpu")


def set_device(device: str) -> None:
    """Run all threads' ops on "cpu", "cuda" or "cuda:N" from now on, unless `DEMITASSE_DEVICE` names another.

    Variables and tensors follow by themselves.
    """
    use(_card_of(device, "the device"))


def get_device() -> str:
    """Return "cpu" or "cuda:N"."""
    card = setting().card
    return "cpu" if card is None else f"cuda:{card}"


def set_precision(precision: str) -> None:
    """Have a GPU's convolutions and matrix products use "tf32", "fp32" or "bf16" from now on.

    Tensors and Variables stay float32, and the CPU always computes in that.
    """
    _ask(precision=_checked_precision(precision, "the precision"))


def get_precision() -> str:
    """Return what was set, else `DEMITASSE_PRECISION`, else "tf32"."""
    given = _asked.get("precision") or os.environ.get("DEMITASSE_PRECISION") or PRECISIONS[0]
    return _checked_precision(given, "DEMITASSE_PRECISION")


def set_deterministic(enabled: bool = True) -> None:
    """Have a GPU give the same bits on every run, as `DEMITASSE_DETERMINISTIC=1` does. The CPU always does."""
    if not isinstance(enabled, bool):
        raise ArgumentError(f"set_deterministic got {enabled!r}, but needs True or False")
    _ask(deterministic=enabled)


def choose(device: str) -> None:
    """Send all requests to this device, here and in the processes that this one starts."""
    card = _card_of(device, "the device")
    if card is not None:
        with _explained():
            _cards().require(card)
    os.environ["DEMITASSE_DEVICE"] = device
    _ask()


def use(card: int | None) -> None:
    """A program's request that all threads run on a GPU from now on, or with None on the CPU."""
    if card is not None:
        request_gpu(card)
    _ask(card=None if cpu_stands_in() else card)


def request_gpu(card: int = 0) -> None:
    """Raise unless there is that GPU, or the user has sent such requests elsewhere. It is opened at its first use."""
    if (granted := _granted(card)) is None:
        return _give_notice()
    with _explained():
        _cards().require(granted)


def description(card: int) -> dict[str, object]:
    """Of a GPU that `request_gpu` has found."""
    found: dict[str, object] = _cards().description(card)
    return found


def summary() -> str:
    """The cards that can be used, or why there is none."""
    try:
        _cards().require(0)
    except NoGpuError as error:
        return f"none, since {error}"
    return ", ".join(f"cuda:{card} {description(card)['Name']}" for card in range(_cards().count()))


def default_card() -> int | None:
    """For a front end whose programs take a GPU if they name no device and there is one."""
    card = setting().card
    return 0 if card is None and not cpu_stands_in() and gpu_count() else card


def environment_for(card: int) -> dict[str, str]:
    """For a rank that is about to be started. It gets this card, whichever its program asks for."""
    return {_RANKS_CARD: str(card)}


def _own(card: int) -> int:
    """Under another launcher, a host's ranks that ask for the first card take its cards in turn."""
    if given := os.environ.get(_RANKS_CARD):
        return int(given)
    return card or ((place := local_rank()) and place % max(gpu_count(), 1))


def cpu_stands_in() -> bool:
    """Whether the user has sent requests for a GPU to the CPU."""
    return _granted(0) is None


def gpu_count() -> int:
    """The number of GPUs that a program is told of."""
    try:
        return 1 if cpu_stands_in() else int(_cards().count())
    except NoGpuError:
        return 0


@functools.cache
def setting() -> Setting:
    return setting_for(_asked.get("card"))


def setting_for(card: int | None) -> Setting:
    """What becomes of a request for a GPU, or with None for the CPU."""
    if (card := _granted(card)) is None:
        return Setting(None)
    on_device.is_wanted = True
    switch = os.environ.get("DEMITASSE_DETERMINISTIC") or "0"
    if switch not in ("0", "1"):
        raise ArgumentError(f"DEMITASSE_DETERMINISTIC is {switch!r}, but needs to be 0 or 1")
    return Setting(_own(card), get_precision(), _asked.get("deterministic", switch == "1"))


class NoGpuError(ArgumentError):
    """The GPU that was asked for cannot be used."""


def opened(card: int) -> "Card":
    with _explained():
        found: Card = _cards().opened(card)
    return found


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except NoGpuError as error:
        raise ArgumentError(f"a GPU was asked for, but {error}. {_USE_THE_CPU}") from None


def _cards() -> Any:
    try:
        from demitasse.backends.cuda import card
    except ImportError as error:
        raise missing(error) from None
    return card


def missing(error: Exception) -> NoGpuError:
    """For a package or library of the extra that could not be loaded."""
    cause = next(filter(None, (line.strip("= ") for line in str(error).splitlines())), type(error).__name__)
    return NoGpuError(f"a part of the extra `cuda` is missing ({cause}): {install_command('cuda')}")


def _ask(**wishes: Any) -> None:
    _asked.update(wishes)
    setting.cache_clear()
    on_device.is_wanted |= _granted(_asked.get("card")) is not None


def _granted(card: int | None) -> int | None:
    """A plain "cuda" in DEMITASSE_DEVICE leaves the choice of the card to the program."""
    device = os.environ.get("DEMITASSE_DEVICE")
    if not device or (device == "cuda" and card is not None):
        return card
    return _card_of(device, "DEMITASSE_DEVICE")


def _card_of(device: str, what: str) -> int | None:
    match = re.fullmatch(r"cpu|cuda(?::([0-9]{1,4}))?", device) if isinstance(device, str) else None
    if not match:
        raise ArgumentError(f"{what} is {device!r}, but needs to be 'cpu', 'cuda', or a card such as 'cuda:1'")
    return None if device == "cpu" else int(match[1] or 0)


def _checked_precision(precision: str, what: str) -> str:
    if precision not in PRECISIONS:
        raise ArgumentError(f"{what} is {precision!r}, but needs to be one of {', '.join(PRECISIONS)}")
    return precision


@functools.cache  # Python forgets what it has warned of whenever any library touches the filters
def _give_notice() -> None:
    warn("DEMITASSE_DEVICE is cpu, so the CPU stands in for the GPU")
