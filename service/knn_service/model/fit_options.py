"""The fields of fitting. A request to fit has these, and so has Python's `KNN`."""

from typing import Annotated

from pydantic import Field

from knn_service.model.settings import Choices
from knn_service.tables import MAX_TEXTS, ReadOptions, Roles
from knn_service.validation import Cell, Names


class LabeledRowOptions(ReadOptions):
    """How to read rows that a model is to keep."""

    label_column: str | None = Field(None, description="The column that holds the labels.")
    id_column: str | None = Field(None, description="The column that holds the ids.")


class FitOptions(Choices, LabeledRowOptions):
    """How to read a table, the parts that its columns play, and the model's settings."""

    numeric: Names | None = Field(None, description="Columns to measure as numbers.")
    categorical: Names | None = Field(None, description="Columns to measure as categories.")
    text: Names | None = Field(None, max_length=MAX_TEXTS, description="Columns to measure as text.")
    metadata: Names | None = Field(None, description="Columns to store, show and filter on, but not measure.")
    ignore: Names | None = Field(None, description="Columns not to store.")
    ordered: dict[str, Annotated[list[Cell], Field(min_length=1, fail_fast=True)]] | None = Field(
        None, description="Columns to measure by rank, each with its categories from the lowest to the highest."
    )
    weight_column: str | None = Field(None, description="A column of positive factors on each row's vote.")

    @property
    def roles(self) -> Roles:
        return Roles(
            label_column=self.label_column,
            id_column=self.id_column,
            weight_column=self.weight_column,
            numeric=self.numeric or (),
            categorical=self.categorical or (),
            text=self.text or (),
            metadata=self.metadata or (),
            ignore=self.ignore or (),
            ordered=self.ordered or {},
            labels_are_classes=self.task == "classification",
        )

    @property
    def choices(self) -> Choices:
        return self.over(Choices())
