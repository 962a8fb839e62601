"""What judging a model gives. These are also the API's response schemas."""

from typing import Any

from pydantic import BaseModel, Field

from knn_service.model import Choices
from knn_service.tables import Notice

Label = bool | int | float | str


def _where_it_applies(description: str) -> Any:
    return Field(None, description=description, exclude_if=lambda value: value is None)


class ClassScore(BaseModel):
    """How well one class is predicted."""

    label: Label
    precision: float = Field(description="The share of its predictions that were right; 0 if it was never predicted.")
    recall: float = Field(description="The share of its rows that were predicted right; 0 if it has none.")
    f1: float
    support: int = Field(description="Scored rows that have this label.")


class Confusion(BaseModel):
    """Which classes are taken for which."""

    labels: list[Label]
    matrix: list[list[int]] = Field(description="A row per true label and a column per predicted one.")


class ScoreAtK(BaseModel):
    """The score that the same rows get at another k."""

    k: int
    score: float = Field(description="Accuracy or R².")


class Evaluation(BaseModel):
    """A model's scores on labeled rows."""

    method: str = Field(description="Which rows were scored, and how.")
    n_rows: int = Field(description="Rows that were scored.")
    accuracy: float | None = _where_it_applies("Classification: the share of rows predicted right.")
    baseline_accuracy: float | None = _where_it_applies("Of always answering the commonest training class.")
    per_class: list[ClassScore] | None = _where_it_applies("In ascending order of label.")
    confusion: Confusion | None = _where_it_applies("Left out, with a warning, past 500 labels.")
    rmse: float | None = _where_it_applies("Regression: the root of the mean squared error.")
    mae: float | None = _where_it_applies("The mean absolute error.")
    r2: float | None = _where_it_applies("The share of the labels' variance that the model explains.")
    baseline_rmse: float | None = _where_it_applies("Of always answering the training mean.")
    scores_by_k: list[ScoreAtK] = Field(description="The same rows scored at each k, up to 30 or the model's own.")
    warnings: list[Notice]


class Candidate(BaseModel):
    """Settings that tuning tried, and their score."""

    settings: Choices
    score: float
    n_training_rows: int = Field(description="Rows that voted. Scores compare only where this is equal.")


class Tuning(BaseModel):
    """The best settings that were found, and what to expect of them."""

    best: Choices = Field(description="A body for PATCH. The current settings, unless others are really better.")
    score: float = Field(description="Accuracy or R² to expect of `best` on new rows, allowing for the luck of choice.")
    current_score: float
    improved: bool = Field(description="Whether `best` differs from the current settings.")
    candidates: list[Candidate] = Field(description="By falling score. The top scores are partly luck.")
    n_rows: int = Field(description="Rows that each score rests on.")
    n_training_rows: int = Field(description="Rows that voted: fewer than the model has if time forced a sample.")
    complete: bool = Field(description="False if the time budget ended the search.")
    elapsed_s: float


class Progress(BaseModel):
    """How far a tuning is."""

    stage: str = Field(description="What was just tried.")
    fraction: float = Field(description="From 0 to 1.")
    candidates: int = Field(description="Settings scored so far.")
    best_score: float = Field(description="The highest score so far, luck included.")
    elapsed_s: float


class Diagnostics(BaseModel):
    """How well distances work on a model's rows, with advice."""

    dimensions: int = Field(description="Features, or components, that the distance measures.")
    edge_length: float = Field(description="(k/n)^(1/d): the side of the unit cube's corner that holds k of n rows.")
    relative_contrast: float | None = Field(description="A typical row's distance over the nearest one's.")
    intrinsic_dimension: float | None = Field(description="In how many dimensions the rows spread around a row.")
    explained_variance: list[float] = Field(description="Each principal component's share of the scaled numbers.")
    duplicate_rows: int = Field(description="Rows whose features repeat an earlier row's.")
    advice: list[str]
