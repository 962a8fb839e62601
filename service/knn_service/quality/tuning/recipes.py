"""What tuning tries, in the order in which it is likely to pay."""

from dataclasses import dataclass
from typing import Any, Literal, get_args

from knn_service.model import Choices, Model, ProjectionChoice
from knn_service.model.settings import MAX_LEARNED_FEATURES, Scaler
from knn_service.quality.tuning.feature_weights import Weighting

PLAIN = Choices(metric="minkowski", p=2, scaler="standard", feature_weights=None, projection=None)
MAX_LEARNED_DIMENSIONS = 48
MAX_PROJECTED_FEATURES = 1024  # past this, one decomposition, which cannot be interrupted, takes seconds
FEWEST_ROWS_TO_LEARN = 30
FEWEST_ROWS_TO_GUIDE = 100
TEXT_WEIGHTS = (3, 0.3, 10, 0)
WEIGHTINGS = Weighting("refined", 1), Weighting("refined", 2), Weighting("relevance", 1), Weighting("sparse", 1)


@dataclass(frozen=True)
class Recipe:
    """Changes to the model's settings, and a way to learn the feature weights."""

    name: str
    changes: Choices
    weighting: Weighting | None = None


def can_be_guided(model: Model) -> bool:
    return model.n_rows >= FEWEST_ROWS_TO_GUIDE and len(model.schema.features) <= MAX_LEARNED_FEATURES


def recipes(model: Model) -> list[Recipe]:
    if model.schema.prose:
        return _with_text(model)
    plain = grid_recipes(model)
    n_numeric = len(model.schema.numeric)
    learns = model.n_rows >= FEWEST_ROWS_TO_LEARN and len(model.schema.features) > 1
    projects = 1 < n_numeric <= MAX_PROJECTED_FEATURES
    weighted = [_recipe(f"{each.method} feature weights, p={each.p}", each, p=each.p) for each in WEIGHTINGS if learns]
    maps = _learned_maps(n_numeric) if projects and learns else []
    return [
        *([_recipe("learned metric", metric="learned")] if can_be_guided(model) else []),
        *plain[:2],
        *weighted[:1],
        *maps[:1],
        *_cosine(model),
        *plain[2:],
        *weighted[1:],
        *maps[1:],
        *(_principal_components(n_numeric) if projects else []),
        *(_recipe(f"p={p}", p=p) for p in (3, "inf") if n_numeric > 1),
    ]


def _with_text(model: Model) -> list[Recipe]:
    """Text takes p = 2, and its weight beside the other features matters most."""
    schema = model.schema
    weights = TEXT_WEIGHTS if len(schema.features) > 1 else ()
    return [
        *([_recipe("learned metric", metric="learned")] if can_be_guided(model) else []),
        _recipe("plain distance"),
        *(
            _recipe(f"weight {weight} for {feature.name}", feature_weights={feature.name: weight})
            for weight in weights
            for feature in schema.prose
        ),
    ]


def grid_recipes(model: Model) -> list[Recipe]:
    scalers = get_args(Scaler) if model.schema.numeric else ["standard"]
    return [_recipe(f"scaler {scaler}, p={p}", scaler=scaler, p=p) for scaler in scalers for p in (2, 1)]


def _cosine(model: Model) -> list[Recipe]:
    """Only for a model that has it already: cosine refuses rows that other distances take."""
    scalers = ("none", "standard") if model.settings.metric == "cosine" else ()
    return [_recipe(f"cosine, scaler {scaler}", metric="cosine", scaler=scaler) for scaler in scalers]


def _learned_maps(n_numeric: int) -> list[Recipe]:
    most = min(n_numeric, MAX_LEARNED_DIMENSIONS)
    maps = [_projected("nca", most, Weighting("relevance", 1)), _projected("nca", most, Weighting("refined", 2))]
    return maps + ([_projected("nca", 3, Weighting("relevance", 1))] if n_numeric > 5 else [])


def _principal_components(n_numeric: int) -> list[Recipe]:
    sizes = {min(n_numeric // 2, 128), min(n_numeric // 4, 32)}
    return [_projected("pca", size) for size in sorted(sizes, reverse=True) if size > 1]


def _projected(method: Literal["pca", "nca"], dimensions: int, weighting: Weighting | None = None) -> Recipe:
    name = f"{method} to {dimensions} dimensions" + (f", {weighting.method} feature weights" if weighting else "")
    return _recipe(name, weighting, projection=ProjectionChoice(method=method, dimensions=dimensions))


def _recipe(name: str, weighting: Weighting | None = None, **changes: Any) -> Recipe:
    return Recipe(name, Choices(**PLAIN.model_dump(exclude_unset=True) | changes), weighting)
