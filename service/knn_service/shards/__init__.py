"""One model whose rows are spread over a Dask cluster. Only this package imports Dask, and it needs the extra `dask`.

Each partition is an ordinary model under one fitted state (`shard`). This process holds what is true of them all
(`plan`), keeps them on the workers (`placement`), asks those for their nearest rows (`cluster`), and lets
the usual predictor vote on the best (`model`).
"""

from knn_service.shards.connection import Connection
from knn_service.shards.files import load, save
from knn_service.shards.fitting import fit
from knn_service.shards.model import ShardedModel

__all__ = ["Connection", "ShardedModel", "fit", "load", "save"]
