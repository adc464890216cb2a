import pytest

from demitasse.paddle import fluid


@pytest.fixture(autouse=True)
def new_programs():
    """Each test has its own default programs, scope and counts of names."""
    with (
        fluid.program_guard(fluid.Program(), fluid.Program()),
        fluid.scope_guard(fluid.Scope()),
        fluid.unique_name.guard(),
    ):
        yield
