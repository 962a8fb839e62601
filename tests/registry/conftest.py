import pytest

from tests.registry.support import opened


@pytest.fixture(params=["none", "sqlite", "postgres"])
def registry(request):
    url = "none" if request.param == "none" else request.getfixturevalue(f"{request.param}_url")
    with opened(url) as registry:
        yield registry


@pytest.fixture
def replicas(database_url):
    with opened(database_url) as first, opened(database_url) as second:
        yield first, second
