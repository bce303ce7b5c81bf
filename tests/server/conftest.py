import pytest

from tests.server.running import App


@pytest.fixture(scope="session")
def app(tmp_path_factory):
    with App(tmp_path_factory.mktemp("workspace")) as running:
        yield running
