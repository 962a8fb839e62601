"""What judging a model gives. These are also the API's response schemas."""

from typing import Any

from pydantic import BaseModel, Field

from knn_service.model import Choices
from knn_service.quality.tuning.objectives import Name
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


class ScoreAtThreshold(BaseModel):
    """What predicting the positive class from this probability up would give."""

    probability: float
    precision: float
    recall: float


class Evaluation(BaseModel):
    """A model's scores on labeled rows."""

    method: str = Field(description="Which rows were scored, and how.")
    n_rows: int = Field(description="Rows that were scored.")
    accuracy: float | None = _where_it_applies("Classification: the share of rows predicted right.")
    baseline_accuracy: float | None = _where_it_applies("Of always answering the commonest training class.")
    balanced_accuracy: float | None = _where_it_applies("The mean of the classes' recalls.")
    auc: float | None = _where_it_applies("The area under the ROC curve: the mean over classes, each against the rest.")
    log_loss: float | None = _where_it_applies("A label with no vote counts as 36, as in scikit-learn.")
    positive: Label | None = _where_it_applies("Of two classes, the one that the next two fields are about.")
    average_precision: float | None = _where_it_applies("The area under the precision and recall curve.")
    thresholds: list[ScoreAtThreshold] | None = _where_it_applies("That curve: at most 1,000 points of it.")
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
    objective: Name = Field(description="What the scores are in. For log_loss and mae, lower is better.")
    score: float = Field(description="To expect of `best` on new rows, allowing for the luck of choice.")
    current_score: float
    improved: bool = Field(description="Whether `best` differs from the current settings.")
    candidates: list[Candidate] = Field(description="The best first. The top scores are partly luck.")
    n_rows: int = Field(description="Rows that each score rests on.")
    n_training_rows: int = Field(description="Rows that voted: fewer than the model has if time forced a sample.")
    complete: bool = Field(description="False if the time budget ended the search.")
    elapsed_s: float
    warnings: list[Notice]


class Progress(BaseModel):
    """How far a tuning is."""

    stage: str = Field(description="What was just tried.")
    fraction: float = Field(description="From 0 to 1.")
    candidates: int = Field(description="Settings scored so far.")
    best_score: float = Field(description="The best score so far, luck included.")
    elapsed_s: float


class Diagnostics(BaseModel):
    """How well distances work on a model's rows, with advice."""

    dimensions: int = Field(description="Features, or components, that the distance measures.")
    edge_length: float = Field(description="(k/n)^(1/d): the side of the unit cube's corner that holds k of n rows.")
    relative_contrast: float | None = Field(description="A typical row's distance over the nearest one's.")
    intrinsic_dimension: float | None = Field(description="In how many dimensions the rows spread around a row.")
    explained_variance: list[float] = Field(description="Each principal component's share of the scaled numbers.")
    duplicate_rows: int = Field(description="Rows whose features repeat an earlier row's.")
    importance: dict[str, float] = Field(description="For each feature, the score that is lost without it.")
    advice: list[str]


class Voter(BaseModel):
    """One of a suspect's nearest rows."""

    id: int | str
    label: Label
    distance: float


class Probability(BaseModel):
    """A class's share of the vote."""

    label: Label
    probability: float


class Suspect(BaseModel):
    """A training row, and what its neighbors say."""

    id: int | str
    label: Label
    features: dict[str, Any]
    metadata: dict[str, Any]
    suspicion: float = Field(description="The share of the vote against its label; in regression, the error's size.")
    prediction: Label | None
    probabilities: list[Probability] | None = _where_it_applies("Of the labels that got votes.")
    neighbors: list[Voter] = Field(description="The nearest five.")


class Suspects(BaseModel):
    """The training rows that are most likely to be mislabeled, the likeliest first."""

    rows: list[Suspect]
