"""How much room a workbook's sheets take, learned from their XML before anything is allocated.

fastexcel allocates the whole rectangle around a sheet's values, so one far cell could take all memory.
"""

import io
import re
import zipfile
from collections.abc import Iterator
from functools import partial

from knn_service import work

_COLUMN = re.compile(rb"""\sr\s*=\s*["']([A-Za-z]+)""")
_ROW = re.compile(rb"""\sr\s*=\s*["'][A-Za-z]*(\d+)""")
_CELL_WITHOUT_ADDRESS = re.compile(rb'[<:]c(?! r=")[\s>/]')
_WITHOUT_VALUE = re.compile(rb'<(?:\w+:)?(?:c r="[A-Z]+\d+"(?: [st]="\w+")* ?(?:/>|></(?:\w+:)?c>)|row r="\d+")')
_LONGEST_TAG = 256


def look_ahead(data: bytes) -> tuple[int, bool]:
    """The cells in the largest sheet's rectangle, and whether any cell holds an error, which fastexcel leaves blank."""
    largest = 0
    has_errors = False
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        for member in archive.infolist():
            pieces = partial(_pieces, archive, member)
            count, found_errors = _measured(pieces())
            if count > member.file_size and not any(map(_CELL_WITHOUT_ADDRESS.search, pieces())):
                count, _ = _measured(_WITHOUT_VALUE.sub(b"", piece) for piece in pieces())  # formats take no room
            largest = max(largest, count)
            has_errors |= found_errors
    return largest, has_errors


def _measured(pieces: Iterator[bytes]) -> tuple[int, bool]:
    rows = columns = 0
    has_errors = False
    for text in pieces:
        has_errors |= b' t="e"' in text
        rows = max([rows, *map(int, set(_ROW.findall(text)))])
        columns = max([columns, *map(_column_number, set(_COLUMN.findall(text)))])
    return rows * columns, has_errors


def _pieces(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Iterator[bytes]:
    """Cut before a tag that opens or, failing that, with an overlap, so that no cell's address is cut in two."""
    rest = b""
    with archive.open(member) as stream:
        for piece in iter(partial(stream.read, 2**17), b""):
            work.checkpoint()
            text = rest + piece
            openings = list(re.finditer(rb"<\w", text[-_LONGEST_TAG:]))
            rest = text[-_LONGEST_TAG:][openings[-1].start() if openings else 0 :]
            yield text[: -len(rest)] if openings else text
    yield rest


def _column_number(letters: bytes) -> int:
    return sum((letter & 31) * 26**place for place, letter in enumerate(letters[:8][::-1]))
