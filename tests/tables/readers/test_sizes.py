"""Files that contradict themselves, each in one way, are refused before polars sees them."""

import struct

import polars as pl
import pytest
from knn_service.tables.readers.footers import Flat

from tests.tables.reading import features, fit_text, refusal, written


class Long(int):
    """Thrift's 64-bit integer."""


THRIFT_TYPES = {int: 5, Long: 6, bytes: 8, list: 9, dict: 12}
VALUES = struct.pack("<3q", 1, 2, 3)
FRAME = pl.DataFrame({"x": [1, 2, 3], "y": [1, 2, 3]})


def varint(number):
    if number < 128:
        return bytes([number])
    return bytes([number & 127 | 128]) + varint(number >> 7)


def thrift(value):
    if isinstance(value, int):
        return varint((value << 1) ^ (value >> 63))
    if isinstance(value, bytes):
        return varint(len(value)) + value
    if isinstance(value, list):
        return bytes([0xF0 | THRIFT_TYPES[type(value[0])]]) + varint(len(value)) + b"".join(map(thrift, value))
    fields = [bytes([THRIFT_TYPES[type(item)]]) + thrift(number) + thrift(item) for number, item in value.items()]
    return b"".join(fields) + b"\0"


def page(count=3, expanded=24):
    return thrift({1: 0, 2: expanded, 3: len(VALUES), 5: {1: count, 2: 0, 3: 3, 4: 3}}) + VALUES


def dictionary_page(count):
    return thrift({1: 2, 2: len(VALUES), 3: len(VALUES), 7: {1: count, 2: 0}}) + VALUES


def parquet(pages=None, values=3, groups=(3,), rows=None, start=4, cut=0, children=2, last_field=b""):
    """FRAME, with one run of pages for both columns. Field numbers are those of parquet.thrift."""
    pages = pages or page()
    size = Long(len(pages) - cut)
    schema = [{4: b"root", 5: children}, {1: 2, 3: 0, 4: b"x"}, {1: 2, 3: 0, 4: b"y"}]
    chunk = {1: 2, 2: [0], 4: 0, 5: Long(values), 6: size, 7: size, 9: Long(start)}
    columns = [{2: Long(4), 3: chunk | {3: [name]}} for name in (b"x", b"y")]
    row_groups = [{1: columns, 2: size, 3: Long(count)} for count in groups]
    footer = thrift({1: 1, 2: schema, 3: Long(rows or sum(groups)), 4: row_groups})
    footer = footer[:-1] + last_field + b"\0"
    return b"PAR1" + pages + footer + struct.pack("<I", len(footer)) + b"PAR1"


def patched(data, at, code, value):
    changed = bytearray(data)
    struct.pack_into(code, changed, at, value)
    return bytes(changed)


def with_footer_before_the_start(data, size_at):
    """Python counts a negative offset from the end, and so would still find the footer."""
    (size,) = struct.unpack_from("<I", data, size_at)
    return patched(data, size_at, "<I", size + len(data))


def deeply_nested():
    nested = pl.Series("v", [1, 2, 3])
    for _ in range(70):
        nested = nested.to_frame().to_struct("v")
    return FRAME.with_columns(nested)


def with_list_past_the_end():
    """Bytes in a list are skipped unread, so only their count says how long that takes."""
    return parquet(last_field=b"\x09" + thrift(99) + b"\xf3" + varint(100_000))


def with_pages_before_the_start():
    return parquet(start=4 - len(parquet(start=-100)))


ARROW_FILE = written(FRAME.write_ipc)
ARROW_STREAM = written(FRAME.write_ipc_stream)


def arrow_footer(data):
    (size,) = struct.unpack("<I", data[-10:-6])
    return Flat(data, len(data) - 10 - size).follow()


def batch_message(stream):
    """The message after the schema's. Each starts with a marker and its length."""
    (schema_size,) = struct.unpack_from("<I", stream, 4)
    return Flat(stream, 8 + schema_size + 8).follow()


def with_block_past_the_end():
    first_block = arrow_footer(ARROW_FILE).child(3).at + 4
    return patched(ARROW_FILE, first_block + 16, "<Q", 2**40)


def with_body_past_the_end():
    return patched(ARROW_STREAM, batch_message(ARROW_STREAM).field(3), "<Q", 2**40)


def with_buffer_past_the_body():
    first_buffer = batch_message(ARROW_STREAM).child(2).child(2).at + 4
    return patched(ARROW_STREAM, first_buffer + 8, "<Q", 2**20)


def with_vector_past_the_end():
    count_at = batch_message(ARROW_STREAM).child(2).child(1).at
    padding = bytes((count_at + 4 - len(ARROW_STREAM)) % 16)  # so that the file ends on a whole item
    return patched(ARROW_STREAM, count_at, "<I", 2**20) + padding


def with_shared_children():
    """Each of 200 fields is the same struct of 200 fields."""
    wide = pl.DataFrame({f"x{place}": [1] for place in range(200)})
    data = written(wide.select(wide.to_struct("v"), pl.all()).write_ipc)
    schema = arrow_footer(data).child(1)
    fields = schema.children(1)
    for place in range(len(fields)):
        entry = schema.child(1).at + 4 + 4 * place
        data = patched(data, entry, "<I", fields[0].at - entry)
    return data


CONTRADICTIONS = {
    "wrong first bytes.parquet": lambda: b"PAR2" + parquet()[4:],
    "wrong last bytes.parquet": lambda: parquet()[:-4] + b"PAR2",
    "footer longer than the file.parquet": lambda: with_footer_before_the_start(parquet(), -8),
    "list longer than the file.parquet": with_list_past_the_end,
    "more rows than its groups.parquet": lambda: parquet(rows=2**40),
    "negative row count.parquet": lambda: parquet(groups=(3, -1)),
    "more children than elements.parquet": lambda: parquet(children=2**30),
    "deep nesting.parquet": lambda: written(deeply_nested().write_parquet),
    "pages outside the file.parquet": with_pages_before_the_start,
    "page of negative size.parquet": lambda: parquet(page(expanded=-24)),
    "dictionary with more entries than bits.parquet": lambda: parquet(dictionary_page(2**30) + page()),
    "page past its column.parquet": lambda: parquet(cut=1),
    "more values than its column declares.parquet": lambda: parquet(page(count=1000)),
    "fewer values than rows.parquet": lambda: parquet(groups=(2**40,)),
    "wrong last bytes.arrow": lambda: ARROW_FILE[:-1] + b"2",
    "footer longer than the file.arrow": lambda: with_footer_before_the_start(ARROW_FILE, -10),
    "block longer than the file.arrow": with_block_past_the_end,
    "more fields than the file could hold.arrow": with_shared_children,
    "deep nesting.arrow": lambda: written(deeply_nested().write_ipc),
    "deep nesting.arrows": lambda: written(deeply_nested().write_ipc_stream),
    "body longer than the file.arrows": with_body_past_the_end,
    "buffer longer than its body.arrows": with_buffer_past_the_body,
    "vector longer than the file.arrows": with_vector_past_the_end,
}


@pytest.mark.parametrize(
    ("name", "data"),
    [("t.parquet", parquet()), ("t.arrow", ARROW_FILE), ("t.arrows", ARROW_STREAM)],
    ids=["parquet", "arrow", "arrows"],
)
def test_the_files_are_read_as_long_as_they_do_not_contradict_themselves(name, data):
    assert features(fit_text(data, filename=name)) == {"x": [1, 2, 3]}


@pytest.mark.parametrize("name", CONTRADICTIONS)
def test_a_file_that_contradicts_itself_is_refused_before_it_is_read(name):
    error = refusal(fit_text, CONTRADICTIONS[name](), filename=name)
    assert "damaged" in error.detail
    assert str(error.__cause__) == "the file contradicts itself"
