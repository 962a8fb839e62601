"""The Python interface: the server's models and predictor, in the shape of a scikit-learn estimator."""

import inspect
import logging
import math
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from knn_service import quality
from knn_service.errors import Invalid, refusal
from knn_service.media_types import PARQUET
from knn_service.model import (
    Change,
    Choices,
    Edit,
    FitOptions,
    Model,
    RowChoice,
    Written,
    add_rows,
    choose,
    delete_rows,
    describe,
    edit_rows,
    export_model,
    import_model,
    records,
)
from knn_service.predict import PredictOptions, Predictor, Result, ResultColumn, SearchOptions
from knn_service.quality.options import ScoreOptions, SuspectOptions, TuneOptions
from knn_service.tables import (
    Notice,
    ReadOptions,
    Source,
    apply_schema,
    encoded_by,
    infer_table,
    later_source_of,
    list_name,
    plain,
    sentence_of,
    source_of,
)
from knn_service.text import Pretrained
from knn_service.validation import no_such_field, validated

log = logging.getLogger(__name__)


class NotFitted(Invalid, AttributeError):
    """`fit` has not been called. It is an AttributeError too, so that `hasattr(knn, "classes_")` is false."""


class KNN:
    """An exact k-nearest-neighbor classifier or regressor, which gives the same answers as the server.

    The keywords are the fields of fitting, such as `k`, `scaler` and `categorical`; None is a field's default.
    `text_encoder` names a pretrained sentence model, as the server's flag does.
    Rows are a NumPy array, a pandas or polars frame, a list of lists or of dicts, or the path of a file.
    The `options` of a method are the fields of its route, such as `k` and `where`. Bad input is a ValueError.
    """

    _model: Model
    _encoder: Pretrained | None  # which the model finds for as long as it is held

    def __init__(self, **params: Any) -> None:
        self.set_params(**_DEFAULTS | params)

    def fit(self, X: Any, y: Any = None, *, row_ids: Any = None) -> Self:
        """`y` has a label for each row, unless `label_column` names them."""
        options = validated(FitOptions, _fields(self.get_params() | {"text_encoder": None}))
        table = infer_table(source_of(X, options, y, row_ids), options.roles)
        encoder = _encoder(self.get_params()["text_encoder"])
        self._model = Model.fit(encoded_by(table, encoder), options.choices)
        self._encoder = encoder
        _report(table.warnings, len(table.warnings))
        return self

    def predict(self, X: Any = None, **options: Any) -> np.ndarray:
        """A label or a mean for each row."""
        return self._column("predictions", X, options).to_array()

    @property
    def predict_proba(self) -> Callable[..., np.ndarray]:
        """`predict_proba(X)` is (rows, classes): each class's share of the vote, in the order of `classes_`.

        A regressor lacks this method, which is how scikit-learn tells that it has no probabilities.
        """
        if self._task == "regression":
            raise AttributeError("Regression has no predict_proba; answer(X, probabilities=True) gives the spread.")
        return self._predict_proba

    def explain(self, X: Any = None, **options: Any) -> list[dict[str, Any]]:
        """For each row, its `neighbors`, with each one's share of the vote and what made it near."""
        return self._column("explanations", X, options | {"explain": True}).to_list()

    def kneighbors(self, X: Any = None, k: int | None = None, **options: Any) -> tuple[np.ndarray, np.ndarray]:
        """The distances and the ids of the nearest training rows, each (rows, k), nearest first."""
        columns = self._result(SearchOptions, X, options | {"k": k}).columns()
        return columns["distances"].to_array(), columns["ids"].to_array()

    def answer(self, X: Any = None, **options: Any) -> dict[str, Any]:
        """All that the predict route gives for these options, such as `coverage=0.9`, and the `warnings`."""
        result = self._result(PredictOptions, X, options)
        return {name: column.to_list() for name, column in result.columns().items()} | {"warnings": result.warnings}

    def evaluate(self, X: Any = None, y: Any = None, **options: Any) -> dict[str, Any]:
        """Scores on labeled rows or, with none, on the training rows, each left out in turn."""
        if X is None and y is not None:
            raise refusal("rows", "Labels need their rows; give both, or neither for leave-one-out.")
        table = None if X is None else apply_schema(self._source(X, y), self.model_.schema, "evaluate")
        return quality.evaluate(self.model_, table, validated(ScoreOptions, _fields(options))).model_dump()

    def suspects(self, **options: Any) -> list[dict[str, Any]]:
        """The training rows that are most likely to be mislabeled, at most `limit` of them."""
        return quality.suspects(self.model_, validated(SuspectOptions, _fields(options)).limit).model_dump()["rows"]

    def score(self, X: Any, y: Any = None) -> float:
        """Accuracy, or R² for regression."""
        return self.evaluate(X, y)["accuracy" if self.model_.rows.classes else "r2"]

    def tune(self, **options: Any) -> dict[str, Any]:
        """Search for better settings, for `time_budget_s` seconds at most. With `apply=True`, take them on."""
        request = validated(TuneOptions, _fields(options))
        tuning = quality.tune(self.model_, request)
        if request.apply:
            self._model = self.model_.refit(tuning.best)
            self.set_params(**tuning.best.model_dump(exclude_unset=True))
        return {"applied": request.apply} | tuning.model_dump(exclude_unset=True)

    def rows(self, **options: Any) -> list[dict[str, Any]]:
        """The training rows in order of arrival: all of them, or those of `ids` or `where`."""
        rows = self.model_.rows
        if not _fields(options):
            return records(rows, rows.all())
        choice = validated(RowChoice, _fields(options))
        numbers, warnings = choose(rows, choice.ids, choice.where)
        _report(warnings, len(warnings))
        return records(rows, rows.in_order(numbers))

    def add(self, X: Any, y: Any = None, *, row_ids: Any = None) -> list[Any]:
        """Add training rows, and give their ids. A row whose id exists replaces that row."""
        table = apply_schema(self._source(X, y, row_ids), self.model_.schema, "add")
        added = self._take_on(add_rows(self.model_, table)).added
        assert added is not None and added.ids is not None
        return added.ids.to_list()

    def edit(self, **options: Any) -> int:
        """Give the rows of `ids` or `where` a new `label`, new `values` or both, and say how many they were."""
        return len(self._take_on(edit_rows(self.model_, validated(Edit, _fields(options)))).removed)

    def delete(self, **options: Any) -> int:
        """Remove the rows of `ids` or `where`, and say how many they were."""
        return len(self._take_on(delete_rows(self.model_, validated(RowChoice, _fields(options)))).removed)

    def describe(self) -> dict[str, Any]:
        """The settings as resolved, the features, the classes and the warnings of fitting."""
        return describe(self.model_)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the Parquet file that the server exports and imports."""
        Path(path).write_bytes(export_model(self.model_))

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, text_encoder: str | os.PathLike[str] | None = None) -> Self:
        """The model in a file from `save` or from the server. Nothing is refitted."""
        encoder = _encoder(text_encoder)
        model = _imported(Path(path).read_bytes())
        loaded = cls(**model.state.choices.model_dump(), **_roles(model), text_encoder=text_encoder)
        loaded._encoder = encoder
        loaded._model = model
        return loaded

    @property
    def model_(self) -> Model:
        if not self.__sklearn_is_fitted__():
            raise NotFitted("This KNN is not fitted yet; call fit first, or KNN.load.")
        return self._model

    @property
    def classes_(self) -> np.ndarray:
        """The labels in ascending order."""
        classes = self.model_.rows.classes
        if not classes:
            raise AttributeError("A regression model has no classes_.")
        return np.array(classes.ascending, object if self.model_.schema.label_kind == "text" else None)

    @property
    def n_features_in_(self) -> int:
        return len(self.model_.schema.features)

    @property
    def _task(self) -> str | None:
        return self._model.settings.task if self.__sklearn_is_fitted__() else self.get_params()["task"]

    def _predict_proba(self, X: Any = None, **options: Any) -> np.ndarray:
        return self._column("probabilities", X, options | {"probabilities": True}).to_array()

    _predict_proba.__name__ = "predict_proba"  # by which scikit-learn's scorers know what it gives

    def _take_on(self, written: Written) -> Change:
        """With no background to learn the metric in, that is done at once."""
        model = written.model
        self._model = model.refit(Choices()) if model.is_due_for_refit else model
        _report(written.warnings, len(written.warnings))
        return written.change

    def _source(self, X: Any, y: Any = None, row_ids: Any = None) -> Source:
        """The model itself remembers `missing` and `day_first`."""
        fields = {
            name: getattr(self, name) for name in ReadOptions.model_fields if name not in ("missing", "day_first")
        }
        return later_source_of(X, validated(ReadOptions, _fields(fields)), self.model_.schema, y, row_ids)

    def _result(self, schema: type[SearchOptions], X: Any, options: dict[str, Any]) -> Result:
        predictor = Predictor(self.model_, validated(schema, _fields(options)))
        result = predictor.predict(predictor.read(None if X is None else self._source(X)))
        _report(result.warnings, result.n_warnings)
        return result

    def _column(self, name: str, X: Any, options: dict[str, Any]) -> ResultColumn:
        columns = self._result(PredictOptions, X, options).columns()
        for column in columns.values():
            if column.name not in ("predictions", "reasons", name):
                raise refusal(column.option, f"This method gives only {name}; for {column.option}, call answer.")
        return columns[name]

    # What scikit-learn and pickle ask of an estimator.

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _DEFAULTS}

    def set_params(self, **params: Any) -> Self:
        """Values are checked by `fit`, and count from then on."""
        for name in params.keys() - _DEFAULTS.keys():
            raise refusal(name, no_such_field(name, _DEFAULTS))
        vars(self).update(params)
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in vars(self)

    def __sklearn_tags__(self) -> Any:
        """Only scikit-learn calls this, so it is installed."""
        from sklearn.utils import ClassifierTags, InputTags, RegressorTags, Tags, TargetTags

        tags = Tags(None, TargetTags(required=True), input_tags=InputTags(allow_nan=True, string=True))
        if self._task == "regression":
            tags.estimator_type = "regressor"
            tags.regressor_tags = RegressorTags()
        else:
            tags.estimator_type = "classifier"
            tags.classifier_tags = ClassifierTags()
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """An index holds addresses in memory, so a pickle holds the export instead."""
        state = vars(self).copy()
        if "_model" in state:
            state["_model"] = export_model(self._model)
            state["_encoder"] = self._encoder and self._encoder.source
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(_DEFAULTS | state)
        if "_model" in state:
            self._encoder = _encoder(state.get("_encoder"))
            self._model = _imported(state["_model"])

    def __repr__(self) -> str:
        given = (f"{name}={value!r}" for name, value in self.get_params().items() if value is not None)
        return f"{type(self).__name__}({', '.join(given)})"


_DEFAULTS = dict.fromkeys([*Choices.model_fields, *FitOptions.model_fields, "text_encoder"])
# So that help(), editors and scikit-learn see each field as a keyword.
KNN.__init__.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
    [
        inspect.Parameter("self", inspect.Parameter.POSITIONAL_OR_KEYWORD),
        *(inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None) for name in _DEFAULTS),
    ]
)


def _fields(params: dict[str, Any]) -> dict[str, Any]:
    """Keywords as the JSON fields that they stand for. JSON spells an infinite p as text."""
    fields = {name: _field(value) for name, value in params.items() if value is not None}
    if fields.get("p") == math.inf:
        fields["p"] = "inf"
    return fields


def _field(value: Any) -> Any:
    """A NaN stays, to be refused. As a missing value it would stand for the default."""
    converted = plain(value)
    return value if converted is None else converted


def _roles(model: Model) -> dict[str, Any]:
    """The keywords that give a new fit's columns the parts that they have in this model."""
    described = describe(model)
    names = ("label_column", "weight_column", "categorical", "text", "ordered", "metadata", "ignore", "missing")
    roles = {name: described[name] or None for name in names}
    roles["id_column"] = described["id_column"] if described["own_ids"] else None
    roles["numeric"] = [name for name in described["numeric"] if list_name(name) == name] or None
    return roles


def _encoder(name: str | os.PathLike[str] | None) -> Pretrained | None:
    return None if name is None else Pretrained.load(os.fspath(name))


def _imported(data: bytes) -> Model:
    return import_model(ReadOptions().file(data, PARQUET, None))


def _report(warnings: Sequence[Notice], count: int) -> None:
    """The first of the warnings that a JSON answer would list. Logging shows it unless the program says otherwise."""
    if warnings:
        more = f" There are {count - 1} more; describe() and answer() list them." if count > 1 else ""
        log.warning("%s%s", sentence_of(warnings[0]), more)
