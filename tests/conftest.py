import signal
from importlib.util import find_spec

import pytest
from seeds import fix_seeds

from demitasse.backends import devices
from demitasse.paddle import fluid, v2

# A shell ignores Ctrl-C in a background job, and the tests that send it would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_runtest_setup():
    """This comes even before the fixtures that several tests share."""
    fix_seeds()
    v2.reset_graph()


@pytest.fixture(autouse=True)
def same_seeds():
    """No test depends on chance, or on which tests ran before it. A process that it starts must seed itself."""
    fix_seeds()


@pytest.fixture(autouse=True)
def new_programs():
    """Each test has its own default Fluid programs, scope and counts of names."""
    with (
        fluid.program_guard(fluid.Program(), fluid.Program()),
        fluid.scope_guard(fluid.Scope()),
        fluid.unique_name.guard(),
    ):
        yield


@pytest.fixture(autouse=True)
def gpu_notice_not_yet_given():
    devices._give_notice.cache_clear()


@pytest.fixture(autouse=not find_spec("plyvel"))
def skipped_at_a_leveldb(monkeypatch):
    monkeypatch.setattr("demitasse.caffe.feeding.leveldb_folders._plyvel", lambda: pytest.importorskip("plyvel"))


@pytest.fixture
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
