import pytest
from knn_service import work
from knn_service.errors import Cancelled, Conflict, Invalid, NotFound, StaleVersion
from knn_service.model import Choices, export_model, import_model
from knn_service.registry import ANY_VERSION
from knn_service.tables import File

from tests.registry.support import add, delete, line, opened, rows_of


def test_every_write_raises_the_version_and_is_seen_at_once(registry):
    entry, created = registry.create("m", line(30))
    assert (entry.version, created, registry.count()) == (1, True, 1)
    entry, ids = add(registry, "m", [[0.5]], ["odd"])
    assert (entry.version, ids.to_list(), entry.model.n_rows) == (2, [30], 31)
    assert delete(registry, "m", ["0", "1"]).model.n_rows == 29
    entry = registry.refit("m", Choices(k=5))
    assert (entry.version, entry.model.settings.k) == (4, 5)
    assert registry.peek("m") is entry is registry.get("m")


def test_a_taken_id_is_refused_before_anything_is_built(registry):
    registry.create("m", line(3))
    with pytest.raises(Conflict):
        registry.create("m", lambda: pytest.fail("built"))


def test_replacing_keeps_the_time_of_creation(registry):
    first, _ = registry.create("m", line(3))
    second, created = registry.create("m", line(5), replace=True)
    assert (second.version, created, second.model.n_rows, registry.count()) == (2, False, 5, 1)
    assert first.created_at == second.created_at < second.updated_at


def test_a_version_is_not_used_again_after_a_delete(registry):
    registry.create("m", line(3))
    last = registry.refit("m", Choices()).version
    registry.delete("m")
    assert (registry.peek("m"), registry.count(), registry.list(10)) == (None, 0, ([], None))
    entry, created = registry.create("m", line(3))
    assert created and entry.version > last


@pytest.mark.parametrize(
    "write",
    [
        lambda registry, **options: registry.create("m", line(4), replace=True, **options),
        lambda registry, **options: registry.refit("m", Choices(), **options),
        lambda registry, **options: add(registry, "m", [[1]], ["odd"], **options),
        lambda registry, **options: delete(registry, "m", ["0"], **options),
        lambda registry, **options: registry.delete("m", **options),
    ],
    ids=["replace", "refit", "add", "delete rows", "delete"],
)
def test_a_stale_or_cancelled_write_changes_nothing(registry, write):
    registry.create("m", line(9))
    with pytest.raises(StaleVersion):
        write(registry, if_match={2})
    with registry.job() as job, work.running(job), pytest.raises(Cancelled):
        job.stopped.set()
        write(registry)
    assert registry.list(1)[0][0]["version"] == registry.get("m").version == 1
    write(registry, if_match={1, 7})


def test_any_version_needs_a_model(registry):
    with pytest.raises(StaleVersion):
        registry.create("m", line(3), replace=True, if_match=ANY_VERSION)
    registry.create("m", line(3))
    assert registry.refit("m", Choices(), if_match=ANY_VERSION).version == 2


def test_a_refused_write_leaves_the_model_as_it_was(registry):
    entry, _ = registry.create("m", line(3))
    with pytest.raises(Invalid):
        registry.create("m", line(2, k=5), replace=True)
    with pytest.raises(NotFound):
        delete(registry, "m", ["0", "99"])
    assert registry.get("m") is entry


@pytest.mark.parametrize("model_id", ["absent", "a\0b", "\ud800"])
def test_an_unknown_model_is_not_found(registry, model_id):
    for call in (registry.get, registry.delete, lambda name: registry.refit(name, Choices())):
        with pytest.raises(NotFound):
            call(model_id)


def test_a_version_that_does_not_exist_yet_is_refused(registry):
    registry.create("m", line(3))
    with pytest.raises(StaleVersion):
        registry.get("m", min_version=2**70)


def test_models_are_listed_in_pages_in_the_order_of_their_ids(registry):
    for model_id in ["b", "a.1", "B", "a-2", "9"]:
        registry.create(model_id, line(3))
    first, cursor = registry.list(3)
    second, end = registry.list(3, cursor)
    assert [each["id"] for each in first + second] == ["9", "B", "a-2", "a.1", "b"] and end is None
    assert (first[0]["n_rows"], first[0]["created_at"]) == (3, registry.get("9").created_at)
    with pytest.raises(Invalid, match="cursor"):
        registry.list(3, "é\0")


def test_a_restart_loads_a_model_only_when_it_is_asked_for(database_url):
    with opened(database_url) as registry:
        model_id = registry.create(None, line(30))[0].id
        add(registry, model_id, [[0.25], [7]], ["new", "odd"])
        before = delete(registry, model_id, ["3"])
    with opened(database_url) as registry:
        assert (registry.count(), len(registry.list(5)[0]), registry.status().loaded) == (1, 1, 0)
        after = registry.get(model_id)
    assert (after.head, after.model.state, rows_of(after)) == (before.head, before.model.state, rows_of(before))


def test_an_imported_model_is_stored(database_url):
    with opened(database_url) as registry:
        original, _ = registry.create("m", line(30, k=7))
        registry.create("copy", lambda: import_model(File(export_model(original.model), filename="m.parquet")))
    with opened(database_url) as registry:
        copy = registry.get("copy")
    assert (copy.model.state, rows_of(copy)) == (original.model.state, rows_of(original))
