import pytest

from tests.support.needs import shared_folder


@pytest.fixture(scope="session")
def shared():
    return shared_folder()
