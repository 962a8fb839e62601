"""The Python interface: the server's models and predictor, in the shape of a scikit-learn estimator."""

from knn_service.estimator.knn import KNN

__all__ = ["KNN"]
