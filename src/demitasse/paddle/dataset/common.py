"""The folder of the data sets, and downloading into it."""

import os
import sys
from dataclasses import replace
from types import ModuleType

from demitasse.core.errors import DataError, DemitasseError, MissingFileError
from demitasse.data.downloads import get_data_home, md5_of, set_data_home
from demitasse.paddle.dataset._files import data_file, fetched
from demitasse.paddle.unsupported import refusing

DATA_HOME: str

__all__ = ["DATA_HOME", "download", "md5file"]
__getattr__ = refusing(__name__, __all__)


class DownloadError(DemitasseError, RuntimeError):
    """Programs expect a RuntimeError from `download`."""


def download(url: str, module_name: str, md5sum: str | None, save_name: str | None = None) -> str:
    """Return the path of a file in the folder `module_name`, downloading and checking it if it is not there."""
    file = data_file(url, module_name, md5sum)
    others = () if save_name else (file.name, *file.other_names)
    file = replace(file, name=save_name or url.rpartition("/")[2], other_names=others)
    if not file.name:
        raise DownloadError(f"the address {url} does not end in a file's name; give a save_name")
    try:
        return str(fetched(file))
    except (MissingFileError, DataError) as error:
        raise DownloadError(str(error)) from error.__cause__


def md5file(fname: str | os.PathLike[str]) -> str:
    """Return the MD5 sum of a file, in hexadecimal."""
    return md5_of(fname)


class _Common(ModuleType):
    """Programs both read and assign DATA_HOME."""

    DATA_HOME = property(lambda _: str(get_data_home()), lambda _, folder: set_data_home(folder))


sys.modules[__name__].__class__ = _Common
