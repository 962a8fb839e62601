"""Short ways to read a table and to look at the result."""

import io
import math

import pytest
from knn_service.errors import Invalid
from knn_service.tables import File, JsonRows, Roles, infer_table


def fit_text(text, label="y", roles=None, **fields):
    data = text if isinstance(text, bytes) else text.encode()
    return infer_table(File(data, **fields), Roles(label, **(roles or {})))


def fit_json(rows, labels=None, row_ids=None, feature_names=None, **roles):
    if labels is None and "label_column" not in roles:
        labels = ["a"] * len(rows)
    return infer_table(JsonRows(rows, labels, row_ids, feature_names), Roles(**roles))


def fit_column(cells, **fields):
    """A file whose only feature, x, has these cells."""
    return fit_text("x;y\n" + "".join(f"{cell};a\n" for cell in cells), **fields)


def features(table):
    """Each feature's values by name, with None for a gap."""
    columns = zip(table.schema.numeric, table.numbers.T.tolist(), strict=True)
    numbers = {feature.name: [None if math.isnan(value) else value for value in values] for feature, values in columns}
    return numbers | {
        feature.name: column.to_list() for feature, column in zip(table.schema.categorical, table.texts, strict=True)
    }


def warned(table):
    return " ".join(warning["msg"] for warning in table.warnings)


def refusal(read, *arguments, **keywords):
    with pytest.raises(Invalid) as caught:
        read(*arguments, **keywords)
    return caught.value


def written(write, **options):
    stream = io.BytesIO()
    write(stream, **options)
    return stream.getvalue()
