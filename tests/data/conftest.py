import numpy as np
import pytest
from PIL import Image

from demitasse.core import threads


@pytest.fixture(autouse=True)
def two_threads(monkeypatch):
    """Tests may call `set_threads`; this undoes it."""
    monkeypatch.setattr(threads, "_threads", 2)


@pytest.fixture
def save(tmp_path):
    """Save a picture under the test's folder: an Image, pixels, or a small one of a single grey."""

    def save(name, content=0, **options):
        if isinstance(content, int):
            content = np.full((4, 6), content, np.uint8)
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        (content if isinstance(content, Image.Image) else Image.fromarray(content)).save(path, **options)
        return path

    return save


@pytest.fixture
def noise():
    """Make random bytes of a given shape."""
    random = np.random.default_rng(0)
    return lambda *shape: random.integers(256, size=shape, dtype=np.uint8)
