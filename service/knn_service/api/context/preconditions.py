"""`If-Match` and `If-None-Match`, as the versions of a model that they name."""

import re
from collections.abc import Container

from knn_service.registry import ANY_VERSION, AllBut, IfMatch

# Proxies that compress make a tag weak or, as Apache does, add the coding to it.
_VERSION_TAG = re.compile(rb'\s*(?:W/)?"?(\d{1,18})(?:-[a-z]+)?"?\s*')


class NotModified(Exception):
    """The caller has this version already."""

    def __init__(self, version: int) -> None:
        self.version = version


def versions_in(header: bytes | None) -> Container[int] | None:
    if header is None:
        return None
    if header == b"*":
        return ANY_VERSION
    return {int(tag[1]) for tag in map(_VERSION_TAG.fullmatch, header.split(b",")) if tag}


def versions_to_write_on(headers: dict[bytes, bytes]) -> IfMatch:
    wanted = versions_in(headers.get(b"if-match"))
    unwanted = versions_in(headers.get(b"if-none-match"))
    return wanted if unwanted is None else AllBut(unwanted, wanted)
