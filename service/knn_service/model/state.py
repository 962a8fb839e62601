"""Everything about a model but its rows: what is stored beside them, and what an export carries."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from knn_service.model.guide.state import GuideState
from knn_service.model.packed import Packed
from knn_service.model.projection import Projection
from knn_service.model.scaling import Scaling
from knn_service.model.settings import Choices, Settings
from knn_service.tables import MAX_TEXTS, Notice, Schema
from knn_service.validation import Frozen

FORMAT = 3
REFIT_SHARE = 0.1

Count = Annotated[int, Field(ge=0, lt=2**62)]


class State(Frozen):
    """What a fit decided and learned. With the rows, it gives the same model on any replica."""

    format: int = FORMAT
    columns: Schema
    settings: Settings
    defaults: list[Literal["k", "weights", "scaler"]]  # that nobody chose, and that follow the metric
    scaling: Scaling
    projection: Projection | None
    guide: GuideState | None = None
    rarities: list[Packed] = Field(default_factory=list)  # of n-grams, for each text feature
    fits: Count  # rises whenever the scaling, the projection or the guide are made anew
    fitted_rows: Count
    changed_rows: Count  # since the last fit
    next_id: Count
    next_arrival: Count = 0
    warnings: list[Notice]

    @property
    def is_outdated(self) -> bool:
        return self.changed_rows > REFIT_SHARE * self.fitted_rows

    @property
    def chooses_k(self) -> bool:
        """Whether the default k follows from the rows."""
        return self.guide is not None or bool(self.columns.prose)

    @property
    def nbytes(self) -> int:
        rarities = sum(len(each.data) for each in self.rarities)
        return 512 * len(self.columns.features) + 2 * rarities + (self.guide.nbytes if self.guide else 0)

    @property
    def counters(self) -> dict[str, int]:
        """What no later state of the same model may set back."""
        return {"next_id": self.next_id, "next_arrival": self.next_arrival}

    @property
    def choices(self) -> Choices:
        """What gives these settings again."""
        return self.choices_under(self.settings.metric)

    def choices_under(self, metric: str | None) -> Choices:
        """A default k stays what it was, which may be less than 3, unless it is or was for the fit to choose."""
        follows = self.defaults if metric == "learned" or self.chooses_k else {"scaler"}.intersection(self.defaults)
        return Choices(**dict(self.settings) | dict.fromkeys(follows))

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        """An import is anyone's file, and kernels check no bounds."""
        width = len(self.columns.numeric)
        asked = self.settings.projection
        if not 0 < len(self.columns.features) == len(set(self.columns.names)):
            raise ValueError("the features need distinct names")
        if any((feature.type == "ordered") != bool(feature.order) for feature in self.columns.features):
            raise ValueError("an ordered feature needs its order")
        if any(len(values) != width for _, values in self.scaling) or min(self.scaling.scales, default=1) <= 0:
            raise ValueError("the scaling does not match the features")
        fitted = self.projection and (len(self.projection.origin), [len(row) for row in self.projection.matrix])
        if fitted != (asked and (width, [asked.dimensions] * width)):
            raise ValueError("the projection does not match the settings")
        guided = self.guide and len(self.guide.weights)
        if guided != (len(self.columns.features) if self.settings.metric == "learned" else None):
            raise ValueError("the guide does not match the settings")
        n_texts = len(self.columns.prose)
        tables = [each.unpacked() for each in self.rarities]
        are_usable = all(
            each.dtype == "u1" and each.ndim == each.size.bit_count() == 1 and each.all() for each in tables
        )
        if not are_usable or len(tables) != (0 if self.columns.encoder else n_texts) or n_texts > MAX_TEXTS:
            raise ValueError("the rarities do not match the features")
        if not n_texts and (self.columns.encoder or (self.guide and self.guide.reader)):
            raise ValueError("there is no text to encode")
        if self.guide and self.settings.task == "regression" and self.guide.n_outputs != 1:
            raise ValueError("the guide does not match the task")
        return self
