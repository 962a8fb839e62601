"""Fixtures that tests in every folder share."""

import gc
from contextlib import ExitStack

import pytest

from tests.servers import Server

pytest_plugins = ["tests.databases"]


@pytest.fixture(scope="module", autouse=True)
def _short_collections():
    """Looking through all the libraries and compiled kernels would take each full collection most of a second."""
    gc.collect()
    gc.freeze()


@pytest.fixture
def start_server(tmp_path):
    """Starts real servers, with the arguments of `Server` after its folder, and kills them after the test."""
    with ExitStack() as servers:
        yield lambda *flags, **options: servers.enter_context(Server(tmp_path, *flags, **options))
