import pytest

import demitasse as dm
from demitasse.backends import devices


@pytest.fixture(autouse=True)
def same_seeds():
    """No test's weights depend on which tests ran before it."""
    dm.seed(0)


@pytest.fixture(autouse=True)
def gpu_notice_not_yet_given():
    devices._give_notice.cache_clear()


@pytest.fixture
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
