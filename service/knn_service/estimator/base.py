"""What `KNN` and `ShardedKNN` share: their keywords, and their ways of predicting."""

import inspect
import logging
import math
import os
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

from knn_service.errors import Invalid, refusal
from knn_service.model import (
    Choices,
    FitOptions,
    Model,
    describe,
)
from knn_service.predict import PredictOptions, Predictor, Result, ResultColumn, SearchOptions
from knn_service.tables import (
    Notice,
    ReadOptions,
    Source,
    later_source_of,
    list_name,
    plain,
    sentence_of,
)
from knn_service.text import Pretrained
from knn_service.validation import no_such_field, validated

log = logging.getLogger(__name__)


class NotFitted(Invalid, AttributeError):
    """`fit` has not been called. It is an AttributeError too, so that `hasattr(knn, "classes_")` is false."""


class Estimator:
    """A fitted model behind scikit-learn's conventions. Subclasses say how it is fitted and saved."""

    _model: Model
    _encoder: Pretrained | None  # which the model finds for as long as it is held

    def __init__(self, **params: Any) -> None:
        self.set_params(**DEFAULTS | params)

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

    def describe(self) -> dict[str, Any]:
        """The settings as resolved, the features, the classes and the warnings of fitting."""
        return describe(self.model_)

    @property
    def model_(self) -> Model:
        if not self.__sklearn_is_fitted__():
            raise NotFitted(f"This {type(self).__name__} is not fitted yet; call fit first, or load.")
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

    def _fit_options(self, **given: Any) -> FitOptions:
        return validated(FitOptions, fields_of(self.get_params() | {"text_encoder": None} | given))

    @classmethod
    def _holding(cls, model: Model, encoder: Pretrained | None) -> Self:
        """With the keywords that would fit it again."""
        loaded = cls(**model.state.choices.model_dump(), **_roles(model), text_encoder=encoder and encoder.source)
        loaded._model = model
        loaded._encoder = encoder
        return loaded

    def _source(self, X: Any, y: Any = None, row_ids: Any = None) -> Source:
        """The model itself remembers `missing` and `day_first`."""
        fields = {
            name: getattr(self, name) for name in ReadOptions.model_fields if name not in ("missing", "day_first")
        }
        return later_source_of(X, validated(ReadOptions, fields_of(fields)), self.model_.schema, y, row_ids)

    def _result(self, schema: type[SearchOptions], X: Any, options: dict[str, Any]) -> Result:
        predictor = Predictor(self.model_, validated(schema, fields_of(options)))
        result = predictor.predict(predictor.read(None if X is None else self._source(X)))
        report(result.warnings, result.n_warnings)
        return result

    def _column(self, name: str, X: Any, options: dict[str, Any]) -> ResultColumn:
        columns = self._result(PredictOptions, X, options).columns()
        for column in columns.values():
            if column.name not in ("predictions", "reasons", name):
                raise refusal(column.option, f"This method gives only {name}; for {column.option}, call answer.")
        return columns[name]

    # What scikit-learn and pickle ask of an estimator.

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in DEFAULTS}

    def set_params(self, **params: Any) -> Self:
        """Values are checked by `fit`, and count from then on."""
        for name in params.keys() - DEFAULTS.keys():
            raise refusal(name, no_such_field(name, DEFAULTS))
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

    def __repr__(self) -> str:
        given = (f"{name}={value!r}" for name, value in self.get_params().items() if value is not None)
        return f"{type(self).__name__}({', '.join(given)})"


DEFAULTS = dict.fromkeys([*Choices.model_fields, *FitOptions.model_fields, "text_encoder"])
# So that help(), editors and scikit-learn see each field as a keyword.
Estimator.__init__.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
    [
        inspect.Parameter("self", inspect.Parameter.POSITIONAL_OR_KEYWORD),
        *(inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None) for name in DEFAULTS),
    ]
)


def fields_of(params: dict[str, Any]) -> dict[str, Any]:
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
    orders = {feature.day_first for feature in model.schema.features} - {None}
    roles["day_first"] = orders.pop() if len(orders) == 1 else None
    return roles


def encoder_named(name: str | os.PathLike[str] | None) -> Pretrained | None:
    return None if name is None else Pretrained.load(os.fspath(name))


def report(warnings: Sequence[Notice], count: int) -> None:
    """The first of the warnings that a JSON answer would list. Logging shows it unless the program says otherwise."""
    if warnings:
        more = f" There are {count - 1} more; describe() and answer() list them." if count > 1 else ""
        log.warning("%s%s", sentence_of(warnings[0]), more)
