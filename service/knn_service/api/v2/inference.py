"""A model in the protocol's terms: its inputs, its outputs, and a predictor's columns as tensors."""

from typing import Any, NamedTuple

import numpy as np

from knn_service.api.context.access import is_discreet, require
from knn_service.api.context.request import Call
from knn_service.api.output.encoding import Reply, admit
from knn_service.api.v2.outputs import Output, write_response
from knn_service.api.v2.schemas import InferRequest
from knn_service.errors import Invalid, listing, shorten
from knn_service.model import Model, Queries
from knn_service.predict import PredictOptions, Predictor, ResultColumn
from knn_service.predict.columns import Distances, NeighborIds, PredictedLabels, Probabilities
from knn_service.registry import Entry
from knn_service.tables import sentence_of, type_of

DATATYPES = {"text": "BYTES", "integer": "INT64", "number": "FP64", "boolean": "BOOL"}


class _Offer(NamedTuple):
    datatype: str
    column: type[ResultColumn] | None  # None for the classes, which are the same for all rows


def model_metadata(entry: Entry) -> dict[str, Any]:
    return {
        "name": entry.id,
        "versions": [str(entry.version)],
        "platform": "knn-service",
        "inputs": _inputs(entry.model),
        "outputs": [_output(entry.model, name, offer) for name, offer in _offers(entry.model).items()],
    }


def predictor_for(call: Call, entry: Entry, request: InferRequest) -> Predictor:
    offers = _offers(entry.model)
    wanted = _wanted(request, offers)
    for name in wanted:
        if name not in offers:
            raise Invalid(f"Model '{entry.id}' has no output '{shorten(name)}'; ask for {listing(list(offers))}.")
    options = PredictOptions(k=request.parameters.k, weights=request.parameters.weights)
    columns = list(filter(None, (offers[name].column for name in wanted)))
    if NeighborIds in columns or Distances in columns:
        require(call, "read")
    return Predictor(entry.model, options, columns, discreet=is_discreet(call, options))


def infer(entry: Entry, request: InferRequest, predictor: Predictor, queries: Queries, limit: int) -> Reply:
    admit(len(queries.points) * predictor.row_array_bytes, limit)
    for row, reason in queries.skipped.items():
        raise Invalid(f"Row {row} cannot be predicted, and a tensor has no null. {reason}")
    result = predictor.predict(queries)
    columns = result.columns()
    offers = _offers(entry.model)
    outputs = []
    for name, binary in _wanted(request, offers).items():
        datatype, column = offers[name]
        values = columns[column.name].to_array().reshape(result.n_rows, -1) if column else _classes(entry.model)
        outputs.append(Output(name, datatype, values, binary))
    head: dict[str, Any] = {"model_name": entry.id, "model_version": str(entry.version)}
    if request.id is not None:
        head["id"] = request.id
    if result.warnings:  # the protocol's parameters hold no objects
        head["parameters"] = {"warnings": " ".join(map(sentence_of, result.warnings))}
    return write_response(head, outputs, limit)


def _offers(model: Model) -> dict[str, _Offer]:
    offers = {"predict": _Offer("FP64", PredictedLabels)}
    if model.rows.classes:
        label_type = DATATYPES[model.schema.label_kind]
        offers["predict"] = _Offer(label_type, PredictedLabels)
        offers["predict_proba"] = _Offer("FP64", Probabilities)
        offers["classes"] = _Offer(label_type, None)
    offers["neighbor_ids"] = _Offer(DATATYPES[model.schema.id_kind or "integer"], NeighborIds)
    offers["distances"] = _Offer("FP64", Distances)
    return offers


def _wanted(request: InferRequest, offers: dict[str, _Offer]) -> dict[str, bool]:
    return request.wanted(default=[name for name in offers if name.startswith("predict")])


def _classes(model: Model) -> np.ndarray:
    assert model.rows.classes
    return np.array(model.rows.classes.ascending, object)


def _inputs(model: Model) -> list[dict[str, Any]]:
    schema = model.schema
    if not (schema.textual or schema.coded):
        return [_tensor("input", "FP64", [-1, len(schema.features)])]
    return [_tensor(feature.name, DATATYPES[type_of(feature).shown_kind], [-1, 1]) for feature in schema.features]


def _output(model: Model, name: str, offer: _Offer) -> dict[str, Any]:
    shape = [-1, offer.column.width(model, model.settings.k)] if offer.column else [model.n_classes]
    return _tensor(name, offer.datatype, shape)


def _tensor(name: str, datatype: str, shape: list[int]) -> dict[str, Any]:
    return {"name": name, "datatype": datatype, "shape": shape}
