import gc

import pytest

import podfit as pf


@pytest.mark.parametrize("switch", [gc.enable, gc.disable])
def test_loading_leaves_the_collector_as_it_was_even_after_bad_input(switch):
    switch()
    try:
        with pytest.raises(pf.InputError):
            pf.from_objects([{"kind": "Node"}, 3])
        assert gc.isenabled() == (switch is gc.enable)
    finally:
        gc.enable()
