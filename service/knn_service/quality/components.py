"""A plane on which to plot a model: the first two principal components of its scaled numeric features."""

import numpy as np
from pydantic import BaseModel, Field

from knn_service.model import Model
from knn_service.model.projection import principal_components


class Loading(BaseModel):
    """One feature's part in the two components."""

    name: str
    center: float
    factor: float
    origin: float
    directions: tuple[float, float]


class PrincipalComponents(BaseModel):
    """What the page needs to place any row on the plane."""

    features: list[Loading]
    explained_variance: tuple[float, float] = Field(description="Each component's share of the variance.")


def components(model: Model, max_rows: int) -> PrincipalComponents:
    sample = model.rows.sample(max_rows)
    numeric = model.schema.numeric
    scaling = model.state.scaling

    def scaled(part: np.ndarray | slice) -> np.ndarray:
        return model.rows.space.scaled(model.rows.values(sample[part])[:, : len(numeric)])

    origin, variances, directions = principal_components(scaled, (len(sample), len(numeric)))
    absent = max(0, 2 - len(variances))  # one row spreads in no direction
    variances = np.pad(variances, (0, absent))
    directions = np.pad(directions, ((0, 0), (0, absent)))
    loadings = [
        Loading(
            name=feature.name,
            center=scaling.centers[place],
            factor=model.settings.weight_of(feature.name) / scaling.scales[place],
            origin=origin[place],
            directions=directions[place, :2].tolist(),
        )
        for place, feature in enumerate(numeric)
    ]
    shares = variances[:2] / (variances.sum() or 1)
    return PrincipalComponents(features=loadings, explained_variance=shares.tolist())
