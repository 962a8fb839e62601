"""From a table and a caller's choices to a model's state."""

from typing import Any

import numpy as np

from knn_service.model.learned_metric import learn
from knn_service.model.projection import Projection, fit_projection, learn_projection
from knn_service.model.prose import fit_rarities
from knn_service.model.scaling import Scaling, fit_scaling
from knn_service.model.settings import Choices, Settings, resolve
from knn_service.model.space import Space
from knn_service.model.state import State
from knn_service.tables import Table


def defaults_of(choices: Choices) -> list[Any]:
    return [name for name in ("k", "scaler", "weights") if getattr(choices, name) is None]


def fit_state(table: Table, choices: Choices, shown: np.ndarray | None = None) -> State:
    """Learn the scaling, and any rarities, projection or guide, from a table that has its ids.

    With `shown`, only those rows' labels are learned from.
    """
    settings = resolve(choices, table)
    scaling = fit_scaling(table.numbers, settings.scaler)
    rarities = fit_rarities(table)
    guide = None
    if settings.metric == "learned":
        rows = np.arange(len(table)) if shown is None else shown
        guide, k = learn(table, settings, scaling, rarities, rows, choose_k=choices.k is None)
        settings = settings.model_copy(update={"k": k})
    return State(
        columns=table.schema,
        settings=settings,
        defaults=defaults_of(choices),
        scaling=scaling,
        projection=_projection(table, settings, scaling, shown),
        guide=guide,
        rarities=rarities,
        fits=1,
        fitted_rows=len(table),
        changed_rows=0,
        next_id=len(table),
        warnings=table.warnings,
    )


def _projection(table: Table, settings: Settings, scaling: Scaling, shown: np.ndarray | None) -> Projection | None:
    if not settings.projection:
        return None
    scaled = Space(table.schema, settings, scaling, None).scaler_of(table)
    if shown is None or not settings.learns:
        return fit_projection(scaled, table, settings)
    return learn_projection(scaled, table, settings, shown)
