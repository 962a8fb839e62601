"""A text file's bytes as UTF-8."""

import codecs
import io
import re

import chardet
import webencodings

from knn_service import work
from knn_service.errors import Fault, Invalid, shorten
from knn_service.tables.source import File
from knn_service.tables.table import Notice

PIECE_BYTES = 2**20
RECODED_BYTES = 2**16
_LONE_RETURN = re.compile(rb"\r[^\n]")
_CELL_END = re.compile(rb"[,;\t\r\n]")
JUDGED_BYTES = 1 << 20
AS_LIKELY = 0.7  # of the best guess's confidence
AS_LIKELY_AS_WESTERN = 0.9  # if that is windows-1252, which far more files are in
# What Windows saves text as, by its language, and the few others that are in wide use.
GUESSED = ["utf-8", "utf-16", "cp1252", "cp1250", "cp1251", "cp1253", "cp1254", "cp1255", "cp1256", "cp874"]
GUESSED += ["cp932", "gb18030", "cp949", "big5hkscs", "euc_jis_2004", "koi8-r"]
_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


def utf8_text(file: File) -> tuple[bytes, list[Notice]]:
    """The text without a byte-order mark, and with a line feed at every line's end."""
    data, warnings = _as_utf8(file)
    if data.count(b"\0", 0, 256) > 2:
        raise Invalid("The file is not text; send its Content-Type, or set encoding if it is UTF-16 without a mark.")
    return _with_line_feeds(data.removeprefix(codecs.BOM_UTF8)), warnings


def _as_utf8(file: File) -> tuple[bytes, list[Notice]]:
    """A byte-order mark overrules the declared encoding."""
    data = file.data
    declared = _named(file.encoding) if file.encoding else None
    if declared and declared != "utf-8" and not data.startswith(_MARKS):
        return _recoded(data, declared), [{"msg": f"The file was read as {shorten(file.encoding).lower()}."}]
    wrong = _first_not_utf8(data)
    if wrong is None:
        return data, []
    if (declared and not data.startswith(_MARKS)) or data.startswith(codecs.BOM_UTF8):
        raise _misfit(data.count(b"\n", 0, wrong) + 1, "utf-8")
    guess = _guessed(data, max(0, wrong - 1024))
    return _recoded(data, guess), [{"msg": f"The file was read as {guess}; if its text looks wrong, set encoding."}]


def _guessed(data: bytes, start: int) -> str:
    """A guess counts only if no other that is about as likely reads the file differently."""
    last_end = _CELL_END.search(data, start + JUDGED_BYTES)  # so that no character is cut in two
    cells = dict.fromkeys(_CELL_END.split(data[start : last_end.start() if last_end else None]))
    judged = b" ".join(cell for cell in cells if not cell.isascii())  # since the rest would drown them
    best, *others = chardet.detect_all(
        judged + b" ", ignore_threshold=True, include_encodings=GUESSED, prefer_superset=True
    )
    guess = (best["encoding"] or "utf-8").lower()
    share = AS_LIKELY_AS_WESTERN if guess == "windows-1252" else AS_LIKELY
    for other in others:
        if other["encoding"] and other["confidence"] >= share * best["confidence"]:
            _check_alike(data, guess, other["encoding"].lower())
    return guess


def _check_alike(data: bytes, guess: str, rival: str) -> None:
    for piece in work.slices(len(data), RECODED_BYTES):
        work.checkpoint()
        one, other = (data[piece].decode(encoding, "replace") for encoding in (guess, rival))
        if one != other:
            place = next((at for at, pair in enumerate(zip(one, other, strict=False)) if pair[0] != pair[1]), 0)
            line = data.count(b"\n", 0, piece.start) + one.count("\n", 0, place) + 1
            shown = slice(max(one.rfind("\n", 0, place) + 1, place - 12), place + 12)
            one, other = (text[shown].partition("\n")[0].rstrip() for text in (one, other))
            raise Invalid(
                f"Line {line} of the file has '{one}' in {guess}, but '{other}' in {rival}; "
                "set encoding, or save the file as UTF-8.",
                [Fault("encoding", "cannot be told from the file")],
            )


def _named(label: str) -> str:
    """A name that browsers know means what it does to them, so iso-8859-1 has the € of windows-1252."""
    on_the_web = webencodings.lookup(label)
    try:
        return codecs.lookup(
            io.TextIOWrapper(io.BytesIO(), on_the_web.codec_info.name if on_the_web else label).encoding
        ).name
    except (LookupError, ValueError):
        detail = f"The encoding '{shorten(label)}' is unknown; use a name such as utf-8, windows-1252 or euc-kr."
        raise Invalid(detail, [Fault("encoding", "unknown encoding")]) from None


def _first_not_utf8(data: bytes) -> int | None:
    decoder = codecs.getincrementaldecoder("utf-8")()
    for piece in work.slices(len(data), PIECE_BYTES):
        try:
            decoder.decode(memoryview(data)[piece], final=piece.stop == len(data))
        except UnicodeDecodeError as error:
            return piece.start + error.start
    return None


def _recoded(data: bytes, encoding: str) -> bytes:
    work.reserve(3 * len(data))
    decoder = codecs.getincrementaldecoder(encoding)()
    parts: list[bytes] = []
    for piece in work.slices(len(data), RECODED_BYTES):
        work.checkpoint()
        try:
            parts.append(decoder.decode(data[piece], final=piece.stop == len(data)).encode())
        except UnicodeError as error:
            raise _misfit(data.count(b"\n", 0, piece.start + getattr(error, "start", 0)) + 1, encoding) from None
    return b"".join(parts)


def _misfit(line: int, encoding: str) -> Invalid:
    detail = f"Line {line} of the file is not valid {encoding}; set encoding, or save the file as UTF-8."
    return Invalid(detail, [Fault("encoding", "does not fit the file")])


def _with_line_feeds(data: bytes) -> bytes:
    for piece in work.slices(len(data), PIECE_BYTES):
        if data.find(b"\r", piece.start, piece.stop) >= 0 and _LONE_RETURN.search(data, piece.start, piece.stop + 1):
            work.reserve(2 * len(data))
            return data.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return data
