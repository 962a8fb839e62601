"""Tables and checks that the API's tests share."""

import io
import json

import numpy as np
from knn_service.web import STATIC

FRUIT = {
    "id": "fruit",
    "rows": [[150, 7.1], [170, 7.6], [160, 7.3], [120, 5.9], [112, 5.7], [128, 6.2]],
    "labels": ["apple", "apple", "apple", "lemon", "lemon", "lemon"],
    "feature_names": ["grams", "width"],
}
FRUIT_CSV = b"grams,width,kind\n150,7.1,apple\n170,7.6,apple\n160,7.3,apple\n120,5.9,lemon\n112,5.7,lemon\n"
PENGUINS = (STATIC / "penguins.csv").read_bytes()
STREAM = {"Accept": "text/event-stream"}
APPLE = {"rows": [[160, 7.0]]}
CSV, NPY, NPZ = ({"Content-Type": media} for media in ("text/csv", "application/x-npy", "application/x-npz"))


def ok(response, status=200):
    assert response.status_code == status, response.text
    return response.json()


def problem(response, status):
    """The sentence of an error, which must have this status and the standard form."""
    body = ok(response, status)
    assert response.headers["content-type"] == "application/problem+json"
    assert body["status"] == status and body["title"] and body["detail"].endswith(".")
    assert (0 < len(body["errors"]) <= 20) if status == 422 else "errors" not in body
    return body["detail"]


def events(response):
    assert response.headers["content-type"] == "text/event-stream"
    lines = (event.split("\n") for event in response.text.strip().split("\n\n"))
    return [(name.removeprefix("event: "), json.loads(data.removeprefix("data: "))) for name, data in lines]


def types(described):
    return {feature["name"]: feature["type"] for feature in described["features"]}


def said(answer):
    return " ".join(warning["msg"] for warning in answer.get("warnings", []))


def npy(array):
    np.save(written := io.BytesIO(), array)
    return written.getvalue()


def npz(**arrays):
    np.savez(written := io.BytesIO(), **arrays)
    return written.getvalue()


def noise(n_rows, n_features):
    """An npz file to fit, of two classes."""
    rows = np.random.default_rng(0).normal(size=(n_rows, n_features))
    return npz(X=rows, y=(rows[:, 0] > 0).astype(int))
