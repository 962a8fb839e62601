"""A request's bytes, received within the limits of size, memory and time."""

import asyncio
import io
import time
from collections.abc import AsyncGenerator, Callable

from starlette.exceptions import HTTPException
from starlette.types import Message

from knn_service import work
from knn_service.api.context.request import Call
from knn_service.api.input.json_body import SMALL_BYTES
from knn_service.errors import Cancelled, TooLarge, UnsupportedFormat, shorten
from knn_service.tables import gunzip, inflate

STALL_SECONDS = 60
SLOWEST_BYTES_A_SECOND = 10_000
_UNPACKINGS = {"": None, "identity": None, "gzip": gunzip, "x-gzip": gunzip, "deflate": inflate}


async def receive_if_small(call: Call) -> None:
    """Take a small body at once, without the timer and the place in a lane that a large one needs."""
    if not 0 < _declared_size(call) <= min(SMALL_BYTES, call.context.settings.max_body):
        return
    body = b""
    more = True
    while more:
        piece, more = _piece(await call.receive())
        body += piece
    call.body = body


async def read_bytes(call: Call) -> bytes:
    """The whole body, without its content encoding."""
    unpack = _unpacking(call)
    data = call.body
    if data is None:
        buffer = io.BytesIO()
        async for piece in _arriving(call):
            buffer.write(piece)
        data = buffer.getvalue()  # CPython hands over the buffer itself
    if unpack:
        return await call.run(call.context.lanes.for_size(10 * len(data)), unpack, data, call.context.settings.max_body)
    return data


async def read_pieces(call: Call) -> AsyncGenerator[bytes, None]:
    """`read_bytes` in pieces, for a parser that runs on the event loop and keeps its own copy."""
    if call.body is None and not _unpacking(call):
        async for piece in _arriving(call):
            yield piece
        return
    data = await read_bytes(call)
    call.job.claim(len(data))
    for part in work.slices(len(data), SMALL_BYTES):
        yield data[part]
        await asyncio.sleep(0)


async def _arriving(call: Call) -> AsyncGenerator[bytes, None]:
    """Memory is claimed for the bytes that have come, and not for those that a caller says will."""
    declared = _declared_size(call)
    _check_size(call, declared)
    call.context.registry.check_possible(declared)
    call.context.lanes.for_size(declared).admit(call.model_id)
    started = time.monotonic()
    size = 0
    claimed = SMALL_BYTES
    more = True
    while more:
        seconds_earned = size / SLOWEST_BYTES_A_SECOND - (time.monotonic() - started)
        try:
            async with asyncio.timeout(STALL_SECONDS + min(0, seconds_earned)):
                piece, more = _piece(await call.receive())
        except TimeoutError:
            raise HTTPException(408, "The body stalled, or came at under 10 KB a second; send it again.") from None
        size += len(piece)
        _check_size(call, size)
        if size > claimed:
            call.job.claim(size - claimed)
            claimed = size
        yield piece


def _declared_size(call: Call) -> int:
    return int(call.headers.get(b"content-length", 0))


def _piece(message: Message) -> tuple[bytes, bool]:
    if message["type"] == "http.disconnect":
        raise Cancelled("The caller went away before the body had arrived.")
    return message.get("body", b""), message.get("more_body", False)


def _check_size(call: Call, size: int) -> None:
    limit = call.context.settings.max_body
    if size > limit:
        raise TooLarge(f"The body is over the limit of {limit:,} bytes; send fewer rows at once, or raise --max-body.")


def _unpacking(call: Call) -> Callable[[bytes, int], bytes] | None:
    if b"content-encoding" not in call.headers:
        return None
    encoding = call.headers[b"content-encoding"].decode("latin-1").lower()
    if encoding not in _UNPACKINGS:
        raise UnsupportedFormat(f"The content encoding '{shorten(encoding)}' is not read; use gzip, deflate or none.")
    return _UNPACKINGS[encoding]
