"""Any sequence of writes, compactions and restarts, on two replicas, gives the answers of a plain list of rows."""

import uuid
from contextlib import closing

import numpy as np
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule, run_state_machine_as_test
from knn_service.model import Choices
from knn_service.predict import Predictor, SearchOptions
from knn_service.registry import Registry
from knn_service.settings import ServerSettings
from knn_service.storage import Compactor, Store, erase

from tests.asking import neighbors_of
from tests.reference import meets, scan
from tests.registry.support import add, delete, draft, edit, rows_of

K = 3
replica = st.integers(0, 1)
ids = st.integers(0, 70).map("row-{}".format)
point = st.lists(st.sampled_from([0, 1, 2, 255, -3, 0.5, 0.1]), min_size=2, max_size=2)
label = st.sampled_from(["ash", "oak", "yew"])
bound = st.sampled_from([0, 1, 2, 4, 0.5])
condition = bound | st.dictionaries(st.sampled_from(["lt", "lte", "gt", "gte", "not"]), bound, min_size=1, max_size=2)
where = st.fixed_dictionaries(
    {"x0": condition}, optional={"x1": condition, "label": label | st.lists(label, max_size=3)}
)


class History(RuleBasedStateMachine):
    def __init__(self, url, store):
        super().__init__()
        self.url, self.store, self.upkeep, self.id = url, store, Compactor(store), uuid.uuid4().hex
        self.replicas = [Registry.open(ServerSettings(database=url)) for _ in range(2)]
        self.rows, self.p, self.version = {}, 2, 0

    def teardown(self):
        for registry in self.replicas:
            registry.close()

    def wrote(self, entry):
        assert entry.version > self.version
        self.version = entry.version

    @initialize(n_rows=st.sampled_from([5, 60, 200]))
    def create(self, n_rows):
        self.replace(0, n_rows, delete_first=False)

    @precondition(lambda self: self.version % 4 == 0)
    @rule(on=replica, n_rows=st.sampled_from([5, 60, 200]), delete_first=st.booleans())
    def replace(self, on, n_rows, delete_first):
        if delete_first:
            self.replicas[1 - on].delete(self.id)
        self.rows, self.p = {f"row-{row}": ([row % 7, row % 5], "ash") for row in range(n_rows)}, 2
        build = draft(*map(list, zip(*self.rows.values(), strict=True)), list(self.rows), k=K)
        self.wrote(self.replicas[on].create(self.id, build, replace=True)[0])

    @rule(on=replica, rows=st.dictionaries(ids, st.tuples(point, label), min_size=1, max_size=3))
    def add_or_replace_rows(self, on, rows):
        self.wrote(add(self.replicas[on], self.id, *map(list, zip(*rows.values(), strict=True)), list(rows))[0])
        self.rows = {row_id: row for row_id, row in self.rows.items() if row_id not in rows} | rows

    @precondition(lambda self: len(self.rows) > K)
    @rule(on=replica, place=st.integers(-4, 3))
    def delete_row(self, on, place):
        row_id = list(self.rows)[place]
        self.wrote(delete(self.replicas[on], self.id, [row_id]))
        del self.rows[row_id]

    @rule(on=replica, place=st.integers(-4, 3), new=label, x=st.sampled_from([None, 0, 2, 0.5]))
    def edit_row(self, on, place, new, x):
        row_id = list(self.rows)[place % len(self.rows)]
        values = None if x is None else {"x0": x}
        self.wrote(edit(self.replicas[on], self.id, ids=[row_id], label=new, values=values))
        point, _ = self.rows[row_id]
        self.rows[row_id] = (point if x is None else [x, point[1]], new)

    @rule(on=replica, where=where, new=st.none() | label)
    def edit_or_delete_where(self, on, where, new):
        chosen = self.matching(where)
        if chosen and new:
            self.wrote(edit(self.replicas[on], self.id, where=where, label=new))
            self.rows |= {row_id: (self.rows[row_id][0], new) for row_id in chosen}
        elif chosen and len(self.rows) - len(chosen) > K:
            self.wrote(delete(self.replicas[on], self.id, where=where))
            self.rows = {row_id: row for row_id, row in self.rows.items() if row_id not in chosen}

    def matching(self, where):
        cells = {row_id: {"x0": x0, "x1": x1, "label": label} for row_id, ((x0, x1), label) in self.rows.items()}
        return [row_id for row_id, row in cells.items() if meets(row, where)]

    @rule()
    def erase_removed_rows(self):
        erase(self.store.database, self.id)

    @rule(on=replica, where=where, place=st.integers(0, 300))
    def find_neighbors_of_a_row_among_others(self, on, where, place):
        if len(self.rows) <= K:
            return
        model, ids = self.replicas[on].get(self.id, self.version).model, list(self.rows)
        own, points = ids[place % len(ids)], [row for row, _ in self.rows.values()]
        among = np.array([ids.index(each) for each in self.matching(where) if each != own], int)
        factors = 1 / np.array(model.state.scaling.scales)
        _, rows = scan(points, [self.rows[own][0]], K, self.p, among=among, factors=factors)
        predictor = Predictor(model, SearchOptions(ids=[own], where=where))
        found = predictor.predict(predictor.read(None)).columns()["ids"].to_list()
        assert found == [[ids[row] for row in rows[0] if row >= 0]]

    @rule(on=replica, p=st.sampled_from([1, 2, 3]))
    def change_settings(self, on, p):
        self.wrote(self.replicas[on].refit(self.id, Choices(p=p)))
        self.p = p

    @rule(on=replica)
    def compact_from_whatever_version_is_in_memory(self, on):
        if entry := self.replicas[on].peek(self.id):
            self.upkeep.compact(self.id, entry.version, entry.model)
            self.upkeep.give_space_back()

    @rule(on=replica, query=point)
    def restart(self, on, query):
        self.replicas[on].close()
        self.replicas[on] = Registry.open(ServerSettings(database=self.url))
        self.predict(on, query)

    @rule(on=replica, query=point)
    def predict(self, on, query):
        entry = self.replicas[on].get(self.id, self.version)
        shown = [(row["id"], (list(row["features"].values()), row["label"])) for row in rows_of(entry)]
        assert (entry.version, shown) == (self.version, list(self.rows.items()))
        assert entry.model.rows.places(entry.model.rows.all()).tolist() == list(range(len(shown)))
        model, queries = entry.model, np.array([query], float)
        factors = 1 / np.array(model.state.scaling.scales)
        distances, rows = scan([row for row, _ in self.rows.values()], queries, K, self.p, factors=factors)
        found = neighbors_of(model, queries)
        assert model.rows.ids(found.rows).tolist() == [[list(self.rows)[row] for row in rows[0]]]
        np.testing.assert_allclose(found.distances, distances, rtol=1e-12)


def test_every_history_gives_the_answers_of_the_reference(database_url, monkeypatch):
    monkeypatch.setattr("knn_service.storage.compaction.FOLD_AT", 2)
    limits = settings(
        max_examples=12,
        stateful_step_count=60,
        derandomize=True,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    with closing(Store(database_url)) as store:
        run_state_machine_as_test(lambda: History(database_url, store), settings=limits)
