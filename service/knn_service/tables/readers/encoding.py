"""A text file's bytes as UTF-8."""

import codecs
import re

import chardetng_py
import webencodings

from knn_service import work
from knn_service.errors import Fault, Invalid, shorten
from knn_service.tables.source import File
from knn_service.tables.table import Notice

PIECE_BYTES = 2**20
_LONE_RETURN = re.compile(rb"\r[^\n]")
_WEB_NAMES = {
    "cp949": "euc-kr",
    "cp932": "shift_jis",
    "utf-8-sig": "utf-8",
    "mac-roman": "macintosh",
    "euc_kr": "euc-kr",
}


def utf8_text(file: File) -> tuple[bytes, list[Notice]]:
    """The text without a byte-order mark, and with a line feed at every line's end."""
    data, warnings = _as_utf8(file)
    if data.count(b"\0", 0, 256) > 2:
        raise Invalid("The file is not text; send its Content-Type, or set encoding if it is UTF-16 without a mark.")
    return _with_line_feeds(data.removeprefix(codecs.BOM_UTF8)), warnings


def _as_utf8(file: File) -> tuple[bytes, list[Notice]]:
    if file.encoding:
        declared = _named(file.encoding)
        if declared.name == "utf-8" and _first_not_utf8(file.data) is None:
            return file.data, []
        return _recoded_with_warning(file.data, declared, advice="")
    wrong = _first_not_utf8(file.data)
    if wrong is None:
        return file.data, []
    start = max(0, wrong - 1024)
    guessed = _named(chardetng_py.detect(file.data[start : start + PIECE_BYTES // 4]))
    return _recoded_with_warning(file.data, guessed, advice="; if its text looks wrong, set encoding")


def _recoded_with_warning(data: bytes, encoding: webencodings.Encoding, advice: str) -> tuple[bytes, list[Notice]]:
    recoded, name = _recoded(data, encoding)
    if name == "utf-8":
        return recoded, []
    return recoded, [{"msg": f"The file was read as {name}{advice}."}]


def _named(label: str) -> webencodings.Encoding:
    try:
        python_name = "" if webencodings.lookup(label) else codecs.lookup(label).name
    except (LookupError, ValueError):
        python_name = "unknown"
    encoding = webencodings.lookup(_WEB_NAMES.get(python_name, python_name) or label)
    if encoding is None:
        detail = f"The encoding '{shorten(label)}' is unknown; use a name such as utf-8, windows-1252 or euc-kr."
        raise Invalid(detail, [Fault("encoding", "unknown encoding")])
    return encoding


def _first_not_utf8(data: bytes) -> int | None:
    decoder = codecs.getincrementaldecoder("utf-8")()
    for piece in work.slices(len(data), PIECE_BYTES):
        try:
            decoder.decode(memoryview(data)[piece], final=piece.stop == len(data))
        except UnicodeDecodeError as error:
            return piece.start + error.start
    return None


def _recoded(data: bytes, encoding: webencodings.Encoding) -> tuple[bytes, str]:
    """A byte-order mark overrules `encoding`."""
    work.reserve(3 * len(data))
    decoder = webencodings.IncrementalDecoder(encoding, errors="strict")
    parts: list[bytes] = []
    for piece in work.slices(len(data), PIECE_BYTES):
        work.checkpoint()
        try:
            parts.append(decoder.decode(data[piece], final=piece.stop == len(data)).encode())
        except UnicodeError as error:
            line = data.count(b"\n", 0, piece.start + getattr(error, "start", 0)) + 1
            name = (decoder.encoding or encoding).name
            detail = f"Line {line} of the file is not valid {name}; set encoding, or save the file as UTF-8."
            raise Invalid(detail, [Fault("encoding", "does not fit the file")]) from None
    return b"".join(parts), (decoder.encoding or encoding).name


def _with_line_feeds(data: bytes) -> bytes:
    for piece in work.slices(len(data), PIECE_BYTES):
        if data.find(b"\r", piece.start, piece.stop) >= 0 and _LONE_RETURN.search(data, piece.start, piece.stop + 1):
            work.reserve(2 * len(data))
            return data.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return data
