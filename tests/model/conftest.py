import pytest
from knn_service.model import Choices, Model, RowChoice, add_rows, delete_rows, explain
from knn_service.tables import JsonRows, Roles, apply_schema, infer_table

from tests.asking import neighbors_of


class Fitted:
    """A model, asked in plain lists as a caller would."""

    def __init__(self, model):
        self.model = model

    def queries(self, rows):
        return self.model.encoder.of_table(apply_schema(JsonRows(rows), self.model.schema, "predict"))

    def vote(self, rows, k=None, where=None, **filters):
        return self.model.vote(neighbors_of(self.model, self.queries(rows).points, k, where=where, **filters))

    def predict(self, rows, **options):
        return self.vote(rows, **options).labels()

    def explain(self, row, **options):
        queries = self.queries([row])
        return explain(self.model.rows, self.vote([row], **options), queries, 100)[0]["neighbors"]

    def nearest(self, rows, **options):
        distances, numbers, *_ = self.vote(rows, **options).neighbors
        return self.model.rows.ids(numbers).tolist(), distances.tolist()

    def add(self, rows, labels, row_ids=None):
        return Fitted(add_rows(self.model, apply_schema(JsonRows(rows, labels, row_ids), self.model.schema, "add"))[0])

    def delete(self, *ids):
        return Fitted(delete_rows(self.model, RowChoice(ids=list(ids)))[0])

    def change(self, **settings):
        return Fitted(self.model.refit(Choices(**settings)))


@pytest.fixture
def fit():
    def fit(rows, labels, *, row_ids=None, names=None, roles=None, **settings):
        table = infer_table(JsonRows(rows, labels, row_ids, names), Roles(**roles or {}))
        return Fitted(Model.fit(table, Choices(**settings)))

    return fit
