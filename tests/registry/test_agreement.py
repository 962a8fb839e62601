"""After any writes, the writer, a replica, a restarted process and an imported export give the same answers."""

import random

import numpy as np
import pytest
from knn_service import quality
from knn_service.model import Choices, add_rows, describe, explain, export_model, import_model, records
from knn_service.registry import Draft
from knn_service.tables import File, JsonRows, Roles, apply_schema, infer_table

from tests.asking import neighbors_of
from tests.reference import scan
from tests.registry.support import delete, opened

SETTINGS = [
    {},
    {"p": 1, "weights": "distance", "class_weights": "balanced", "scaler": "robust"},
    {"p": 3, "task": "regression", "scaler": "none", "feature_weights": {"a": 0, "kind": 2.5}},
    {"p": "inf", "scaler": "minmax", "projection": {"method": "pca", "dimensions": 2}},
    {"metric": "cosine", "scaler": "standard"},
    {"task": "regression", "projection": {"method": "nca", "dimensions": 2}},
]
FILTERS = [{}, {"kind": ["u", None, "late"]}, {"flag": [True, None], "price": [0, 2.5, None]}, {"kind": "late"}]
BYTES, ANY = [1, 2, 3, 7, 255], [1, 2, 0.5, 0.1, -3, 2**24 + 1, None]


def made_up(chance, ids, numbers, kinds):
    cells = {"kind": kinds, "flag": [True, False, None], "price": [0.0, 2.5, 7.0, None], "w": [1, 0.1, 30]}
    cells |= dict.fromkeys("ab", numbers) | {"c": numbers[:-1], "y": [1, 2, 3]}
    return {id_: {"key": id_} | {name: chance.choice(values) for name, values in cells.items()} for id_ in ids}


def points_of(model, rows):
    return model.encoder.of_table(apply_schema(JsonRows(rows), model.schema, "predict"))


def answers(model, queries):
    asked = points_of(model, queries)
    points, warnings = asked.points, asked.warnings
    found = [describe(model) | {"memory_bytes": 0}, records(model.rows, model.rows.all()), warnings]
    for where, reach in zip(FILTERS * 2, [None] * 4 + [0.5] * 4, strict=True):
        vote = model.vote(neighbors_of(model, points, where=where, max_distance=reach))
        found += [vote.labels(), explain(model.rows, vote, asked, 10)]
        found.append(vote.probabilities() if model.rows.classes else vote.spread())
    vote, covering = (
        model.vote(neighbors_of(model, points)),
        quality.prediction_sets if model.rows.classes else quality.intervals,
    )
    return [*found, covering(model, vote, 0.9, None), quality.evaluate(model)]


def assert_neighbors_are_those_of_a_scan(model, rows, queries):
    points, space = points_of(model, queries).points, model.rows.space
    for where in FILTERS:
        kept = [row for row in rows.values() if all(row[name] in np.ravel([where[name]]) for name in where)]
        if kept and not space.cosine:
            k, stored = min(model.settings.k, len(kept)), points_of(model, kept).points
            distances, _ = scan(
                stored, points, k, space.p, factors=space.factors, categorical=len(model.schema.categorical)
            )
            found = neighbors_of(model, points, where=where)
            np.testing.assert_allclose(found.distances[:, :k], distances, rtol=1e-12)
            assert set(model.rows.ids(found.rows[found.rows >= 0])) <= {row["key"] for row in kept}


@pytest.mark.parametrize("settings", SETTINGS)
def test_every_copy_of_a_model_gives_the_same_answers(sqlite_url, settings, seed=0):
    chance, names = random.Random(seed), [f"row {number}" for number in range(900)]
    rows = made_up(chance, names[:600], BYTES, ["u", "v", None])
    metadata = ["flag", "price", *(["kind"] if "metric" in settings else [])]
    roles = Roles(label_column="y", id_column="key", weight_column="w", metadata=metadata)
    with opened(sqlite_url) as writer, opened(sqlite_url) as replica:
        writer.create("m", lambda: Draft(infer_table(JsonRows(list(rows.values())), roles), Choices(k=5, **settings)))
        replica.get("m")
        for count in (1, 9, 700, 20):
            for _ in range(2):
                added = made_up(chance, chance.sample(names, count), ANY, ["u", "late", None])
                source = JsonRows(list(added.values()))
                writer.write_rows(
                    "m", lambda model, sent=source: add_rows(model, apply_schema(sent, model.schema, "add"))
                )
                rows = {id_: row for id_, row in rows.items() if id_ not in added} | added
                entry = delete(
                    writer, "m", [rows.pop(id_)["key"] for id_ in {chance.choice(list(rows)), *list(rows)[-1:]}]
                )
            queries = [*made_up(chance, names[:6], ANY, ["u", "late", "new"]).values(), *list(rows.values())[-3:]]
            assert_neighbors_are_those_of_a_scan(entry.model, rows, queries)
            expected = answers(entry.model, queries)
            assert [record["id"] for record in expected[1]] == list(rows)
            with opened(sqlite_url) as restarted:
                assert answers(restarted.get("m").model, queries) == expected
            assert answers(replica.get("m", entry.version).model, queries) == expected
            assert (
                answers(import_model(File(export_model(entry.model), "application/vnd.apache.parquet")), queries)
                == expected
            )
