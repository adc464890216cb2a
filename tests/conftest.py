import pytest

import demitasse as dm


@pytest.fixture(autouse=True)
def same_seeds():
    """No test's weights depend on which tests ran before it."""
    dm.seed(0)
