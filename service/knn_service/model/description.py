"""What a model says about itself."""

from typing import Any

from knn_service.model.model import Model
from knn_service.tables import Feature, shown_category

NGRAMS = "n-grams"


def summarize(model: Model) -> dict[str, Any]:
    """The part of the description whose size does not grow with the table."""
    settings = model.settings.model_dump(exclude={"feature_weights", "tuned"})
    p = settings["p"]
    if isinstance(p, float) and p.is_integer() and p < 2**53:
        settings["p"] = int(p)
    return settings | {
        "n_rows": model.n_rows,
        "n_features": len(model.schema.features),
        "memory_bytes": model.total_bytes,
    }


def describe(model: Model) -> dict[str, Any]:
    schema = model.schema
    classes = model.rows.classes
    return summarize(model) | {
        "feature_weights": model.settings.feature_weights,
        "tuned": model.settings.tuned and model.settings.tuned.model_dump(),
        "label_column": schema.label_column,
        "id_column": schema.id_column,
        "own_ids": schema.id_kind is not None,
        "weight_column": schema.weight_column,
        "numeric": [feature.name for feature in schema.numeric if feature.type == "number"],
        "categorical": [feature.name for feature in schema.categorical],
        "text": [feature.name for feature in schema.prose],
        "text_encoder": schema.encoder.name if schema.encoder else NGRAMS if schema.prose else None,
        "ordered": {feature.name: _order(feature) for feature in schema.numeric if feature.order},
        "missing": list(schema.missing),
        "metadata": list(schema.metadata),
        "ignore": list(schema.ignored),
        "features": _features(model),
        "classes": classes and [{"label": label, "count": classes.count(label)} for label in classes.ascending],
        "warnings": model.state.warnings,
    }


def _order(feature: Feature) -> list[Any]:
    return [shown_category(category, feature.kind) for category in feature.order]


def _features(model: Model) -> list[dict[str, Any]]:
    rows = model.rows
    scaling = model.state.scaling
    numeric = zip(rows.missing.tolist(), scaling.centers, scaling.scales, strict=True)
    facts = [{"missing": missing, "center": center, "scale": scale} for missing, center, scale in numeric]
    for place, feature in model.schema.coded.items():
        if feature.order:
            facts[place]["order"] = _order(feature)
    facts += [{"missing": each.count(None)} for each in rows.vocabularies]
    for feature in model.schema.categorical:
        place = model.schema.by_name[feature.name][0]
        codes = rows.vocabularies[place - rows.space.n_numeric].codes
        facts[place]["n_categories"] = len(codes) - (None in codes)
    places = zip(model.schema.features, model.schema.places, strict=True)
    return [{"name": feature.name, "type": feature.type, **facts[place]} for feature, place in places]
