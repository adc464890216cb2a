import errno
import os
import stat

import pytest

from demitasse.core.errors import WriteError
from demitasse.io.atomic import replacing, write_atomically


@pytest.fixture
def old(tmp_path):
    path = tmp_path / "weights"
    path.write_bytes(b"old")
    return path


def test_the_old_file_stays_until_the_new_one_is_whole(old):
    with replacing(old) as temporary:
        temporary.write_bytes(b"new")
        assert old.read_bytes() == b"old"
    assert old.read_bytes() == b"new"
    assert list(old.parent.iterdir()) == [old]


def test_permissions_are_those_of_any_new_file(old):
    write_atomically(old.parent / "new", b"new")
    assert stat.S_IMODE((old.parent / "new").stat().st_mode) == stat.S_IMODE(old.stat().st_mode)


def test_a_link_is_written_through(old):
    link = old.parent / "link"
    link.symlink_to(old)
    write_atomically(link, b"new")
    assert link.is_symlink()
    assert old.read_bytes() == b"new"


def test_a_full_disk_leaves_the_old_file(old, monkeypatch):
    def fail(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(WriteError, match="weights: No space left"):
        write_atomically(old, b"new")
    assert old.read_bytes() == b"old"
    assert list(old.parent.iterdir()) == [old]


def test_an_interruption_passes_through_and_leaves_the_old_file(old):
    with pytest.raises(KeyboardInterrupt), replacing(old) as temporary:
        temporary.write_bytes(b"ne")
        raise KeyboardInterrupt
    assert old.read_bytes() == b"old"
    assert list(old.parent.iterdir()) == [old]


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(WriteError, match="nowhere"):
        write_atomically(tmp_path / "nowhere" / "weights", b"new")
