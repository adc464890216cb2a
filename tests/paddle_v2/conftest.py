import pytest

from demitasse.paddle import v2 as paddle


@pytest.fixture(autouse=True)
def default_flags():
    paddle.init()
