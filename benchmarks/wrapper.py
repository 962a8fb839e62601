"""The peer that people write by hand, tuned: FastAPI around scikit-learn, with async routes and no checks to spare.

`MODELS` names a folder of npz files. A mixed model's last columns are category codes, sent as `c0`, `c1`, ...
"""

import io
import os
from pathlib import Path

import numpy as np
import orjson
import sklearn
from fastapi import FastAPI, Request, Response
from pydantic import BaseModel
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler

sklearn.set_config(assume_finite=True, skip_parameter_validation=True)
app = FastAPI()


class Rows(BaseModel):
    rows: list[list[float]] | list[dict[str, float | str]]


class Model:
    def __init__(self, rows, labels, categorical):
        self.rows, self.labels, self.names = rows, labels, [f"x{axis}" for axis in range(rows.shape[1])]
        self.numeric = rows.shape[1] - int(categorical)
        self.indicators = [np.eye(int(column.max()) + 1) * 0.5**0.5 for column in rows[:, self.numeric :].T]
        self.scaler = StandardScaler().fit(rows[:, : self.numeric])
        self.classifier = KNeighborsClassifier(10).fit(self.encode(rows).astype(np.float32), labels)

    def encode(self, rows):
        scaled = (rows[:, : self.numeric] - self.scaler.mean_) / self.scaler.scale_
        codes = rows[:, self.numeric :].astype(int).T
        return np.hstack([scaled, *(eye[column] for eye, column in zip(self.indicators, codes, strict=True))])

    def explain(self, rows):
        """One row's neighbors with their values and each feature's share, and a vote among them, from one search."""
        query = self.encode(rows)
        (distances,), (found,) = self.classifier.kneighbors(query.astype(np.float32))
        squares = (self.encode(self.rows[found]) - query) ** 2
        shares = squares / np.maximum(squares.sum(axis=1, keepdims=True), 1e-300)
        columns = (each.tolist() for each in (found, self.labels[found], distances, self.rows[found], shares))
        neighbors = [
            {
                "id": id_,
                "label": label,
                "distance": distance,
                "features": dict(zip(self.names, values, strict=True)),
                "contributions": dict(zip(self.names, parts, strict=True)),
            }
            for id_, label, distance, values, parts in zip(*columns, strict=True)
        ]
        answer = {"predictions": [int(np.bincount(self.labels[found]).argmax())], "explanations": [neighbors]}
        return Response(orjson.dumps(answer), media_type="application/json")

    def answer(self, rows):
        predictions = self.classifier.predict(self.encode(rows).astype(np.float32))
        return Response(
            orjson.dumps({"predictions": predictions}, option=orjson.OPT_SERIALIZE_NUMPY), media_type="application/json"
        )


MODELS = {path.stem: Model(**np.load(path)) for path in Path(os.environ["MODELS"]).glob("*.npz")}


@app.post("/models/{name}/predict")
async def predict(name: str, body: Rows):
    rows = body.rows
    if isinstance(rows[0], dict):
        rows = [[float(cell[1:]) if isinstance(cell, str) else cell for cell in row.values()] for row in rows]
    return MODELS[name].answer(np.array(rows))


@app.post("/explain/{name}")
async def explain(name: str, body: Rows):
    return MODELS[name].explain(np.array(body.rows))


@app.post("/npy/{name}")
async def predict_npy(name: str, request: Request):
    return MODELS[name].answer(np.load(io.BytesIO(await request.body())))
