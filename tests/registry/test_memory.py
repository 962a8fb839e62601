import pytest
from knn_service import work
from knn_service.errors import Cancelled, OutOfSpace, Unavailable

from tests.registry.support import line, noise, opened, rows_of


@pytest.fixture(scope="module")
def room_for_two():
    with opened("none") as registry:
        return int(2.5 * registry.create("m", noise(500))[0].model.nbytes)


def test_the_least_recently_used_model_leaves_memory_and_comes_back(sqlite_url, room_for_two):
    with opened(sqlite_url, max_memory=room_for_two) as registry:
        entries = {name: registry.create(name, noise(500))[0] for name in "ab"}
        registry.peek("a")
        registry.create("c", noise(500))
        assert [name for name in "abc" if registry.peek(name)] == ["a", "c"]
        assert rows_of(registry.get("b")) == rows_of(entries["b"])
        assert (registry.count(), registry.status().loaded) == (3, 2)
        assert registry.status().memory_bytes <= room_for_two


def test_with_no_database_nothing_is_evicted(room_for_two):
    with opened("none", max_memory=room_for_two) as registry:
        registry.create("a", noise(500))
        registry.create("b", noise(500))
        with pytest.raises(OutOfSpace, match="delete a model"):
            registry.create("c", noise(500))
        assert registry.peek("a") and registry.peek("b") and registry.count() == 2
        registry.delete("a")
        assert registry.create("c", noise(500))[1]


def test_a_job_evicts_only_if_that_makes_enough_room(sqlite_url):
    with opened(sqlite_url, max_memory=2_000_000, workers=2) as registry, registry.job() as job:
        registry.create("m", line(100))
        with pytest.raises(OutOfSpace, match="--max-memory"):
            job.claim(1_000_001)
        assert registry.peek("m")
        job.claim(1_000_000)
        assert not registry.peek("m")


def test_memory_that_another_job_holds_is_worth_waiting_for():
    with opened("none", max_memory=1000) as registry, registry.job() as waiting:
        with registry.job() as running:
            running.claim(600)
            with pytest.raises(Unavailable):
                waiting.claim(600)
        with pytest.raises(Cancelled):
            running.claim(1)
        waiting.claim(1000)


def test_a_model_too_large_for_memory_is_not_stored(sqlite_url):
    with opened(sqlite_url, max_memory=100_000) as registry:
        with registry.job() as job, work.running(job), pytest.raises(OutOfSpace):
            registry.create("m", noise(500))
        assert registry.list(1) == ([], None)
