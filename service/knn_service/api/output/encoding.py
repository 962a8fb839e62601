"""Answers as bytes. A large one is encoded and sent in pieces, so that it never holds up the event loop."""

import asyncio
import re
from collections.abc import AsyncIterator, Callable, Sequence
from functools import lru_cache
from typing import Any

import orjson
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from knn_service import work
from knn_service.errors import TooLarge

Headers = Sequence[tuple[bytes, bytes]]

JSON, CSV, PARQUET = b"application/json", b"text/csv", b"application/vnd.apache.parquet"
NPY, NPZ, EVENTS = b"application/x-npy", b"application/x-npz", b"text/event-stream"
SEND_BYTES = 2**20
SLICE_BYTES = 2**17
FIRST_SLICE = 128  # rows
OBJECT_OVERHEAD = 8  # bytes of Python objects for each byte of the JSON that they become
_OPTIONS = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_UTC_Z | orjson.OPT_NAIVE_UTC


class Reply(Response):
    """A response whose headers and body are bytes already."""

    background = None

    def __init__(self, pieces: Sequence[bytes], media: bytes = JSON, status: int = 200, headers: Headers = ()) -> None:
        self.pieces, self.status_code = pieces, status
        self.size = sum(map(len, pieces))
        self.raw_headers = [(b"content-type", media), (b"content-length", b"%d" % self.size), *headers]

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


class EventStream(Response):
    """Server-sent events. Unlike Starlette's stream, it leaves noticing that the caller has gone to the job."""

    background = None

    def __init__(self, events: AsyncIterator[tuple[str, Any]]) -> None:
        self.events, self.status_code = events, 200
        self.raw_headers = [(b"content-type", EVENTS), (b"cache-control", b"no-cache"), (b"x-accel-buffering", b"no")]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
        async for name, value in self.events:
            event = b"event: %b\ndata: %b\n\n" % (name.encode(), encode(value))
            await send({"type": "http.response.body", "body": event, "more_body": True})
        await send({"type": "http.response.body"})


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
    lists: dict[str, list[bytes]] = {}
    size = 0
    # Users' text can make rows far longer than was estimated, so the first slice is short and the rest follow it.
    done, step = 0, max(1, min(FIRST_SLICE, SLICE_BYTES // row_bytes))
    while done < count or not lists:
        work.checkpoint()
        texts = {name: encode(each)[1:-1] for name, each in lists_of(slice(done, min(count, done + step))).items()}
        size += (added := sum(map(len, texts.values())))
        check_size(size, limit)
        work.reserve(added)
        for name, text in texts.items():
            lists.setdefault(name, [b',"%b":[' % name.encode()]).append(b"," + text if done else text)
        done += step
        step = max(1, SLICE_BYTES // max(row_bytes, size // done))
    return [encode(head)[:-1], *(piece for pieces in lists.values() for piece in (*pieces, b"]")), b"}"]


@lru_cache(256)
def preferred(accept: bytes | None, offers: tuple[bytes, ...]) -> bytes:
    """The offer that `Accept` ranks highest. The first is the default, and what a wildcard gets."""
    ranks: dict[bytes, float] = {}
    for choice in (accept or b"").lower().split(b","):
        media, quality = choice.partition(b";")[0].strip(), re.search(rb";\s*q=(\d(?:\.\d*)?)", choice)
        rank = float(quality[1]) if quality else 1.0
        if media in offers and rank:
            ranks[media] = rank
        elif media == b"*/*":
            ranks.setdefault(offers[0], rank * 0.999)
    return max(ranks, key=ranks.__getitem__, default=offers[0])
