import pytest

from demitasse.paddle import v2 as paddle


@pytest.fixture(autouse=True)
def new_graph():
    paddle.reset_graph()
    paddle.init()
