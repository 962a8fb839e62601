import pytest

from tests.api.support import ok
from tests.tables.files import sent_as, upload


class OneModel:
    """The model `m`, whose label is `y`."""

    def __init__(self, client):
        self.client = client

    def put(self, request):
        fields = request["json" if "json" in request else "data"]
        fields.setdefault("label_column", "y")
        fields.setdefault("k", 1)
        return self.client.put("/models/m", **request)

    def fit(self, request):
        answer = self.put(request)
        assert answer.is_success, answer.text
        return answer.json()

    def fit_csv(self, text, **fields):
        return self.fit(upload("t.csv", text, **fields))

    def post(self, route, request, **more):
        return self.client.post(f"/models/m/{route}", **request, **more)

    def ask(self, kind, columns, **fields):
        return ok(self.post("predict", sent_as(kind, columns, **fields)))

    def rows(self):
        return ok(self.client.get("/models/m/rows?limit=10000"))["rows"]

    def values(self, name):
        return [row["features"][name] for row in self.rows()]

    def labels(self):
        return [row["label"] for row in self.rows()]


@pytest.fixture
def m(serve):
    return OneModel(serve())
