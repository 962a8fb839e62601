"""One table in every format that the service reads."""

import io
import json

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import xlsxwriter

from tests.tables.reading import written


def workbook(hidden=(), **sheets):
    """A cell is a value, or a number with its format."""
    stream = io.BytesIO()
    with xlsxwriter.Workbook(stream) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for row, cells in rows.items() if isinstance(rows, dict) else enumerate(rows):
                for column, cell in enumerate(cells):
                    value, shown = cell if isinstance(cell, tuple) else (cell, "General")
                    sheet.write(row, column, value, book.add_format({"num_format": shown}))
            if name in hidden:
                sheet.hide()
            else:
                sheet.activate()
    return stream.getvalue()


def parquet(**columns):
    return written(lambda stream: pq.write_table(pa.table(columns), stream))


def arrow(**columns):
    table = pa.table(columns)
    stream = io.BytesIO()
    with pa.ipc.new_file(stream, table.schema) as writer:
        writer.write_table(table)
    return stream.getvalue()


def upload(name, data, **fields):
    return {"files": {"file": (name, data)}, "data": fields}


def records(columns):
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def sent_as(kind, columns, **fields):
    """The arguments of a request that sends these columns, and these fields."""
    if kind == "json":
        return {"json": {"rows": records(columns), **fields}}
    data = {
        "csv": lambda: pd.DataFrame(columns, dtype=object).to_csv(index=False),
        "xlsx": lambda: workbook(Data=[list(columns), *zip(*columns.values(), strict=True)]),
        "parquet": lambda: parquet(**columns),
        "arrow": lambda: arrow(**columns),
        "jsonl": lambda: "".join(json.dumps(row) + "\n" for row in records(columns)),
    }[kind]()
    spelled = {name: json.dumps(value) if isinstance(value, dict) else value for name, value in fields.items()}
    return upload(f"t.{kind}", data, **spelled)


FORMATS = ["csv", "xlsx", "parquet", "arrow", "jsonl", "json"]
