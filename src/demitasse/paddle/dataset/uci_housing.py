"""House prices in Boston. A sample is (13 features, the price), in two float64 arrays."""

import math
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from demitasse.data import downloads
from demitasse.data.blocks import Array
from demitasse.data.formats import reporting_damage
from demitasse.io.text import read_lines
from demitasse.paddle.dataset._files import data_file, fetched
from demitasse.paddle.dataset._models import parameters_in
from demitasse.paddle.reader.protocol import Reader, Samples
from demitasse.paddle.unsupported import refusing

if TYPE_CHECKING:
    from demitasse.paddle.v2.parameters import Parameters

__all__ = ["feature_names", "fetch", "model", "test", "train"]
__getattr__ = refusing(__name__, __all__)

URL = "http://paddlemodels.bj.bcebos.com/uci_housing/housing.data"
MD5 = "d4accdce7a25600298819f8e28e8d593"
URL_MODEL = "https://github.com/PaddlePaddle/book/raw/develop/01.fit_a_line/fit_a_line.tar"
MD5_MODEL = "52fc3da8ef3937822fcdd87ee05c0c9b"

feature_names = ["CRIM", "ZN", "INDUS", "CHAS", "NOX", "RM", "AGE", "DIS", "RAD", "TAX", "PTRATIO", "B", "LSTAT"]

_COLUMNS = 14
_TRAINING_SHARE = 0.8


def train() -> Reader:
    """The first four fifths of the rows. Each feature is (x - mean) / (max - min), over all the rows."""
    return _reader(is_test=False)


def test() -> Reader:
    """The last fifth of the rows."""
    return _reader(is_test=True)


def model() -> "Parameters":
    """The parameters of the book's linear regression, for v2."""
    return parameters_in(fetched(data_file(URL_MODEL, "fit_a_line.tar", MD5_MODEL)), gzipped=False)


def fetch() -> None:
    """Download the table if it is not there."""
    downloads.fetch(_data_files())


def _data_files() -> list[downloads.DataFile]:
    return [data_file(URL, "uci_housing", MD5)]


def _reader(is_test: bool) -> Reader:
    (path,) = downloads.fetch(_data_files())

    def houses() -> Samples:
        table = _table(path)
        features, spans = table[:, :-1], np.ptp(table[:, :-1], axis=0)
        features[:] = (features - features.mean(0)) / np.where(spans, spans, np.inf)  # a constant feature becomes 0
        first_test = int(len(table) * _TRAINING_SHARE)
        for row in table[first_test:] if is_test else table[:first_test]:
            yield row[:-1], row[-1:]

    return houses


def _table(path: Path) -> Array:
    lines = list(read_lines(path))
    with reporting_damage(path):
        rows = [_row(line.split(), number) for number, line in enumerate(lines, 1) if line.strip()]
        if not rows:
            raise ValueError("it is empty")
    return np.array(rows)


def _row(fields: list[str], line: int) -> list[float]:
    if len(fields) != _COLUMNS:
        raise ValueError(f"line {line} needs {_COLUMNS} numbers with spaces between them, but has {len(fields)}")
    return [_number(field, line) for field in fields]


def _number(field: str, line: int) -> float:
    try:
        if math.isfinite(value := float(field)):
            return value
    except ValueError:
        pass
    raise ValueError(f"line {line} has {field!r}, but needs a number such as 6.575")
