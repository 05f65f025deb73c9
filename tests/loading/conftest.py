import pytest

from tests.loading.host import Host


@pytest.fixture
def host():
    with Host() as server:
        yield server
