import signal
from importlib.util import find_spec

import pytest

import demitasse as dm
from demitasse.backends import devices

# A shell ignores Ctrl-C in a background job, and the tests that send it would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def same_seeds():
    """No test's weights depend on which tests ran before it."""
    dm.seed(0)


@pytest.fixture(autouse=True)
def gpu_notice_not_yet_given():
    devices._give_notice.cache_clear()


@pytest.fixture(autouse=not find_spec("plyvel"))
def skipped_at_a_leveldb(monkeypatch):
    monkeypatch.setattr("demitasse.caffe.feeding.leveldb_folders._plyvel", lambda: pytest.importorskip("plyvel"))


@pytest.fixture
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
