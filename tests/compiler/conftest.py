import pytest


@pytest.fixture(autouse=True)
def default_compile_mode(monkeypatch):
    """These tests are about plans."""
    monkeypatch.setenv("DEMITASSE_COMPILE", "auto")
