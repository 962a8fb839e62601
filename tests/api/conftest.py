"""The whole application in this process, behind a test client."""

from contextlib import ExitStack

import pytest
from knn_service import jit
from knn_service.app import create_app
from knn_service.settings import ServerSettings
from starlette.testclient import TestClient

from tests.api.support import FRUIT, PENGUINS


@pytest.fixture(scope="session")
def _kernels():
    jit.warm_up()


@pytest.fixture
def serve(_kernels):
    """Makes a client of a new application with these settings, which by default stores nothing."""
    with ExitStack() as clients:

        def start(**settings):
            app = create_app(ServerSettings(**{"database": "none", **settings}))
            return clients.enter_context(TestClient(app, base_url="http://localhost"))

        yield start


@pytest.fixture
def client(serve):
    """With the model `fruit`."""
    client = serve()
    assert client.post("/models", json=FRUIT).status_code == 201
    return client


@pytest.fixture
def stored(serve, database_url):
    """With the model `fruit`, on each database."""
    client = serve(database=database_url)
    assert client.post("/models", json=FRUIT).status_code == 201
    return client


@pytest.fixture
def penguins(client):
    fields = {"id": "penguins", "label_column": "species"}
    assert client.post("/models", files={"file": ("penguins.csv", PENGUINS)}, data=fields).status_code == 201
    return client
