"""Asking a model for neighbors, without a predictor."""

from knn_service.model import Asking, Queries


def neighbors_of(model, points, k=None, *, where=None, max_distance=None):
    asking = Asking(k or model.settings.k, model.settings.weights, where, max_distance)
    return model.nearest(Queries(points, points, []), asking)[1]
