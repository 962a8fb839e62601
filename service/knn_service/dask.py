"""`ShardedKNN`: a model that is too large for one machine, on a Dask cluster. It needs the extra `dask`."""

import os
from pathlib import Path
from typing import Any, Self

import dask.dataframe

from knn_service import shards
from knn_service.errors import refusal
from knn_service.estimator.base import Estimator, encoder_named, report


class ShardedKNN(Estimator):
    """`KNN`'s keywords and ways of predicting, with the rows on the workers of the current `distributed.Client`.

    The types, the scaler and any learned metric are fitted on a sample. Every row is searched.
    """

    _model: shards.ShardedModel

    def fit(self, X: Any, y: Any = None, **fields: Any) -> Self:
        """`X` is a Dask frame, and `y` a series beside it, unless `label_column` names the labels."""
        if not isinstance(X, dask.dataframe.DataFrame):
            raise refusal("rows", "ShardedKNN takes a Dask DataFrame; for rows in memory, use KNN.")
        if y is not None:
            if not isinstance(y, dask.dataframe.Series):
                raise refusal("labels", "ShardedKNN takes y as a Dask Series beside X, or a label_column.")
            name = "label"
            while name in X.columns:
                name = f"_{name}"
            X = X.assign(**{name: y})
            fields["label_column"] = name
        encoder = encoder_named(self.get_params()["text_encoder"])
        self._model = shards.fit(shards.Connection(), X, self._fit_options(**fields), encoder)
        self._encoder = encoder
        report(self._model.state.warnings, len(self._model.state.warnings))
        return self

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the folder that `--models` serves. Every worker has to have it at the same path."""
        assert isinstance(self.model_, shards.ShardedModel)
        shards.save(self.model_, Path(folder))

    def __getstate__(self) -> dict[str, Any]:
        if self.__sklearn_is_fitted__():
            raise TypeError("A fitted ShardedKNN has its rows on the cluster, and does not pickle; use save and load.")
        return vars(self)

    @classmethod
    def load(cls, folder: str | os.PathLike[str], *, text_encoder: str | os.PathLike[str] | None = None) -> Self:
        encoder = encoder_named(text_encoder)
        return cls._holding(shards.load(shards.Connection(), Path(folder)), encoder)
