import numpy as np
import pytest
from agreement import BUILDS

from demitasse.backends.cpu import algorithms
from demitasse.compiler import memory


@pytest.fixture(params=BUILDS)
def build(request):
    """Each build of the kernels that this machine can run."""
    return request.param


@pytest.fixture(autouse=True)
def winograd_on_small_layers_too(monkeypatch):
    monkeypatch.setattr(algorithms, "_START_COST", 0)


@pytest.fixture(autouse=True)
def plans_on_poisoned_memory(monkeypatch):
    """A kernel that uses work space which it has not written then gives not-a-number."""
    monkeypatch.setenv("DEMITASSE_COMPILE", "always")
    monkeypatch.setattr(memory, "_idle_arenas", [])
    allocate = memory.layout.allocate

    def poisoned(count, dtype):
        block = allocate(count, dtype)
        block.view(np.uint8)[...] = 0xFF
        return block

    monkeypatch.setattr(memory.layout, "allocate", poisoned)
