import json

import numpy as np
import pytest
from safetensors.numpy import save_file

from demitasse.core.errors import ArgumentError, DataError, MissingFileError
from demitasse.io.tensor_files import FORMAT_VERSION, read_tensors, write_tensors

ARRAYS = {
    "a/b": np.arange(6.0).reshape(2, 3).T,
    "count": np.array(3),
    "empty": np.ones((0, 2)),
    "掩码": np.ones(2, bool),
}


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "模型 1.safetensors"
    write_tensors(path, "weights", ARRAYS, {"steps": 7})
    return path


def test_what_is_written_is_read(path):
    file = read_tensors(path)
    assert (file.kind, file.state, list(file.part("a"))) == ("weights", {"steps": 7}, ["b"])
    for name, array in ARRAYS.items():
        np.testing.assert_array_equal(file.arrays[name], array, strict=True)


def test_the_same_content_gives_the_same_bytes(path):
    before = path.read_bytes()
    write_tensors(path, "weights", dict(reversed(ARRAYS.items())), {"steps": 7})
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: content[:20],
        lambda content: content[:-1],
        lambda content: content[:-9] + bytes([content[-9] ^ 1]) + content[-8:],
        lambda content: content.replace(b": 7", b": 8"),
        lambda content: content.replace(b"count", b"mount"),
        lambda content: content.replace(b"version", b"vermeer"),
        lambda content: content.replace(b"crc32", b"crc33"),
    ],
)
def test_damage_is_found(path, damage):
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(DataError, match=r"模型 1\.safetensors .*is damaged"):
        read_tensors(path)


def test_a_newer_version_is_refused(path):
    save_file({}, path, {"demitasse": json.dumps({"version": FORMAT_VERSION + 1})})
    with pytest.raises(DataError, match=f"version {FORMAT_VERSION + 1}, but .* reads {FORMAT_VERSION}; upgrade"):
        read_tensors(path)


def test_a_wrong_path_is_explained(tmp_path):
    with pytest.raises(MissingFileError, match="nowhere is not there"):
        read_tensors(tmp_path / "nowhere")
    with pytest.raises(MissingFileError, match="is a folder"):
        read_tensors(tmp_path)
    with pytest.raises(ArgumentError, match="got None, but needs the path"):
        read_tensors(None)
