import pytest

import podfit as pf
from tests.widgets.driver import Driver


@pytest.fixture
def explore():
    """Opens explorers, by default on a tab with no chart, which is quicker."""
    opened = []

    def open_one(cluster=None, tab="Explanation", **options):
        explorer = pf.explore(pf.example(cluster) if isinstance(cluster, str) else cluster, **options)
        opened.append(explorer)
        explorer._tabs.value = tab
        return Driver(explorer)

    yield open_one
    for explorer in opened:
        explorer.close()
