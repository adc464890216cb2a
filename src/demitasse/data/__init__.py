"""Data sets, and lazy pipelines that shuffle, augment and batch them."""

from demitasse.data.datasets import cifar10, cifar100, fashion_mnist, mnist, sample
from demitasse.data.decoding import read_picture
from demitasse.data.downloads import get_data_home, set_data_home
from demitasse.data.files import pictures
from demitasse.data.folders import folder, has_test_split
from demitasse.data.lists import list_file
from demitasse.data.memory import arrays
from demitasse.data.pipeline import Pipeline

__all__ = [
    "Pipeline",
    "arrays",
    "cifar10",
    "cifar100",
    "fashion_mnist",
    "folder",
    "get_data_home",
    "has_test_split",
    "list_file",
    "mnist",
    "pictures",
    "read_picture",
    "sample",
    "set_data_home",
]
