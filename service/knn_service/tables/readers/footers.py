"""Just enough of the two encodings in which Parquet and Arrow files describe themselves, for `sizes` to check them.

This is written by hand because pyarrow takes a footer on trust: it believed a file that claimed 100 bytes and held
20 MB.
"""

import struct
from typing import Any

# Thrift's codes for the types of values
_BOOLEANS = (1, 2)
_SHORT = 4
_INTEGERS = (_SHORT, 5, 6)
_BINARY = 8
_LISTS = (9, 10)
_STRUCT = 12
_FIXED_BYTES = {1: 1, 2: 1, 3: 1, 7: 8}  # booleans in a list, a byte, a double


def require(condition: bool) -> None:
    if not condition:
        raise ValueError("the file contradicts itself")


class Thrift:
    """A place in Thrift's compact protocol, from which `sizes` reads Parquet's footer and page headers.

    It gives integers, lists, and structs by field number. Everything else is skipped.
    """

    def __init__(self, data: bytes, at: int) -> None:
        self.data = data
        self.at = at

    def struct(self) -> dict[int, Any]:
        fields: dict[int, Any] = {}
        number = 0
        while True:
            head = self._byte()
            if not head:
                return fields
            step = head >> 4
            kind = head & 15
            if step:
                number += step
            else:
                number = self._value(_SHORT)
            if kind in _BOOLEANS:  # the head is all there is of it
                fields[number] = None
            else:
                fields[number] = self._value(kind)

    def _value(self, kind: int) -> Any:
        if kind in _INTEGERS:
            zigzag = self._unsigned()
            return (zigzag >> 1) ^ -(zigzag & 1)
        if kind in _LISTS:
            return self._list()
        if kind == _STRUCT:
            return self.struct()
        skipped = self._unsigned() if kind == _BINARY else _FIXED_BYTES[kind]
        self.at += skipped
        return None

    def _list(self) -> list[Any]:
        head = self._byte()
        count = head >> 4
        if count == 15:  # a longer count follows
            count = self._unsigned()
        require(count <= len(self.data) - self.at)
        return [self._value(head & 15) for _ in range(count)]

    def _unsigned(self) -> int:
        value = 0
        for shift in range(0, 70, 7):
            byte = self._byte()
            value |= (byte & 127) << shift
            if byte < 128:
                break
        return value

    def _byte(self) -> int:
        self.at += 1
        return self.data[self.at - 1]


class Flat:
    """A place in a FlatBuffer, from which `sizes` reads Arrow's footer and messages."""

    def __init__(self, data: bytes, at: int) -> None:
        self.data = data
        self.at = at

    def follow(self) -> "Flat":
        return Flat(self.data, self.at + self._read("<I", self.at))

    def field(self, number: int) -> int:
        """Where a table's field is, or 0 if it is absent."""
        vtable = self.at - self._read("<i", self.at)
        entry = 4 + 2 * number
        if entry >= self._read("<H", vtable):
            return 0
        offset = self._read("<H", vtable + entry)
        return offset and self.at + offset

    def number(self, field: int, code: str) -> int:
        at = self.field(field)
        return at and self._read(code, at)

    def child(self, field: int) -> "Flat":
        return Flat(self.data, self.field(field)).follow()

    def children(self, field: int) -> list["Flat"]:
        offsets = self.structs(field, "<I")
        if not offsets:
            return []
        start = self.child(field).at + 4
        return [Flat(self.data, start + 4 * place + offset) for place, (offset,) in enumerate(offsets)]

    def structs(self, field: int, code: str) -> list[tuple[int, ...]]:
        if not self.field(field):
            return []
        start = self.child(field).at + 4
        end = start + struct.calcsize(code) * self._read("<I", start - 4)
        require(end <= len(self.data))
        return list(struct.iter_unpack(code, self.data[start:end]))

    def _read(self, code: str, at: int) -> int:
        return int(struct.unpack_from(code, self.data, at)[0])
