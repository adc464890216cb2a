import gc
import sys

import pytest

import demitasse as dm


@pytest.fixture(autouse=True)
def on_the_card(monkeypatch):
    monkeypatch.setenv("DEMITASSE_COMPILE", "auto")
    monkeypatch.delenv("DEMITASSE_DEVICE", raising=False)
    dm.set_device("cuda")
    dm.set_precision("fp32")
    dm.set_deterministic(False)
    yield
    if stand_in := sys.modules.get("card"):
        gc.collect(0)
        assert (stand_in.counts["overruns"], stand_in.counts["freed while read"]) == (0, 0)


@pytest.fixture
def counts():
    """Of what has happened on the stand-in."""
    if "card" not in sys.modules:
        pytest.skip("a real card does not count what it does")
    return sys.modules["card"].counts
