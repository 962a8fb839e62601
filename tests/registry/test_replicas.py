from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from knn_service import work
from knn_service.errors import Conflict, NotFound, StaleVersion, Unavailable
from knn_service.model import Choices
from knn_service.storage import Store

from tests.registry.support import add, delete, draft, line, opened, rows_of, scalar
from tests.servers import wait_until


def test_a_new_model_is_found_at_once_and_min_version_catches_up(replicas):
    first, second = replicas
    with pytest.raises(NotFound):
        second.get("m")
    first.create("m", line(30))
    assert second.get("m").version == 1
    written, _ = add(first, "m", [[0.5]], ["odd"])
    assert rows_of(second.get("m", min_version=2)) == rows_of(written)


def test_other_writes_arrive_unasked(replicas):
    first, second = replicas
    first.create("m", line(30))
    second.get("m")
    first.create("m", line(4), replace=True)
    wait_until(lambda: second.get("m").model.n_rows == 4 and second.count() == 1)
    first.delete("m")
    wait_until(lambda: second.status().loaded == second.count() == 0)


def test_catching_up_keeps_the_indexed_rows_even_across_a_fold(replicas, database_url):
    first, second = replicas
    first.create("m", line(1000))
    block = second.get("m").model.rows.parts[0].block
    for step in range(12):
        add(first, "m", [[step / 7], [-step]], ["odd", "even"])
        written = delete(first, "m", [str(step), str(1000 + step)])
        if step == 2:
            second.get("m", written.version)
    wait_until(lambda: scalar(database_url, "SELECT count(*) FROM knn_segments") <= 17)
    caught_up = second.get("m", written.version)
    assert caught_up.model.rows.parts[0].block is block
    assert rows_of(caught_up) == rows_of(written)


def test_a_replica_catches_up_with_a_row_that_the_old_settings_would_refuse(replicas):
    first, second = replicas
    first.create("m", draft([[1, row] for row in range(30)], ["a", "b"] * 15, metric="cosine"))
    second.get("m")
    first.refit("m", Choices(metric="minkowski"))
    written, _ = add(first, "m", [[0, 0]], ["a"])
    assert rows_of(second.get("m", written.version)) == rows_of(written)


def test_a_write_starts_from_the_stored_version_and_not_the_one_in_memory(replicas):
    first, second = replicas
    first.create("m", line(30))
    second.get("m")
    add(first, "m", [[0.5]], ["odd"])
    assert delete(second, "m", ["30"], if_match={2}).model.n_rows == 30


def test_concurrent_writers_lose_no_update_and_each_version_is_one_set_of_rows(replicas):
    replicas[0].create("m", line(100))

    def write(step):
        entry, ids = add(replicas[step % 2], "m", [[1000 + step]], ["odd"])
        seen = replicas[1 - step % 2].get("m")
        assert seen.model.n_rows == 99 + seen.version
        return entry.version, ids.item()

    with ThreadPoolExecutor(4) as pool:
        written = list(pool.map(write, range(60)))
    assert sorted(written) == [(version, 98 + version) for version in range(2, 62)]
    for replica in replicas:
        values = {row["id"]: row["features"]["x0"] for row in rows_of(replica.get("m", 61))}
        assert [values[row_id] for _, row_id in written] == list(range(1000, 1060))


def test_of_two_replicas_that_create_one_id_the_later_is_refused(replicas):
    first, second = replicas

    def overtaken():
        second.create("m", line(5))
        return line(9)()

    with pytest.raises(Conflict):
        first.create("m", overtaken)
    assert first.get("m").model.n_rows == 5


def test_models_in_memory_outlast_the_database_and_it_is_found_again(postgres, postgres_url, caplog):
    with opened(postgres_url) as registry:
        entry, _ = registry.create("m", line(30))
        postgres.stop()
        for call in (lambda: registry.refit("m", Choices()), lambda: registry.get("other"), lambda: registry.list(1)):
            with pytest.raises(Unavailable):
                call()
        wait_until(lambda: registry.status().database == "away")
        assert registry.get("m") is entry
        postgres.start()
        wait_until(lambda: registry.status().database == "ok")
        assert registry.refit("m", Choices()).version == 2
    assert "The database is away" in caplog.text and "correct-horse" not in caplog.text


def test_a_database_that_goes_back_in_time_is_read_again(postgres_url):
    with opened(postgres_url) as registry, psycopg.connect(postgres_url) as connection:
        registry.create("m", line(30))
        connection.execute("CREATE TABLE saved AS SELECT version, state FROM knn_models")
        connection.commit()
        registry.refit("m", Choices(k=7))
        connection.execute("UPDATE knn_clock SET tick = 1")
        connection.execute("UPDATE knn_models SET version = saved.version, state = saved.state FROM saved")
        connection.commit()
        wait_until(lambda: registry.get("m").model.settings.k == 3)


def test_a_poll_brings_only_what_changed(replicas, database_url):
    for model_id in "abc":
        replicas[0].create(model_id, line(3))
    store = Store(database_url)
    assert store.news().heads == []
    replicas[0].refit("b", Choices())
    assert [(head.id, head.version) for head in store.news().heads] == [("b", 2)]
    assert store.news().heads == []
    store.close()


def test_whole_labels_that_were_stored_before_the_first_fraction_are_read_back(replicas, database_url):
    first, second = replicas
    first.create("m", draft([[row] for row in range(50)], list(range(50)), task="regression"))
    second.get("m")
    add(first, "m", [[1]], [7])
    written, _ = add(first, "m", [[2]], [0.5])
    with opened(database_url) as third:
        assert rows_of(second.get("m", 3)) == rows_of(third.get("m")) == rows_of(written)


def overtaking(write):
    """A job during which `write` is made whenever a model of 100 rows or more is about to be indexed."""

    def claim(size):
        if size > 100 * 64:
            with work.running(work.Job()):
                write()

    return work.running(work.Job(claim))


def test_a_refit_that_row_writes_always_overtake_is_made_and_loses_none(replicas, database_url):
    first, second = replicas
    first.create("m", line(1000))
    with overtaking(lambda: delete(second, "m", [str(add(second, "m", [[0.5]], ["new"])[1].item() - 1000)])):
        refitted = first.refit("m", Choices(k=7, scaler="robust"))
    overtaken = (refitted.version - 2) // 2
    assert overtaken > 0
    assert [row["id"] for row in rows_of(refitted)] == list(range(overtaken, 1000 + overtaken))
    with opened(database_url) as third:
        for entry in (second.get("m", refitted.version), third.get("m")):
            assert (entry.model.state, rows_of(entry)) == (refitted.model.state, rows_of(refitted))
            assert entry.model.rows.space.factors == pytest.approx([1 / 499.5])
    assert add(first, "m", [[1]], ["odd"])[1].item() == 1000 + overtaken


def test_a_refit_that_is_overtaken_keeps_other_settings_and_heeds_if_match(replicas):
    first, second = replicas
    first.create("m", line(1000))
    with overtaking(lambda: second.get("m").version > 1 or second.refit("m", Choices(p=1))):
        settings = first.refit("m", Choices(k=7, scaler="robust")).model.settings
    assert (settings.k, settings.p) == (7, 1)
    with overtaking(lambda: add(second, "m", [[0.5]], ["new"])), pytest.raises(StaleVersion):
        first.refit("m", Choices(p=3), if_match={3})
