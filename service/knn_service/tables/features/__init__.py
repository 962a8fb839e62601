"""The types of feature, each in a file of its own: how it is read, encoded, measured and shown.

The rest of the code knows only how a feature is *held*: as a number (`Schema.numeric`) or as text (`Schema.textual`).
"""

from knn_service.tables.features.base import Type
from knn_service.tables.features.category import Category
from knn_service.tables.features.date import Date
from knn_service.tables.features.number import Number
from knn_service.tables.features.ordered import Ordered
from knn_service.tables.features.text import Text
from knn_service.tables.table import Feature, FeatureType

_TYPES: dict[FeatureType, type[Type]] = {
    "number": Number,
    "datetime": Date,
    "ordered": Ordered,
    "category": Category,
    "text": Text,
}


def type_of(feature: Feature) -> Type:
    return _TYPES[feature.type](feature)
