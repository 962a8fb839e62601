"""Exact k-nearest-neighbor models, from Python and over HTTP."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from knn_service.estimator import KNN

__all__ = ["KNN"]


def __getattr__(name: str) -> Any:
    """Imports `KNN` on first use, since the server sizes its libraries' thread pools before it imports them."""
    if name != "KNN":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from knn_service.machine import require_usable_polars

    require_usable_polars()
    from knn_service.estimator import KNN

    return KNN
