"""Data sets with a folder for each class."""

import itertools
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from demitasse.core.errors import ArgumentError, DataError, MissingFileError
from demitasse.core.warning import warn
from demitasse.data import checks
from demitasse.data.decoding import starts_like_a_picture
from demitasse.data.files import PathLike, PictureFiles
from demitasse.data.pipeline import Pipeline, pipeline_of

_VALIDATION = "val", "valid", "validation"
SPLIT_FOLDERS = {"train": ("train", "training"), "test": ("test", "testing", *_VALIDATION), "val": _VALIDATION}
SPLIT_NAMES = {name for names in SPLIT_FOLDERS.values() for name in names}
_SPLIT_WORD = re.compile("|".join(sorted(SPLIT_NAMES, key=len, reverse=True)))

# Some of these we cannot decode. They are listed so that they cause an error, and not a gap in the data.
PICTURE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff", ".avif", ".jp2", ".tga"),
    *(".ppm", ".pgm", ".pbm", ".pnm", ".heic", ".heif", ".jxl", ".svg", ".psd", ".pcx", ".exr", ".dcm"),
    *(".dng", ".cr2", ".cr3", ".nef", ".arw"),
)
# There may be one of these for each picture, and opening them all would be slow.
ANNOTATION_SUFFIXES = ".txt", ".xml", ".json", ".xmp"
SYSTEM_NAMES = {"__macosx", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin"}


def folder(
    path: PathLike, split: str | None = None, *, classes: Iterable[str] | None = None, channels: int = 3
) -> Pipeline:
    """Give (picture, label) for every picture under `path`/CLASS, or `path`/train/CLASS, at any depth.

    The split "test" is the first of test/, val/ and valid/ that has classes, and "val" passes over test/.
    Classes are numbered by their sorted names in the training split, or in the order of `classes`.
    """
    if split is not None and split not in SPLIT_FOLDERS:
        raise ArgumentError(f"the split is {split!r}, but needs to be 'train', 'test' or 'val'")
    channels = checks.channel_count(channels)
    root = Path(path).expanduser()
    training = _training_folder(root)
    chosen = training if split is None or split == "train" else _test_folder(root, split)
    _warn_of_strays(root, chosen)
    if chosen == root and classes is None:
        _warn_of_splits_as_classes(root)

    classes = checks.class_names(classes) or tuple(_class_folders(training))
    label_of = {name: label for label, name in enumerate(classes)}
    names: list[str] = []
    labels: list[int] = []
    for name in _class_folders(chosen):
        if name not in label_of:
            raise DataError(f"{chosen / name} is a class that training lacks; it needs to be one of {_some(classes)}")
        names += _pictures_under(chosen / name, name)
        labels += [label_of[name]] * (len(names) - len(labels))
    return pipeline_of(PictureFiles(str(chosen.absolute()), names, channels, np.array(labels, np.int64), classes))


def has_test_split(path: PathLike) -> bool:
    """Tell whether `folder(path, "test")` has pictures to give. A test/ folder without classes does not count."""
    root = Path(path).expanduser()
    return _training_folder(root) != root and _split_folder(root, "test") is not None


def files_under(parent: PathLike, more_suffixes: tuple[str, ...]) -> list[str]:
    """Name the pictures in a folder at any depth, and the files with these suffixes, by their paths below it."""
    names = []
    for entry in _entries(parent):
        if _is_folder(entry):
            names += [os.path.join(entry.name, name) for name in files_under(entry, more_suffixes)]
        elif entry.name.lower().endswith(more_suffixes) or _is_picture(entry):
            names.append(entry.name)
    return names


def _training_folder(root: Path) -> Path:
    names = _class_folders(root)
    has_classes = any(name.lower() not in SPLIT_NAMES for name in names)
    training = _split_folder(root, "train")
    if training and not (has_classes and _loose_pictures(training)):  # a train can also be a vehicle
        return training
    if not has_classes:
        found = f"only {_some(names)}, with no training classes" if names else "no folder with pictures"
        raise DataError(f"{root} holds {found}, but needs CLASS/PICTURE or train/CLASS/PICTURE")
    return root


def _test_folder(root: Path, split: str) -> Path:
    if _training_folder(root) != root and (found := _split_folder(root, split)):
        return found
    expected = " or ".join(f"{name}/CLASS" for name in SPLIT_FOLDERS[split])
    raise MissingFileError(f"{root} needs train/CLASS and {expected}; without them, hold out a part with split()")


def _split_folder(root: Path, split: str) -> Path | None:
    present = {entry.name.lower(): Path(entry) for entry in _entries(root) if _is_folder(entry)}
    candidates = (present[name] for name in SPLIT_FOLDERS[split] if name in present)
    return next(filter(_class_folders, candidates), None)


def _warn_of_strays(root: Path, chosen: Path) -> None:
    strays = _loose_pictures(root)
    if chosen != root:
        strays += [os.path.join(chosen.name, name) for name in _loose_pictures(chosen)]
        if not _split_folder(root, "test"):  # or else the layout leaves no doubt that these are not classes
            strays += [name for name in _class_folders(root) if name.lower() not in SPLIT_NAMES]
    if strays:
        message = f"{root} holds pictures outside any class, which are left out: {_some(strays)}"
        warn(message)


def _warn_of_splits_as_classes(root: Path) -> None:
    """Classes may share subfolders too, as in cat/day and dog/day, so the names must also differ just as splits' do."""
    names = [name for name in _class_folders(root) if _SPLIT_WORD.search(name.lower())]
    for first, second in itertools.permutations(names, 2):
        is_pair = _SPLIT_WORD.sub("", first.lower()) == _SPLIT_WORD.sub("", second.lower())
        if is_pair and "train" in first.lower() and "train" not in second.lower():
            train, test = _unwrapped(root / first), _unwrapped(root / second)
            if not (_loose_pictures(train) or _loose_pictures(test)) and _class_folders(train) == _class_folders(test):
                warn(
                    f"{first} and {second} are taken for classes, but look like splits; to use the classes inside "
                    f"them, train on {train} (--data) and test on {test} (--test-data)"
                )
                return


def _unwrapped(parent: Path) -> Path:
    """Unpacking an archive often leaves a folder inside one of the same name."""
    return parent / parent.name if _class_folders(parent) == [parent.name] else parent


def _loose_pictures(parent: Path) -> list[str]:
    return [entry.name for entry in _entries(parent) if _is_picture(entry)]


def _class_folders(parent: Path) -> list[str]:
    """Name the folders in `parent` that hold any picture."""
    return [entry.name for entry in _entries(parent) if _is_folder(entry) and any(_pictures_under(entry, entry.name))]


def _pictures_under(parent: PathLike, prefix: str) -> Iterator[str]:
    for entry in _entries(parent):
        if _is_picture(entry):
            yield prefix + os.sep + entry.name
        elif _is_folder(entry):
            yield from _pictures_under(entry, prefix + os.sep + entry.name)


def _entries(parent: PathLike) -> list[os.DirEntry[str]]:
    """List a folder by name, without what is hidden or belongs to the operating system."""
    try:
        with os.scandir(parent) as entries:
            visible = [entry for entry in entries if entry.name[0] != "." and entry.name.lower() not in SYSTEM_NAMES]
    except FileNotFoundError:
        raise MissingFileError(f"there is no folder {os.fspath(parent)}") from None
    except OSError as error:
        raise DataError(f"cannot list {os.fspath(parent)}: {error.strerror}") from error
    return sorted(visible, key=lambda entry: entry.name)


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError as error:  # such as a link that leads back to its own folder
        raise DataError(f"cannot follow {entry.path}: {error.strerror}") from error


def _is_picture(entry: os.DirEntry[str]) -> bool:
    name = entry.name.lower()
    if _is_folder(entry) or name.endswith(ANNOTATION_SUFFIXES):
        return False
    return name.endswith(PICTURE_SUFFIXES) or (entry.is_file() and starts_like_a_picture(entry.path))


def _some(names: Iterable[str], most: int = 10) -> str:
    listed = list(names)
    return ", ".join(listed[:most]) + (f" and {len(listed) - most} more" if len(listed) > most else "")
