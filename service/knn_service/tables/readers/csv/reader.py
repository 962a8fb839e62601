"""The reader of CSV and its relatives.

The columns that a sample shows to be plain numbers are parsed straight into one matrix, and the others are kept as
text. If later rows prove the sample wrong, the file is read again.
"""

from bisect import bisect_right
from functools import partial

import polars as pl

from knn_service.tables.readers.csv.cells import CellParser, Cells
from knn_service.tables.readers.csv.chunks import QUOTED, Chunk, checked_chunks, cut, first_rows
from knn_service.tables.readers.csv.layout import Layout, find_layout
from knn_service.tables.readers.csv.plan import DecimalMarks, Plan
from knn_service.tables.readers.encoding import utf8_text
from knn_service.tables.readers.other_formats import refuse_other_formats
from knn_service.tables.source import File
from knn_service.tables.table import Notice
from knn_service.tables.untyped import Column, Origin, UntypedTable, Wanted, no_rows

SAMPLE_BYTES = 2**16


def read_delimited(file: File, wanted: Wanted) -> UntypedTable:
    data, encoding_warnings = utf8_text(file)
    refuse_other_formats(data)
    layout = find_layout(data, file, wanted)
    marks = DecimalMarks.before_reading(file.decimal, layout, wanted)
    chunks = checked_chunks(data, layout)
    sample = next(cut(data, layout, SAMPLE_BYTES)).text_frame()
    plan = Plan.from_sample(sample, layout.names, wanted, marks)
    parser = CellParser()
    plan = plan.with_text_at(parser.parse_numbers(sample, plan).not_numbers)
    cells, plan = _parse_until_settled(parser, chunks, plan, len(data))
    warnings = encoding_warnings + layout.warnings + _reading_warnings(chunks, layout, plan.marks)
    if wanted.skipped is not None:
        for chunk, first in zip(chunks, first_rows(chunks), strict=True):
            wanted.skipped.update({first + row: reason for row, reason in chunk.skipped.items()})
    return _table(cells, plan, layout, wanted.applied_to(_origin(chunks, plan.marks)), warnings)


def _parse_until_settled(parser: CellParser, chunks: list[Chunk], plan: Plan, file_size: int) -> tuple[Cells, Plan]:
    """Each further pass has fewer number columns or a newly proven decimal mark, so there are few."""
    while True:
        cells = parser.parse(chunks, plan, file_size)
        revised = plan.with_text_at(cells.not_numbers) if cells.not_numbers else plan.with_codes_of(cells.matrix)
        revised = revised.with_marks_of(cells.texts)
        if revised.gives_same_numbers(plan):
            return cells, revised
        plan = revised
        del cells  # or two matrices would be held at once


def _table(cells: Cells, plan: Plan, layout: Layout, origin: Origin, warnings: list[Notice]) -> UntypedTable:
    names = layout.names
    if not len(cells.matrix):
        raise no_rows()
    in_matrix = [names[place] for place in plan.number_columns]
    text_names = [names[place] for place in plan.text_columns]
    columns = {name: _column(name, text, origin, layout) for name, text in zip(text_names, cells.texts, strict=True)}
    return UntypedTable(names, origin, cells.matrix, in_matrix, columns, warnings=warnings)


def _column(name: str, text: pl.Series, origin: Origin, layout: Layout) -> Column:
    if not layout.quotes_text:
        return Column(name, text, origin)
    return Column(name, text.str.replace_all(QUOTED, "", literal=True), origin, quoted=text.str.starts_with(QUOTED))


def _origin(chunks: list[Chunk], marks: DecimalMarks) -> Origin:
    return Origin(
        "text",
        partial(_line_of, chunks, first_rows(chunks)),
        decimal=marks.mark,
        decimal_is_given=bool(marks.given),
        dots_may_group=marks.dots_may_group,
        has_both_marks=marks.has_both,
    )


def _line_of(chunks: list[Chunk], starts: list[int], row: int) -> int:
    number = bisect_right(starts, row) - 1
    return chunks[number].line_of(row - starts[number])


def _reading_warnings(chunks: list[Chunk], layout: Layout, marks: DecimalMarks) -> list[Notice]:
    warnings: list[Notice] = []
    blank_rows = layout.trailing_blank_rows + sum(chunk.blank_rows for chunk in chunks)
    if blank_rows:
        warnings.append({"msg": f"Rows with nothing in them were passed over ({blank_rows:,})."})
    if marks.is_comma and layout.separator == "," and not marks.given:
        warnings.append({"msg": "Commas inside numbers were read as decimal marks; if they are not, set decimal."})
    return warnings
