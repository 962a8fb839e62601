"""The columns that describe a row without being measured: its label, its id and its weight."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import polars as pl

from knn_service.errors import MAX_FAULTS, Fault, Invalid, listing
from knn_service.tables.table import MAX_MAGNITUDE, Kind, Markers, Notice, Schema
from knn_service.tables.untyped import Column, UntypedTable
from knn_service.tables.values import convert, missing, numbers
from knn_service.tables.values.scalars import TRUTH_VALUES

MAX_NUMBERED_CLASSES = 20
KIND_WORDS: dict[Kind, str] = {"text": "text", "integer": "integers", "number": "numbers", "boolean": "true or false"}


class Unlabeled(Invalid):
    """No row has a label."""


def label_source(untyped: UntypedTable, label_column: str | None) -> Column:
    if untyped.labels:
        return untyped.labels
    if label_column is None:
        detail = f"There are no labels; give labels, or name a label_column among {listing(untyped.names, 30)}."
        raise Invalid(detail, [Fault("label_column", "labels or label_column is required")])
    return untyped.column(label_column, "label_column")


def new_labels(column: Column, *, are_classes: bool) -> tuple[pl.Series, Markers | None]:
    """Labels as they were sent, with null where there is none, and what the markers among them meant."""
    check_unmixed(column)
    if column.cells.dtype != pl.String:
        column = missing.present(column)
        if column.cells.dtype == pl.Float64:
            convert.check_magnitude(column, column.cells)
        return convert.as_kind(column, convert.kind_of(column.cells)), None
    values = _written_values(missing.among_numbers(column), are_classes)
    if values is not None:
        return values, None
    markers = missing.markers_of(column)
    text = _class_names(column, markers)
    return in_own_spelling(text, text.filter(text.is_in(TRUTH_VALUES)).unique(maintain_order=True)), markers


def known_labels(column: Column, schema: Schema, model: str) -> pl.Series:
    """Labels of a fitted model's kind, except that fractions may arrive for integers."""
    check_unmixed(column)
    kind = schema.label_kind
    problem = f"but the labels of {model} are {KIND_WORDS[kind]}"
    advice = "Send labels of that kind"
    if kind == "text":
        column = replace(column, cells=_of_kind(column, kind, problem, advice))
        return column.cells if schema.rules == 1 else _class_names(column, schema.label_markers)
    if not schema.had_written_numbers:
        convert.refuse_text_in_json(column, problem, advice)
    column = convert.unpadded(missing.among_numbers(column))
    if kind == "boolean":
        values = convert.as_booleans(column.cells)
        column.refuse(values.is_null() & column.cells.is_not_null(), problem, advice)
        return values
    if kind == "number":
        return convert.as_numbers(column, problem, advice)
    integers = _if_integers(column)
    if integers is not None:
        return integers
    return _integers_if_whole(convert.as_numbers(column, problem, advice))


def in_own_spelling(labels: pl.Series, spellings: Iterable[str]) -> pl.Series:
    """Among text labels, True, TRUE and true are one, and are spelled as the first of them in `spellings`."""
    own: dict[str, str] = {}
    for name in spellings:
        own.setdefault(name.lower(), name)
    changes = {name: own[name.lower()] for name in TRUTH_VALUES if name.lower() in own}
    return labels.replace(changes) if changes else labels


def count_of_unlabeled(count: int) -> Notice:
    return {"msg": f"In all, {count:,} rows have no label and were left out."}


def drop_unlabeled(untyped: UntypedTable, labels: pl.Series) -> tuple[UntypedTable, pl.Series]:
    if not labels.has_nulls():
        return untyped, labels
    if not labels.count():
        raise Unlabeled("No row has a label; give at least one row a label.", [Fault("labels", "all missing")])
    left_out = labels.is_null().arg_true()
    warnings: list[Notice] = [
        {"row": row, "msg": f"{untyped.origin.place(row)} has no label and was left out."}
        for row in left_out.head(MAX_FAULTS)
    ]
    if len(left_out) > MAX_FAULTS:
        warnings.append(count_of_unlabeled(len(left_out)))
    kept = untyped.take(labels.is_not_null().arg_true().to_numpy())
    return replace(kept, warnings=untyped.warnings + warnings), labels.drop_nulls()


def possible_ids(column: Column) -> pl.Series | None:
    """The column as ids, if every row has a text or an integer of its own."""
    ids = _id_values(column)
    if column.mixed_numbers is not None or ids.has_nulls() or ids.n_unique() < len(ids):
        return None
    return ids


def row_numbers(column: Column) -> pl.Series | None:
    """The column as whole numbers, even if they were sent as text."""
    integers = convert.as_integers(column.cells)
    return None if integers.has_nulls() else integers


def new_ids(column: Column) -> pl.Series:
    check_unmixed(column)
    return _checked_ids(column, _id_values(column))


def known_ids(column: Column, kind: Kind, model: str) -> pl.Series:
    check_unmixed(column)
    problem = f"but the row ids of {model} are {KIND_WORDS[kind]}"
    return _checked_ids(column, _of_kind(column, kind, problem, "Send ids of that kind"))


def weights_in(untyped: UntypedTable, weight_column: str | None) -> np.ndarray | None:
    if not weight_column:
        return None
    return row_weights(untyped.column(weight_column, "weight_column"))


def row_weights(column: Column) -> np.ndarray:
    problem = "which holds the rows' weights"
    advice = "Give every row a positive number, at least 1e-100"
    weights = convert.as_numbers(missing.among_numbers(column), problem, advice)
    column.refuse((weights < 1 / MAX_MAGNITUDE).fill_null(True), problem, advice)
    return weights.to_numpy(writable=True)


def _written_values(column: Column, are_classes: bool) -> pl.Series | None:
    """Text as the numbers or the truth values that it spells, if all of it does."""
    kind = convert.written_kind(column)
    if kind in ("integer", "boolean"):
        return convert.as_kind(column, kind)
    is_written = column.origin.syntax == "text"
    if kind == "number" or (is_written and _are_measurements(column)) or (not are_classes and _are_amounts(column)):
        advice = "Correct it or, if it means no label, list it under missing"
        return _integers_if_whole(convert.as_numbers(column, "whose other labels are numbers", advice))
    return None


def _class_names(column: Column, markers: Markers | None) -> pl.Series:
    return convert.in_one_unicode_form(convert.unpadded(missing.present(column, markers)).cells)


def _are_amounts(column: Column) -> bool:
    """Numbers with a currency or percent sign."""
    text = column.cells.drop_nulls()
    return bool(text.str.contains(numbers.UNIT_PATTERN).any() and numbers.are_numbers(text).all())


def _integers_if_whole(values: pl.Series) -> pl.Series:
    integers = convert.as_integers(values)
    if integers.count() == values.count():
        return integers
    return values


def _are_measurements(column: Column) -> bool:
    """Many distinct numbers, which one typing slip or a currency sign must not turn into as many classes."""
    text = numbers.sample(column.cells)
    values = numbers.written_numbers(text, column.origin.decimal).drop_nulls()
    many = values.n_unique() > MAX_NUMBERED_CLASSES and len(values) >= 0.9 * len(text)
    return many and not column.cells.str.contains(r"^0\d|^\d{19,}$").any()


def _if_integers(column: Column) -> pl.Series | None:
    if column.cells.dtype == pl.String and column.origin.syntax != "text":
        return None
    integers = convert.as_integers(column.cells)
    if integers.count() < column.cells.count():
        return None
    return integers


def _id_values(column: Column) -> pl.Series:
    if column.cells.dtype == pl.String:
        integers = _if_integers(column)
        return column.cells if integers is None else integers
    if column.cells.dtype == pl.Datetime:
        return convert.as_text(column.cells)
    return convert.as_integers(column.cells)


def _checked_ids(column: Column, ids: pl.Series) -> pl.Series:
    column.refuse(ids.is_null(), "which holds the row ids", "Give every row a text or an integer as its id")
    if ids.n_unique() < len(ids):
        column.refuse(~ids.is_first_distinct(), "which an earlier row has too", "Give every row an id of its own")
    return ids


def _of_kind(column: Column, kind: Kind, problem: str, advice: str) -> pl.Series:
    """A text file's cells are read as `kind`; any others must have been sent as it."""
    sent = convert.kind_of(column.cells)
    if column.origin.syntax != "text" and sent != kind and (sent, kind) != ("number", "integer"):
        column.refuse(column.cells.is_not_null(), problem, advice)
    values = convert.as_kind(column, kind)
    column.refuse(values.is_null() & column.cells.is_not_null(), problem, advice)
    return values


def check_unmixed(column: Column) -> None:
    if column.mixed_numbers is None:
        return
    # Numbers are told from the rest or, where there are none, booleans from text.
    group = column.mixed_numbers.is_not_null()
    if not group.any():
        group = column.cells.is_in(["true", "false"])
    sent = column.cells.is_not_null()
    wrong = sent & (group != group.filter(sent)[0])
    if not wrong.any():
        wrong = sent
    column.refuse(wrong, "which mixes numbers, text or booleans", "Send values of one kind")
