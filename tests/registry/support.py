"""Short ways to open registries and to write to them."""

from contextlib import closing

import numpy as np
import sqlalchemy as sa
from knn_service.model import Choices, Edit, RowChoice, add_rows, delete_rows, edit_rows, records
from knn_service.registry import Draft, Registry
from knn_service.settings import ServerSettings
from knn_service.storage import Store
from knn_service.tables import JsonRows, Roles, apply_schema, infer_table


def opened(url, **settings):
    return closing(Registry.open(ServerSettings(database=url, **settings)))


def draft(rows, labels, ids=None, **choices):
    return lambda: Draft(infer_table(JsonRows(rows, labels, ids), Roles()), Choices(**choices))


def line(n_rows, **choices):
    """Rows 0, 1, 2, ... on a line, labelled by whether they are even."""
    return draft([[row] for row in range(n_rows)], ["odd" if row % 2 else "even" for row in range(n_rows)], **choices)


def noise(n_rows, n_features=64):
    """Rows that do not compress, at 8 bytes a cell."""

    def build():
        table = infer_table(JsonRows([[0.1] * n_features], ["a"]), Roles()).take(np.zeros(n_rows, int))
        table.numbers[:] = np.random.default_rng(n_rows).normal(size=table.numbers.shape)
        return Draft(table, Choices())

    return build


def add(registry, model_id, rows, labels, ids=None, **options):
    source = JsonRows(rows, labels, ids)
    entry, written = registry.write_rows(
        model_id, lambda model: add_rows(model, apply_schema(source, model.schema, "add")), **options
    )
    return entry, written.change.added.ids


def delete(registry, model_id, ids=None, where=None, **options):
    choice = RowChoice(ids=ids, where=where)
    return registry.write_rows(model_id, lambda model: delete_rows(model, choice), **options)[0]


def edit(registry, model_id, **fields):
    return registry.write_rows(model_id, lambda model: edit_rows(model, Edit(**fields)))[0]


def rows_of(entry):
    return records(entry.model.rows, entry.model.rows.all())


def scalar(url, statement):
    with closing(Store(url)) as store, store.database.reading() as connection:
        return connection.scalar(sa.text(statement))
