"""Answers as bytes. A large one is encoded and sent in pieces, so that it never holds up the event loop."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from functools import lru_cache
from typing import Any

import orjson
from fastapi.sse import EventSourceResponse, format_sse_event
from mimeparse import MimeTypeParseException, best_match
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from knn_service import work
from knn_service.errors import TooLarge
from knn_service.media_types import EVENTS, JSON

Headers = Sequence[tuple[bytes, bytes]]

MAX_ACCEPT_BYTES = 1024
SEND_BYTES = 2**20
SLICE_BYTES = 2**17
FIRST_SLICE = 128  # rows
OBJECT_OVERHEAD = 8  # bytes of Python objects for each byte of the JSON that they become
_OPTIONS = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_UTC_Z | orjson.OPT_NAIVE_UTC


class Reply(Response):
    """A response whose headers and body are bytes already."""

    background = None

    def __init__(
        self, pieces: Sequence[bytes], media_type: str = JSON, status: int = 200, headers: Headers = ()
    ) -> None:
        self.pieces = pieces
        self.status_code = status
        self.size = sum(map(len, pieces))
        self.raw_headers = [(b"content-type", media_type.encode()), (b"content-length", b"%d" % self.size), *headers]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
        if self.size <= SEND_BYTES:
            await send({"type": "http.response.body", "body": b"".join(self.pieces)})
            return
        for piece in self.pieces:
            for part in work.slices(len(piece), SEND_BYTES):
                await send({"type": "http.response.body", "body": piece[part], "more_body": True})
                await asyncio.sleep(0)  # `send` lets other requests run only when this caller falls behind
        await send({"type": "http.response.body"})


def event_stream(events: AsyncIterator[tuple[str, Any]]) -> Response:
    """Server-sent events, each with a name and a value in JSON."""
    encoded = (format_sse_event(event=name, data_str=encode(value).decode()) async for name, value in events)
    headers = {"content-type": EVENTS, "cache-control": "no-cache", "x-accel-buffering": "no"}
    return EventSourceResponse(encoded, headers=headers)


def encode(value: Any) -> bytes:
    return orjson.dumps(value, option=_OPTIONS)


def json_reply(value: Any, status: int = 200, headers: Headers = ()) -> Reply:
    return Reply([encode(value)], JSON, status, headers)


def etag(version: int) -> tuple[bytes, bytes]:
    return b"etag", b'"%d"' % version


def check_size(size: float, limit: int) -> None:
    if size > limit:
        advice = "ask about fewer rows or neighbors at a time, or raise --max-response"
        raise TooLarge(f"The answer would pass the limit of {limit:,} bytes; {advice}.")


def admit(size: float, limit: int) -> None:
    """Refuse an answer of about this many bytes, or claim the memory for it."""
    check_size(size, limit)
    work.reserve(int(size))


def encode_in_slices(
    head: dict[str, Any], lists_of: Callable[[slice], dict[str, Any]], count: int, row_bytes: int, limit: int
) -> list[bytes]:
    """One JSON object: `head`, and lists with an entry for each of `count` rows of about `row_bytes` in all."""
    work.reserve(OBJECT_OVERHEAD * min(count * row_bytes, max(row_bytes, SLICE_BYTES)))
    # Users' text can make rows far longer than was estimated, so the first slice is short and the rest follow it.
    step = min(FIRST_SLICE, SLICE_BYTES // row_bytes) or 1
    if count <= step:
        whole = encode(head | lists_of(slice(0, count)))
        admit(len(whole), limit)
        return [whole]
    lists: dict[str, list[bytes]] = {}
    size = done = 0
    while done < count:
        work.checkpoint()
        with work.temporarily():
            texts = _inner_texts(lists_of(slice(done, min(count, done + step))))
        for name, text in texts.items():
            size += len(text)
            check_size(size, limit)
            work.reserve(len(text))
            lists.setdefault(name, []).extend((b"," if done else b',"%b":[' % name.encode(), text))
        done += step
        step = max(1, SLICE_BYTES // max(row_bytes, size // done))
    return [encode(head)[:-1], *(piece for pieces in lists.values() for piece in (*pieces, b"]")), b"}"]


def _inner_texts(lists: dict[str, Any]) -> dict[str, bytes]:
    return {name: encode(entries)[1:-1] for name, entries in lists.items()}


@lru_cache(256)
def preferred(accept: bytes | None, others: tuple[str, ...]) -> str:
    """JSON, unless `Accept` ranks one of the others higher. Of two that it ranks equally, the first that it names."""
    header = (accept or b"")[:MAX_ACCEPT_BYTES].decode("latin-1").lower()
    named = [offer for offer in others if offer in header]  # a wildcard, as a browser sends, asks for no file
    offers = sorted((JSON, *named), key=lambda offer: len(header.partition(offer)[0]))
    try:
        return best_match(offers[::-1], header) or JSON
    except MimeTypeParseException:
        return JSON
