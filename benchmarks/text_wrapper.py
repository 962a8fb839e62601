"""FastAPI around TF-IDF and logistic regression: an async route, no checks and no data frame."""

import os

import joblib
import orjson
from fastapi import FastAPI, Request, Response

app = FastAPI()
model = joblib.load(os.environ["MODEL"])
model[-1].coef_ = model[-1].coef_.copy(order="F")  # or every prediction would copy its transpose


@app.get("/health")
async def health() -> dict:
    return {}


@app.post("/predict")
async def predict(request: Request) -> Response:
    texts = [row[0] for row in orjson.loads(await request.body())["rows"]]
    return Response(orjson.dumps({"predictions": model.predict(texts).tolist()}), media_type="application/json")
