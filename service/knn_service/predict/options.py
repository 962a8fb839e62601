"""What a caller may ask about rows. The server's requests and Python's keywords are these fields."""

from typing import Annotated, Literal, Self

from pydantic import Field, Strict, StrictBool, model_validator

from knn_service.model import MAX_K, Ids, K, Weights, Where
from knn_service.validation import Frozen, Names, Number


class SearchOptions(Frozen):
    """Which training rows count as neighbors, and how the answer lines up with the rows."""

    k: K | None = Field(None, description="Default: the model's.")
    ids: Ids | None = Field(None, description="Training rows to ask about, in place of `rows`. Each is left out.")
    where: Where | None = Field(None, description="Only rows that meet these conditions, by column, count.")
    max_distance: Number | None = Field(None, ge=0, description="Only rows at most this far away count.")
    keep: Names | None = Field(None, max_length=1000, description="Columns of the rows to copy into the answer.")
    on_error: Literal["refuse", "null"] | None = Field(
        None, description="With null, a bad row gets null and its reason, and the others are answered."
    )

    @model_validator(mode="after")
    def _keeps_sent_columns(self) -> Self:
        if self.ids and self.keep:
            raise ValueError("keep copies columns of the rows that are sent, and ids sends none; remove keep")
        return self

    @property
    def is_filtered(self) -> bool:
        return bool(self.where) or self.max_distance is not None


class PredictOptions(SearchOptions):
    """How the neighbors vote, and what is given beside each prediction."""

    weights: Weights | None = Field(None, description="Default: the model's.")
    probabilities: StrictBool = Field(False, description="Add each label's share of the vote, or `spread`.")
    explain: StrictBool = Field(False, description="Add the neighbors, and what made each one near.")
    max_neighbors: Annotated[int, Strict(), Field(ge=1, le=MAX_K)] | None = Field(
        None, description="That an explanation shows. Default: all, or 10 with text or the learned metric."
    )
    coverage: Number | None = Field(None, gt=0, lt=1, description="Add sets or intervals that are this often right.")
    novelty: StrictBool = Field(False, description="Add how unlike the training rows each row is, from 0 to 1.")

    @model_validator(mode="after")
    def _calibrated_on_all_rows(self) -> Self:
        if (self.coverage or self.novelty) and self.is_filtered:
            raise ValueError(
                "coverage and novelty are calibrated on votes among all rows, and would not hold for a vote among "
                "fewer; remove them, or where and max_distance, or fit a model on just those rows"
            )
        return self
