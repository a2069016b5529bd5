import pytest
from support.mock_server import MockServer


@pytest.fixture
def server():
    with MockServer() as running:
        yield running
