import gc
import signal

import pytest

from tests.support.control_plane import start_control_plane
from tests.support.needs import shared_folder


@pytest.fixture(scope="session", autouse=True)
def ctrl_c_is_heard():
    """A shell starts background jobs with SIGINT ignored, and the tests of Ctrl-C would wait in vain."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def shared():
    return shared_folder()


@pytest.fixture(scope="session")
def control_plane(tmp_path_factory):
    """One for each test process. A test calls `wipe()` before it creates its objects."""
    with start_control_plane(tmp_path_factory.mktemp("control-plane")) as plane:
        yield plane


def pytest_collection_finish():
    """Keeps the garbage collector from scanning every imported module and collected test again and again."""
    gc.freeze()
    gc.set_threshold(20_000)
