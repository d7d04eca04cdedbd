import pytest

import podfit as pf
from podfit.widgets import page
from tests.widgets.driver import Driver


@pytest.fixture
def explore(monkeypatch):
    """Opens explorers, by default on a tab with no chart, which is quicker."""
    opened = []

    def open_one(cluster=None, tab="Explanation", **options):
        with monkeypatch.context() as patch:
            patch.setattr(page, "FIRST_TAB", tab)
            explorer = pf.explore(pf.example(cluster) if isinstance(cluster, str) else cluster, **options)
        opened.append(explorer)
        return Driver(explorer)

    yield open_one
    for explorer in opened:
        explorer.close()
