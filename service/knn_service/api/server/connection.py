"""One caller's connection: uvicorn's, with fewer system calls, and with limits on what never reaches a route."""

import asyncio
import heapq
import time
from typing import Any

import httptools
from starlette.exceptions import HTTPException
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from knn_service import machine
from knn_service.api.output.encoding import encode
from knn_service.api.output.problems import problem_of
from knn_service.media_types import PROBLEM

HELD_BYTES = 2**14
MAX_CONNECTIONS = min(10_000, machine.open_files() * 3 // 4)  # past which idle ones are dropped
MAX_HEAD_BYTES = 2**18
MAX_URL_BYTES = 2**16 - 1  # httptools' limit


class JoiningTransport:
    """Holds small writes until the event loop's next turn, and then sends them as one.

    uvicorn writes an answer's headers and its body separately. One system call for both saves a sixth of a request.
    """

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._held = b""
        self.written = 0
        self._soon = asyncio.get_running_loop().call_soon
        self.is_closing = transport.is_closing

    def write(self, data: bytes) -> None:
        if not self._held:
            self._soon(self.flush)
        self._held += data
        if len(self._held) > HELD_BYTES:
            self.flush()

    def flush(self) -> None:
        held = self._held
        self._held = b""
        if held and not self.is_closing():
            self.written += len(held)
            self._transport.write(held)

    def close(self) -> None:
        self.flush()
        self._transport.close()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)


class Connection(HttpToolsProtocol):
    """What uvicorn is given as its HTTP protocol.

    It overrides only asyncio's and httptools' callbacks, but reads uvicorn's state, so uvicorn's version is capped.
    """

    transport: Any
    patience: float = 80  # seconds: longer than a route waits for a body, and than an idle connection is kept
    _received = _head_start = 0

    def connection_made(self, transport: Any) -> None:
        super().connection_made(JoiningTransport(transport))  # type: ignore[arg-type]
        self._opened_at = time.monotonic()
        self._watch(None)
        if len(self.connections) > MAX_CONNECTIONS:
            self._drop_idle()

    def _drop_idle(self) -> None:
        """The oldest few, so that callers who only connect cannot use up the process's files."""
        others: Any = self.connections - {self}
        idle = (each for each in others if each._in_head or each.cycle.response_complete)
        for each in heapq.nsmallest(MAX_CONNECTIONS // 8, idle, key=lambda each: each._opened_at):
            if not each.transport.get_write_buffer_size():
                each.transport.close()

    def connection_lost(self, exc: Exception | None) -> None:
        self._watchdog.cancel()
        super().connection_lost(exc)

    def eof_received(self) -> None:
        self.transport.flush()

    def data_received(self, data: bytes) -> None:
        if self.timeout_keep_alive_task:
            self.timeout_keep_alive_task.cancel()
        self._received += len(data)
        before = self.scope
        try:
            self.parser.feed_data(data)
        except httptools.HttpParserUpgrade as upgrade:
            self._decline_upgrade(data[upgrade.args[0] :])
        except httptools.HttpParserError:
            self._refuse_head()
        else:
            if self.scope is not before or not self._in_head:
                self._head_start = self._received
            elif self._received - self._head_start > MAX_HEAD_BYTES:
                self._refuse(431, f"The headers are over {MAX_HEAD_BYTES:,} bytes; send the data in the body.")

    @property
    def _in_head(self) -> bool:
        return self.cycle is None or self.cycle.scope is not self.scope

    def on_headers_complete(self) -> None:
        """A request that offers an upgrade is started only when `_decline_upgrade` has parsed it again."""
        if not self.parser.should_upgrade():
            self.scope["tasks"] = self.tasks  # type: ignore[typeddict-unknown-key]
            super().on_headers_complete()

    def on_message_complete(self) -> None:
        if not self.parser.should_upgrade():
            super().on_message_complete()

    def _decline_upgrade(self, rest: bytes) -> None:
        """Java's client and `curl --http2` offer HTTP/2, and httptools then skips the body. So parse it without."""
        method = self.parser.get_method()
        version = self.parser.get_http_version().encode()
        if method == b"CONNECT":
            return self._refuse_head()
        lines = [b"%b: %b\r\n" % header for header in self.headers if header[0] != b"upgrade"]
        self.parser = httptools.HttpRequestParser(self)
        return self.data_received(b"%b %b HTTP/%b\r\n%b\r\n%b" % (method, self.url, version, b"".join(lines), rest))

    def _refuse_head(self) -> None:
        if self.scope and len(self.url) > MAX_URL_BYTES:
            self._refuse(414, f"The URL is over {MAX_URL_BYTES:,} bytes; send fewer ids or fields at a time.")
        else:
            self._refuse(400, "The request is not valid HTTP/1.1; check that the URL is http and percent-encoded.")

    def _refuse(self, status: int, detail: str) -> None:
        body = encode(problem_of(HTTPException(status, detail)))
        headers = f"content-type: {PROBLEM}\r\ncontent-length: {len(body)}\r\nconnection: close\r\n\r\n"
        self.transport.write(STATUS_LINE[status] + headers.encode() + body)
        self.transport.close()

    def _watch(self, before: tuple[int, int] | None) -> None:
        """A caller that stops sending or reading would keep its memory for ever, and the server from stopping."""
        unsent = self.transport.get_write_buffer_size()
        callers_turn = self._in_head or self.cycle.more_body or self.cycle.response_complete
        awaited = callers_turn and not self.flow.read_paused
        progress = (self._received, self.transport.written - unsent) if unsent or awaited else None
        if progress and progress == before:
            self.transport.abort()
        else:
            self._watchdog = self.loop.call_later(self.patience, self._watch, progress)
