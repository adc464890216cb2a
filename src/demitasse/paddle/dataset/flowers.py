"""Photographs of 102 kinds of flower. By default a sample is (3 * 224 * 224 float32 values, the class from 0)."""

import io
from collections.abc import Callable
from pathlib import Path
from typing import Any

from demitasse.core.threads import get_threads
from demitasse.core.warning import warn
from demitasse.data import downloads
from demitasse.data.blocks import Array
from demitasse.data.formats import reporting_damage, tar_members
from demitasse.paddle.dataset._files import data_file
from demitasse.paddle.dataset.image import _Content, load_image_bytes, simple_transform
from demitasse.paddle.reader import map_readers, xmap_readers
from demitasse.paddle.reader.protocol import Reader, Samples
from demitasse.paddle.unsupported import refusing

__all__ = ["default_mapper", "fetch", "test", "test_mapper", "train", "train_mapper", "valid"]
__getattr__ = refusing(__name__, __all__)

DATA_URL = "http://paddlemodels.bj.bcebos.com/flowers/102flowers.tgz"
DATA_MD5 = "52808999861908f626f3c1f4e79d11fa"
LABEL_URL = "http://paddlemodels.bj.bcebos.com/flowers/imagelabels.mat"
LABEL_MD5 = "e0620be6f572b9609742df49c70aed4d"
SETID_URL = "http://paddlemodels.bj.bcebos.com/flowers/setid.mat"
SETID_MD5 = "a5357ecc9cb78c4bef273ce3793fc85c"
TRAIN_FLAG, TEST_FLAG, VALID_FLAG = "tstid", "trnid", "valid"  # Paddle trains on the larger part

_MEAN = 103.94, 116.78, 123.68

_Mapper = Callable[[tuple[bytes, int]], Any]


def default_mapper(is_train: bool, sample: tuple[bytes, int]) -> tuple[Array, int]:
    """Decode a JPEG, resize its short side to 256, crop 224 by 224, and take the mean from its B, G and R planes."""
    content, label = sample
    return simple_transform(load_image_bytes(content), 256, 224, is_train, mean=_MEAN).ravel(), label


def train_mapper(sample: tuple[bytes, int]) -> tuple[Array, int]:
    """`default_mapper` with a random crop, mirrored half of the time."""
    return default_mapper(True, sample)


def test_mapper(sample: tuple[bytes, int]) -> tuple[Array, int]:
    """`default_mapper` with the middle crop."""
    return default_mapper(False, sample)


def train(
    mapper: _Mapper = train_mapper, buffered_size: int = 1024, use_xmap: bool = True, cycle: bool = False
) -> Reader:
    """`mapper` of (JPEG bytes, class) for the 6,149 pictures of the official test set, in threads if `use_xmap`."""
    return _reader(TRAIN_FLAG, mapper, buffered_size, use_xmap, cycle)


def test(
    mapper: _Mapper = test_mapper, buffered_size: int = 1024, use_xmap: bool = True, cycle: bool = False
) -> Reader:
    """As `train`, for the 1,020 pictures of the official training set."""
    return _reader(TEST_FLAG, mapper, buffered_size, use_xmap, cycle)


def valid(mapper: _Mapper = test_mapper, buffered_size: int = 1024, use_xmap: bool = True) -> Reader:
    """As `train`, for the 1,020 validation pictures."""
    return _reader(VALID_FLAG, mapper, buffered_size, use_xmap, cycle=False)


def fetch() -> None:
    """Download the files that are not there."""
    downloads.fetch(_data_files())


def _data_files() -> list[downloads.DataFile]:
    return [
        data_file(DATA_URL, "flowers", DATA_MD5),
        data_file(LABEL_URL, "flowers", LABEL_MD5),
        data_file(SETID_URL, "flowers", SETID_MD5),
    ]


def _reader(split: str, mapper: _Mapper, ahead: int, threaded: bool, cycle: bool) -> Reader:
    archive, label_file, split_file = downloads.fetch(_data_files())

    def pictures() -> Samples:
        classes = _classes(label_file, split_file, split)
        while True:
            absent = set(classes)
            for name, content in tar_members(archive, classes.__contains__):
                absent.discard(name)
                picture = _Content(content)
                picture.origin = f"{name} in {archive}"
                yield picture, classes[name]
            if absent:
                lack = f"lacks {len(absent)} of the {len(classes)} pictures in {split}, such as {min(absent)}"
                with reporting_damage(archive):
                    if len(absent) == len(classes):
                        raise ValueError(f"it {lack}")
                warn(f"{archive} {lack}; they are left out")
            if not cycle or not classes:
                return

    return xmap_readers(mapper, pictures, get_threads(), ahead) if threaded else map_readers(mapper, pictures)


def _classes(label_file: Path, split_file: Path, split: str) -> dict[str, int]:
    """The class of each picture of a split, by its name in the archive."""
    labels, numbers = _counted_from_one(label_file, "labels"), _counted_from_one(split_file, split)
    with reporting_damage(label_file):
        if max(numbers, default=0) > len(labels):
            raise ValueError(f"it has {len(labels)} labels, but {split_file.name} names the picture {max(numbers)}")
    return {f"jpg/image_{number:05d}.jpg": labels[number - 1] - 1 for number in numbers}


def _counted_from_one(path: Path, name: str) -> list[int]:
    from scipy.io import loadmat

    with reporting_damage(path):
        try:
            variables = loadmat(io.BytesIO(path.read_bytes()))
        except Exception as error:  # SciPy's reader raises many kinds
            raise ValueError(f"it is no MATLAB file of version 5 ({error})") from error
        values = variables[name].ravel().tolist()
        if not all(value >= 1 and value % 1 == 0 for value in values):
            raise ValueError(f"its {name} need to be whole numbers from 1")
    return [int(value) for value in values]
