import gc
from contextlib import ExitStack

import pytest

import podfit as pf
from podfit.cluster.collector import collecting_seldom


@pytest.mark.parametrize("switch", [gc.enable, gc.disable])
def test_loading_leaves_the_collector_as_it_was_even_after_bad_input(switch):
    switch()
    try:
        with pytest.raises(pf.InputError):
            pf.from_objects([{"kind": "Node"}, 3])
        assert gc.isenabled() == (switch is gc.enable)
    finally:
        gc.enable()


@pytest.mark.parametrize(("own", "during"), [(700, 10_000), (0, 0), (50_000, 50_000)])
def test_searches_that_overlap_leave_the_threshold_as_it_was(own, during):
    before, first = gc.get_threshold(), ExitStack()
    gc.set_threshold(own)
    try:
        first.enter_context(collecting_seldom())
        with collecting_seldom():
            assert gc.get_threshold()[0] == during
            first.close()
        assert gc.get_threshold() == (own, *before[1:])
    finally:
        gc.set_threshold(*before)
