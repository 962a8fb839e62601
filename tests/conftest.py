"""Fixtures that tests in every folder share."""

from contextlib import ExitStack

import pytest

from tests.servers import Server

pytest_plugins = ["tests.databases"]


@pytest.fixture
def start_server(tmp_path):
    """Starts real servers, with the arguments of `Server` after its folder, and kills them after the test."""
    with ExitStack() as servers:
        yield lambda *flags, **options: servers.enter_context(Server(tmp_path, *flags, **options))
