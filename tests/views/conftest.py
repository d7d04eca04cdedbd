import pytest

import podfit as pf
from tests.support import pages


@pytest.fixture(scope="module")
def browser():
    with pages.browser() as running:
        yield running


@pytest.fixture(scope="session")
def small():
    """Some pods fit, one with its second choice of GPU, and one does not."""
    return pf.check(pf.example().untaint_devices(rule="repair-a100-c1-gpu-3"))


@pytest.fixture(scope="session")
def grouped():
    """Too many nodes for a lane each."""
    return pf.place(pf.generate(seed=1, nodes=90, pending=20, tainted=0.05))
