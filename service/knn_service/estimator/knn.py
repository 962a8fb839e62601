"""`KNN`: a model in this process."""

import os
from pathlib import Path
from typing import Any, Self

from knn_service import quality
from knn_service.errors import refusal
from knn_service.estimator.base import DEFAULTS, Estimator, encoder_named, fields_of, report
from knn_service.estimator.pickles import Pickled, imported
from knn_service.model import (
    Change,
    Choices,
    Edit,
    Model,
    RowChoice,
    Written,
    add_rows,
    choose,
    delete_rows,
    edit_rows,
    export_model,
    records,
)
from knn_service.quality.options import ScoreOptions, SuspectOptions, TuneOptions
from knn_service.tables import (
    apply_schema,
    encoded_by,
    infer_table,
    source_of,
)
from knn_service.validation import validated


class KNN(Estimator):
    """An exact k-nearest-neighbor classifier or regressor, which gives the same answers as the server.

    The keywords are the fields of fitting, such as `k`, `scaler` and `categorical`; None is a field's default.
    `text_encoder` names a pretrained sentence model, as the server's flag does.
    Rows are a NumPy array, a pandas or polars frame, a list of lists or of dicts, or the path of a file.
    The `options` of a method are the fields of its route, such as `k` and `where`. Bad input is a ValueError.
    """

    def fit(self, X: Any, y: Any = None, *, row_ids: Any = None) -> Self:
        """`y` has a label for each row, unless `label_column` names them."""
        options = self._fit_options()
        table = infer_table(source_of(X, options, y, row_ids), options.roles)
        encoder = encoder_named(self.get_params()["text_encoder"])
        self._model = Model.fit(encoded_by(table, encoder), options.choices)
        self._encoder = encoder
        report(table.warnings, len(table.warnings))
        return self

    def evaluate(self, X: Any = None, y: Any = None, **options: Any) -> dict[str, Any]:
        """Scores on labeled rows or, with none, on the training rows, each left out in turn."""
        if X is None and y is not None:
            raise refusal("rows", "Labels need their rows; give both, or neither for leave-one-out.")
        table = None if X is None else apply_schema(self._source(X, y), self.model_.schema, "evaluate")
        return quality.evaluate(self.model_, table, validated(ScoreOptions, fields_of(options))).model_dump()

    def suspects(self, **options: Any) -> list[dict[str, Any]]:
        """The training rows that are most likely to be mislabeled, at most `limit` of them."""
        return quality.suspects(self.model_, validated(SuspectOptions, fields_of(options)).limit).model_dump()["rows"]

    def score(self, X: Any, y: Any = None) -> float:
        """Accuracy, or R² for regression."""
        return self.evaluate(X, y)["accuracy" if self.model_.rows.classes else "r2"]

    def tune(self, **options: Any) -> dict[str, Any]:
        """Search for better settings, for `time_budget_s` seconds at most. With `apply=True`, take them on."""
        request = validated(TuneOptions, fields_of(options))
        tuning = quality.tune(self.model_, request)
        if request.apply:
            self._model = self.model_.refit(tuning.best)
            self.set_params(**tuning.best.model_dump(exclude_unset=True))
        return {"applied": request.apply} | tuning.model_dump(exclude_unset=True)

    def rows(self, **options: Any) -> list[dict[str, Any]]:
        """The training rows in order of arrival: all of them, or those of `ids` or `where`."""
        rows = self.model_.rows
        if not fields_of(options):
            return records(rows, rows.all())
        choice = validated(RowChoice, fields_of(options))
        numbers, warnings = choose(rows, choice.ids, choice.where)
        report(warnings, len(warnings))
        return records(rows, rows.in_order(numbers))

    def add(self, X: Any, y: Any = None, *, row_ids: Any = None) -> list[Any]:
        """Add training rows, and give their ids. A row whose id exists replaces that row."""
        table = apply_schema(self._source(X, y, row_ids), self.model_.schema, "add")
        added = self._take_on(add_rows(self.model_, table)).added
        assert added is not None and added.ids is not None
        return added.ids.to_list()

    def edit(self, **options: Any) -> int:
        """Give the rows of `ids` or `where` a new `label`, new `values` or both, and say how many they were."""
        return len(self._take_on(edit_rows(self.model_, validated(Edit, fields_of(options)))).removed)

    def delete(self, **options: Any) -> int:
        """Remove the rows of `ids` or `where`, and say how many they were."""
        return len(self._take_on(delete_rows(self.model_, validated(RowChoice, fields_of(options)))).removed)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the Parquet file that the server exports and imports."""
        Path(path).write_bytes(export_model(self.model_))

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, text_encoder: str | os.PathLike[str] | None = None) -> Self:
        """The model in a file from `save` or from the server. Nothing is refitted."""
        encoder = encoder_named(text_encoder)
        return cls._holding(imported(Path(path).read_bytes()), encoder)

    def _take_on(self, written: Written) -> Change:
        """With no background to learn the metric in, that is done at once."""
        model = written.model
        self._model = model.refit(Choices()) if model.is_due_for_refit else model
        report(written.warnings, len(written.warnings))
        return written.change

    def __getstate__(self) -> dict[str, Any]:
        """An index holds addresses in memory, so a pickle holds the export instead."""
        state = vars(self).copy()
        model = state.pop("_model", None)
        encoder = state.pop("_encoder", None)
        if model:
            state["_packed"] = Pickled.of(model, encoder)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(DEFAULTS | state)

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in vars(self) or "_packed" in vars(self)

    def __getattr__(self, name: str) -> Any:
        """A model from a pickle is indexed when it is first used, so that Dask's scheduler only passes it on."""
        if name in ("_model", "_encoder") and "_packed" in vars(self):
            model, encoder = vars(self)["_packed"].unpacked()
            vars(self).update({"_model": model, "_encoder": encoder} | vars(self))
        return object.__getattribute__(self, name)
