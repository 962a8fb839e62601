"""Large JSON without holding the GIL: a scanner finds where to cut, and orjson parses one small piece at a time.

It is written by hand because orjson holds the GIL for 672 ms on 31 MB, and polars reads `true` among numbers as 1.
"""

import json
import time
from abc import abstractmethod
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import orjson
from numba import int64, uint8

from knn_service import work
from knn_service.errors import Fault, Invalid, shorten
from knn_service.jit import given, inlined, kernel

MAX_DEPTH = 32
PIECE_BYTES = 2**17
PIECE_ITEMS = 1024
MAX_ITEM_BYTES = 2**23
LONG_DIGITS = 19  # an integer of so many may be past 64 bits

_UNCLOSED = -1
_TOO_DEEP = -2
_TOO_LONG = -3
_COLON, _POINT, _ZERO, _NINE = b":.09"
_QUOTE, _BACKSLASH, _COMMA, _OPEN_ARRAY, _CLOSE_ARRAY, _OPEN_OBJECT, _CLOSE_OBJECT = b'"\\,[]{}'
_NUMBER_BYTES = b"0123456789.+-eEnul \t\r\n"
_WITHOUT_BRACKETS = bytes.maketrans(b"[]", b"  ")
_SHAPES = dict.fromkeys(b"0123456789", _ZERO) | {_POINT: _POINT}
_DIGIT_SHAPES = bytes(_SHAPES.get(byte, ord(" ")) for byte in range(256))


@inlined
def _closing_quote(text: Any, at: int) -> int:
    at += 1
    while at < len(text) and text[at] != _QUOTE:
        at += 2 if text[at] == _BACKSLASH else 1
    return at


@kernel(given(uint8), int64, int64)
def _next_array(text: Any, at: int, depth: int) -> tuple[int, int, int]:
    """The next `[` directly inside the outermost object, and the span of the last string before it."""
    key_start = key_end = 0
    while at < len(text):
        byte = text[at]
        if byte == _QUOTE:
            key_start = at
            at = _closing_quote(text, at)
            key_end = at + 1
        elif byte == _OPEN_ARRAY and depth == 1:
            return at, key_start, key_end
        elif byte in (_OPEN_ARRAY, _OPEN_OBJECT):
            depth += 1
            if depth > MAX_DEPTH:
                return _TOO_DEEP, 0, 0
        elif byte in (_CLOSE_ARRAY, _CLOSE_OBJECT):
            depth -= 1
        at += 1
    return _UNCLOSED, 0, 0


@kernel(given(uint8), int64)
def _next_cut(text: Any, start: int) -> tuple[int, int]:
    """From an item's start: the array's end, or the first comma between items a piece further on; and the count."""
    at = start
    depth = 0
    items = 1
    while at < len(text):
        byte = text[at]
        if byte == _COMMA:
            if depth == 0:
                if at - start >= PIECE_BYTES:
                    return at, items
                items += 1
        elif byte == _QUOTE:
            at = _closing_quote(text, at)
        elif byte | 32 == _OPEN_OBJECT:  # brackets and braces differ in that one bit
            depth += 1
            if depth > MAX_DEPTH:
                return _TOO_DEEP, 0
        elif byte | 32 == _CLOSE_OBJECT:
            if depth == 0:
                return at, items
            depth -= 1
        at += 1
    return _UNCLOSED, 0


@kernel(given(uint8))
def _count_keys(text: Any) -> int:
    """The keys of the outermost object, or a number below 0 for deep nesting or a long integer."""
    at = depth = keys = digits = 0
    while at < len(text):
        byte = text[at]
        if _ZERO <= byte <= _NINE:
            digits += 1
            if digits == LONG_DIGITS:
                return _TOO_LONG
        else:
            digits = LONG_DIGITS if byte == _POINT else 0  # so that a fraction's digits never count
            if byte == _QUOTE:
                at = _closing_quote(text, at)
            elif byte == _COLON and depth == 1:
                keys += 1
            elif byte | 32 == _CLOSE_OBJECT:
                depth -= 1
            elif byte | 32 == _OPEN_OBJECT:
                depth += 1
                if depth > MAX_DEPTH:
                    return _TOO_DEEP
        at += 1
    return keys


class Unparsed(Sequence[Any]):
    """Items that are parsed as they are read, a piece at a time. None of them is kept."""

    firsts: list[int]  # each piece's first item, and then the count

    @abstractmethod
    def piece(self, number: int, long_integers: bool = True) -> list[Any]: ...

    def __len__(self) -> int:
        return self.firsts[-1]

    def __iter__(self) -> Iterator[Any]:
        for piece in pieces(self):
            yield from piece

    def __getitem__(self, index: Any) -> Any:
        chosen = range(len(self))[index]
        if isinstance(chosen, range):
            return list(self)[index]
        number = bisect_right(self.firsts, chosen) - 1
        return self.piece(number)[chosen - self.firsts[number]]


class JsonArray(Unparsed):
    """The array that opens at `data[start]`."""

    def __init__(self, data: bytes, start: int, name: str) -> None:
        self.data = data
        self.name = name
        self.cuts = [start]
        self.firsts = [0]
        text = np.frombuffer(data, np.uint8)
        while len(self.cuts) == 1 or data[self.cuts[-1]] == _COMMA:
            self._add_piece(*_next_cut(text, self.cuts[-1] + 1))
        if data[self.cuts[-1]] != _CLOSE_ARRAY:
            raise self._unclosed()
        if self.firsts == [0, 1] and not data[start + 1 : self.cuts[-1]].strip():
            self.firsts = [0]

    @property
    def start(self) -> int:
        return self.cuts[0]

    @property
    def end(self) -> int:
        return self.cuts[-1] + 1

    def piece(self, number: int, long_integers: bool = True) -> list[Any]:
        text = b"[%b]" % self.data[self.cuts[number] + 1 : self.cuts[number + 1]]
        try:
            # An empty piece is what follows a trailing comma.
            items = orjson.loads(text) or orjson.loads(b"[,]")
            return with_long_integers(items, text) if long_integers else items
        except orjson.JSONDecodeError as error:
            item = self.firsts[number] + _items_in(error.doc[1 : error.pos].encode(errors="replace"))
            detail = f"Item {item} of {self.name} is not valid JSON{syntax_problem(error)}"
            raise Invalid(detail, [Fault(self.name, error.msg, row=item)]) from None

    def matrix(self, width: int) -> np.ndarray | None:
        """The items, if each is an array of `width` numbers or nulls. Parsed as one flat list, they cost a third."""
        matrix = np.empty((len(self), width))
        skeleton = b"[%b]," % (b"," * (width - 1))
        for (start, stop), (first, last) in taking_turns(zip(pairwise(self.cuts), pairwise(self.firsts), strict=True)):
            text = self.data[start + 1 : stop]
            if text.translate(None, _NUMBER_BYTES) + b"," != skeleton * (last - first):
                return None
            try:
                numbers = orjson.loads(b"[%b]" % text.translate(_WITHOUT_BRACKETS))
                matrix[first:last] = np.fromiter(numbers, np.float64, len(numbers)).reshape(last - first, width)
            except ValueError:
                return None
        return matrix

    def _add_piece(self, cut: int, items: int) -> None:
        if cut < 0:
            raise _too_deep() if cut == _TOO_DEEP else self._unclosed()
        if cut - self.cuts[-1] > MAX_ITEM_BYTES:
            item = self.firsts[-1] + items - 1
            detail = f"Item {item} of {shorten(self.name)} is over {MAX_ITEM_BYTES >> 20} MB; send one item per row."
            raise Invalid(detail, [Fault(shorten(self.name), "too large", row=item)])
        self.cuts.append(cut)
        self.firsts.append(self.firsts[-1] + items)

    def _unclosed(self) -> Invalid:
        name = shorten(self.name)
        detail = f"The text is not valid JSON: the array '{name}' is never closed; send all of it."
        return Invalid(detail, [Fault(name, "unclosed array")])


def _items_in(text: bytes) -> int:
    """How many whole items a piece that was cut off holds."""
    for ending in (b"", b'"'):
        cut, items = _next_cut(np.frombuffer(text + ending + b"]" * (MAX_DEPTH + 1), np.uint8), 0)
        if cut >= 0:
            return int(items) - 1
    return 0


def _too_deep() -> Invalid:
    return Invalid(f"The JSON is nested more than {MAX_DEPTH} levels deep; send rows as flat arrays or objects.")


def syntax_problem(error: orjson.JSONDecodeError) -> str:
    """The end of a sentence about text that did not parse."""
    near = error.doc[error.pos : error.pos + 20]
    if near.lstrip("-").startswith(("NaN", "Inf", "nan", "inf")) or "infinity" in error.msg:
        return ": NaN and infinite numbers are not allowed; send null for a missing value."
    return f" ({error.msg}); correct it."


def with_long_integers(items: list[Any], text: bytes) -> list[Any]:
    """orjson rounds integers past 64 bits to floats, so the rare text that may hold one is read again exactly."""
    return list(json.loads(text)) if b" " + b"0" * LONG_DIGITS in text.translate(_DIGIT_SHAPES) else items


def pieces(values: Sequence[Any], long_integers: bool = True) -> Iterator[Sequence[Any]]:
    """The values in order, a few at a time."""
    if isinstance(values, Unparsed):
        return (values.piece(number, long_integers) for number in taking_turns(range(len(values.firsts) - 1)))
    return (values[some] for some in taking_turns(work.slices(len(values), PIECE_ITEMS)))


def taking_turns(steps: Iterable[Any]) -> Iterator[Any]:
    """Between steps, other threads get the GIL."""
    for number, step in enumerate(steps):
        if number:
            work.checkpoint()
            time.sleep(0)
        yield step


def arrays_in(data: bytes) -> Iterator[JsonArray]:
    """The arrays that are values of the outermost object, each named by its key."""
    text = np.frombuffer(data, np.uint8)
    start, key_start, key_end = _next_array(text, 0, 0)
    while start >= 0:
        array = JsonArray(data, start, _key(data[key_start : min(key_end, key_start + 200)]))
        yield array
        start, key_start, key_end = _next_array(text, array.end, 1)
    if start == _TOO_DEEP:
        raise _too_deep()


def parse_plain(data: bytes) -> dict[str, Any] | None:
    """A small object in one step. None if it is broken, nests deeply, repeats a key or may hold a long integer."""
    n_keys = _count_keys.unchecked(np.frombuffer(data, np.uint8))
    if n_keys < 0:
        return None
    try:
        value = orjson.loads(data)
    except orjson.JSONDecodeError:
        return None
    return value if type(value) is dict and len(value) == n_keys else None


def _key(quoted: bytes) -> str:
    try:
        return str(orjson.loads(quoted))
    except orjson.JSONDecodeError:
        return ""  # the parser of the text around the arrays says what is wrong
