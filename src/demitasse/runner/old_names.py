"""The names that NumPy, Pillow and Python have dropped since the old programs were written."""

import collections
import collections.abc
import fractions
import inspect
import math
import time
from typing import Any, NamedTuple

import numpy as np

from demitasse.runner import old_arrays, uneven_rows

_NUMPY_RENAMED = {
    "Inf": "inf",
    "Infinity": "inf",
    "NAN": "nan",
    "NaN": "nan",
    "PINF": "inf",
    "alltrue": "all",
    "bool8": "bool_",
    "cfloat": "complex128",
    "complex_": "complex128",
    "cumproduct": "cumprod",
    "float_": "float64",
    "infty": "inf",
    "int0": "intp",
    "longfloat": "longdouble",
    "mat": "asmatrix",
    "product": "prod",
    "rank": "ndim",
    "round_": "round",
    "row_stack": "vstack",
    "sometrue": "any",
    "string_": "bytes_",
    "trapz": "trapezoid",
    "uint0": "uintp",
    "unicode_": "str_",
}


def restore() -> None:
    _restore_numpy()
    _restore_pillow()
    _restore_python()
    old_arrays.restore()
    uneven_rows.restore()


def _offer(owner: object, **names: object) -> None:
    for name, value in names.items():
        if name not in vars(owner):
            setattr(owner, name, value)


def _restore_numpy() -> None:
    _offer(np, float=float, int=int, complex=complex, object=object, str=str, unicode=str, math=math)
    _offer(np, NINF=-math.inf, PZERO=0.0, NZERO=-0.0, **{old: getattr(np, new) for old, new in _NUMPY_RENAMED.items()})
    for name in "AxisError", "ComplexWarning", "RankWarning", "VisibleDeprecationWarning":
        _offer(np, **{name: getattr(np.exceptions, name)})
    _offer(
        np,
        alen=lambda a: len(np.atleast_1d(a)),
        asfarray=lambda a, dtype=float: np.asarray(a, dtype if np.issubdtype(dtype, np.inexact) else float),
        asscalar=lambda a: a.item(),
        in1d=lambda ar1, ar2, *options, **named: np.isin(ar1, ar2, *options, **named).ravel(),
        msort=lambda a: np.sort(a, axis=0),
    )
    _offer(np.lib, pad=np.pad)
    from_text = np.fromstring

    def fromstring(string: Any, dtype: Any = float, count: int = -1, sep: str = "") -> Any:
        if sep:
            return from_text(string, dtype, count, sep=sep)
        data = string.encode("utf-8", "surrogateescape") if isinstance(string, str) else string
        return np.frombuffer(data, dtype, count).copy()

    vars(np)["fromstring"] = fromstring


def _restore_pillow() -> None:
    import PIL
    from PIL import Image, ImageDraw, ImageFont

    filters = Image.Resampling
    _offer(PIL, PILLOW_VERSION=PIL.__version__)
    _offer(Image, ANTIALIAS=filters.LANCZOS, CUBIC=filters.BICUBIC, LINEAR=filters.BILINEAR)
    _offer(Image, PILLOW_VERSION=PIL.__version__, fromstring=Image.frombytes)
    _offer(Image, isImageType=lambda value: isinstance(value, Image.Image))
    _offer(Image.Image, tostring=Image.Image.tobytes)

    def textsize(draw: ImageDraw.ImageDraw, text: str, font: Any = None, spacing: float = 4, **options: Any) -> Any:
        return draw.textbbox((0, 0), text, font, spacing=spacing, **options)[2:]

    _offer(ImageDraw.ImageDraw, textsize=textsize, multiline_textsize=textsize)
    for kind in ImageFont.ImageFont, ImageFont.FreeTypeFont:
        _offer(kind, getsize=lambda font, text, **options: font.getbbox(text, **options)[2:])


class _ArgSpec(NamedTuple):
    args: list[str]
    varargs: str | None
    keywords: str | None
    defaults: tuple[object, ...] | None


def _restore_python() -> None:
    _offer(
        collections,
        **{name: getattr(collections.abc, name) for name in collections.abc.__all__ if name != "ByteString"},
    )
    _offer(fractions, gcd=math.gcd)
    _offer(inspect, getargspec=lambda function: _ArgSpec(*inspect.getfullargspec(function)[:4]))
    _offer(time, clock=time.process_time)
