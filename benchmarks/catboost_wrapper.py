"""FastAPI around a CatBoost model, as quick as that gets: an async route, no checks, one thread and no data frame."""

import os

import catboost
import orjson
from fastapi import FastAPI, Request, Response

app = FastAPI()
model = catboost.CatBoost().load_model(os.environ["MODEL"])
names = model.feature_names_
answer = "Class" if len(model.classes_) else "RawFormulaVal"


@app.get("/health")
async def health() -> dict:
    return {}


@app.post("/predict")
async def predict(request: Request) -> Response:
    rows = [[row[name] for name in names] for row in orjson.loads(await request.body())["rows"]]
    predictions = model.predict(rows, answer, thread_count=1).tolist()
    return Response(orjson.dumps({"predictions": predictions}), media_type="application/json")
