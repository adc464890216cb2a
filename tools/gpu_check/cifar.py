"""Turns the kit's CIFAR-10 into the arrays that examples/gpu reads."""

import io
import pickle
import tarfile
from pathlib import PurePosixPath

import numpy as np
from PIL import Image


def as_arrays(kit, folder, most=None):
    """Return their file and the archive's name, or None. It is the official one, or holds SPLIT/CLASS/PICTURE."""
    if (path := next(iter(sorted(kit.glob("cifar*.tar.*"))), None)) is None:
        return None
    if not (file := folder / f"{path.name}.npz").exists():
        with tarfile.open(path) as archive:
            members = {PurePosixPath(m.name): archive.extractfile(m).read() for m in archive if m.isfile()}
        read = _batches if any(name.name == "test_batch" for name in members) else _pictures
        arrays = {}
        for split in "train", "test":
            arrays[f"{split}_x"], arrays[f"{split}_y"] = read(members, split, most)
        np.savez(file, **arrays)
    return file, path.name


def _batches(members, split, most):
    start = "data_batch" if split == "train" else "test_batch"
    batches = [pickle.loads(members[name], encoding="bytes") for name in sorted(members) if name.name.startswith(start)]
    planes, labels = (np.concatenate([batch[key] for batch in batches])[:most] for key in (b"data", b"labels"))
    return np.ascontiguousarray(planes.reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)), labels


def _pictures(members, split, most):
    names = [name for name in members if name.parent.parent.name == split]
    classes = sorted({name.parent.name for name in names})
    names = sorted(names, key=lambda name: (name.name, name))[:most]  # the classes take turns
    pictures = [np.asarray(Image.open(io.BytesIO(members[name])).convert("RGB")) for name in names]
    return np.stack(pictures), np.array([classes.index(name.parent.name) for name in names])
