"""What a column is, judged from its name and its cells."""

from dataclasses import replace

import polars as pl

from knn_service.errors import shorten
from knn_service.tables.inference import measured, shapes
from knn_service.tables.inference.typed import Typed, no_value
from knn_service.tables.names import is_identifier_name, list_name
from knn_service.tables.source import Roles
from knn_service.tables.table import Feature, Kind, Markers, Notice
from knn_service.tables.untyped import Column, UntypedTable
from knn_service.tables.values import convert, missing, numbers
from knn_service.tables.values.scalars import BOOLEAN_SPELLINGS
from knn_service.text import MAX_CHARACTERS

MIN_ROWS_TO_JUDGE_TEXT = 20
MANY_TEXTS = 50  # sentences that are no list of categories, however often they repeat


def infer(sent: Column, roles: Roles, untyped: UntypedTable) -> Typed:
    if sent.name in roles.ordered:
        return measured.ordered(sent, roles.ordered[sent.name])
    markers = missing.markers_of(sent)
    column = missing.present(sent, markers)
    names = {column.name, list_name(column.name)}
    if not names.isdisjoint(roles.metadata):
        return _metadata(column, markers, "is listed under metadata")
    if not column.cells.count():
        return Typed(warnings=no_value(column.name))
    if column.name in roles.text:
        return _text(column, markers)
    if not names.isdisjoint(roles.categorical):
        return _category(column, markers)
    if not names.isdisjoint(roles.numeric):
        return _as_measured(sent, untyped, is_listed=True) or measured.listed_number(missing.among_numbers(sent))
    if is_identifier_name(column.name):
        return _metadata(column, markers, "is named like an id", _remedy_for_ids(column))
    if shapes.holds_codes(column):
        return _as_text(column, markers, "holds codes, and is measured as categories; list it under numeric if not")
    return _as_measured(sent, untyped, is_listed=False) or _as_text(column, markers)


def _as_measured(sent: Column, untyped: UntypedTable, *, is_listed: bool) -> Typed | None:
    """The column as ranks, durations, numbers or dates, if it holds any of those."""
    own_type = None if sent.sent is None else sent.sent.dtype
    if isinstance(own_type, pl.Enum) and not is_listed:
        return measured.ordered_by_type(sent, own_type.categories.to_list())
    if own_type == pl.Duration:
        return measured.duration(missing.among_numbers(sent))
    if not shapes.may_be_measured(sent):
        return None
    column = missing.among_numbers(sent)
    if not is_listed and sent.mixed_numbers is not None and sent.mixed_numbers.count():
        measured.refuse_strays(sent)
    if not column.cells.count():
        return None
    if shapes.holds_numbers(column, had_markers=column.cells.count() < sent.cells.count()):
        return measured.number(column)
    if shapes.holds_durations(column):
        return measured.duration(column)
    if shapes.holds_dates(column):
        return measured.datetime(column, untyped)
    return None


def _as_text(column: Column, markers: Markers | None, message: str | None = None) -> Typed:
    """A category, unless most rows have a text of their own."""
    if column.cells.dtype == pl.Boolean:
        return _category(column, markers)
    n_rows = len(column.cells)
    distinct = numbers.without_nulls(column.cells.unique(maintain_order=True))
    is_varied = len(distinct) >= MANY_TEXTS or 2 * len(distinct) > column.cells.count()
    is_prose = is_varied and shapes.holds_prose(distinct)
    if n_rows >= MIN_ROWS_TO_JUDGE_TEXT and len(distinct) > n_rows / 2:
        reason = f"has {len(distinct):,} distinct texts in {n_rows:,} rows"
        typed = _metadata(column, markers, reason, "text" if is_prose else _remedy_for_texts(column))
        return replace(typed, is_prose=is_prose)
    if is_prose:
        message = "holds prose, and is measured as categories; list it under text to measure what it says"
    warnings = [convert.notice(column, message)] if message else _category_warnings(column, distinct)
    return replace(_category(column, markers), warnings=warnings, is_prose=is_prose)


def _text(column: Column, markers: Markers | None) -> Typed:
    values = convert.as_categories(column, "text")
    warnings = []
    if (values.str.len_chars() > MAX_CHARACTERS).any():
        warnings.append(
            convert.notice(column, f"has long texts, of which the first {MAX_CHARACTERS:,} characters count")
        )
    return Typed(values, Feature(name=column.name, type="text", kind="text"), warnings, markers)


def _category(column: Column, markers: Markers | None) -> Typed:
    kind = _lossless_kind(column)
    digits = shapes.code_digits(column)
    feature = Feature(name=column.name, type="category", kind=kind, digits=digits)
    return Typed(convert.as_codes(column, kind, digits), feature, markers=markers)


def _metadata(column: Column, markers: Markers | None, reason: str, remedy: str | None = None) -> Typed:
    message = f"{reason}, so it is stored but not measured"
    if remedy:
        message += f"; list it under {remedy} to measure it"
    values = convert.as_metadata(column, _lossless_kind(column))
    return Typed(values, warnings=[convert.notice(column, message)], markers=markers)


def _remedy_for_texts(column: Column) -> str | None:
    if shapes.may_be_categories(column):
        return "categorical"
    return "text" if shapes.has_words(column) else None


def _remedy_for_ids(column: Column) -> str | None:
    remedies = []
    if shapes.holds_numbers(column, had_markers=False):
        remedies.append("numeric")
    if shapes.may_be_categories(column):
        remedies.append("categorical")
    return " or ".join(remedies) or None


def _lossless_kind(column: Column) -> Kind:
    """Sections 1.1 and 1.10 are the same number, so they stay text."""
    kind = convert.written_kind(column)
    if kind == "number" and convert.as_kind(column, kind).n_unique() < column.cells.n_unique():
        return "text"
    return kind


def _category_warnings(column: Column, distinct: pl.Series) -> list[Notice]:
    if column.origin.syntax != "json" and numbers.may_be_numbers(column.cells):
        return [convert.notice(column, "holds numbers as or among text, and is measured as categories")]
    if len(distinct) <= MANY_TEXTS and len({text.strip().lower() for text in distinct.to_list()}) == len(distinct):
        return []
    distinct = distinct.str.strip_chars().replace(BOOLEAN_SPELLINGS).unique()
    spelling = distinct.str.to_lowercase()
    repeated = spelling.filter(spelling.is_duplicated())
    if repeated.is_empty():
        return []
    first, second = distinct.filter(spelling == repeated.min()).sort().head(2)
    return [convert.notice(column, f'has both "{shorten(first)}" and "{shorten(second)}", as two categories')]
