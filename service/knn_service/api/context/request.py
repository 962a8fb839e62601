"""One request, from its arrival to its answer: its headers, its memory, and its work in other threads."""

import asyncio
import re
import secrets
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from typing import Annotated, Any, Literal, TypeVar

from fastapi import Depends, Path, Request
from starlette.types import Message, Receive, Scope, Send

from knn_service import work
from knn_service.api.context.catching_up import CatchUp
from knn_service.api.context.keys import NOBODY, KeyRing
from knn_service.api.context.metrics import Metrics
from knn_service.api.context.pools import Lane, Lanes
from knn_service.api.context.preconditions import NotModified, versions_in, versions_to_write_on
from knn_service.errors import StaleVersion, Unavailable
from knn_service.model import Model
from knn_service.registry import Entry, IfMatch, Registry, is_id, no_such_model
from knn_service.settings import ServerSettings
from knn_service.text import Pretrained

Result = TypeVar("Result")

ENCODING_EFFORT = 500
KERNELS_POLL_SECONDS = 0.1

_REQUEST_ID = re.compile(rb"[\w.:=-]{1,128}")
_PROCESS = secrets.token_hex(6).encode()
_SERIALS = count(1)
_FOR_BROWSERS = [(b"x-content-type-options", b"nosniff"), (b"cache-control", b"no-cache")]
_ABOUT_A_MODEL = [(b"x-content-type-options", b"nosniff"), (b"cache-control", b"no-store")]  # it may show rows


@dataclass
class Context:
    """What all the requests of one process share."""

    settings: ServerSettings
    registry: Registry
    lanes: Lanes
    metrics: Metrics
    keys: KeyRing
    encoder: Pretrained | None = None  # for the texts of new models
    kernels: Literal["loading", "ready", "failed"] = "loading"
    batches: dict[Any, Any] = field(default_factory=dict)  # of small predictions that are yet to be searched for
    convoys: dict[Any, asyncio.Task[None]] = field(default_factory=dict)  # that take those to a thread, in turn
    catching_up: dict[str, CatchUp] = field(default_factory=dict)

    async def close(self) -> None:
        for each in list(self.catching_up.values()):
            await each.stop()
        self.lanes.close()
        self.registry.close()

    def effort(self, size: int) -> int:
        """The bytes of a plain table that take as long to read as rows of this size may."""
        return size * ENCODING_EFFORT if self.encoder else size

    def lane_for_queries(self, model: Model, size: int) -> Lane:
        """In which to read so many bytes of rows to predict."""
        return self.lanes.for_size(self.effort(size) if model.schema.encoder else size)

    def require_ready(self) -> None:
        if self.kernels == "loading":
            raise Unavailable("The server is compiling its kernels, which only a first start does; try again shortly.")
        if self.kernels == "failed":
            raise Unavailable("The server could not compile its kernels; its log says why.")

    async def wait_for_kernels(self) -> None:
        while self.kernels == "loading":
            await asyncio.sleep(KERNELS_POLL_SECONDS)
        self.require_ready()


class Call:
    """One HTTP request, as the middleware hands it to a route.

    Through it a route reads the headers and the body, finds its model, and runs work in a lane. All of that work
    is one job, which stops if the caller leaves and whose memory is released when the answer has been sent.
    """

    status = 0  # of the answer, once that has begun
    body: bytes | None = None  # if it has been received and not yet parsed
    model_id: str | None = None  # that the request is about
    key = NOBODY  # until `check_access` has found it
    _job: work.Job | None = None

    def __init__(self, context: Context, scope: Scope, receive: Receive, send: Send) -> None:
        self.context = context
        self.scope = scope
        self.receive = receive
        self._send = send
        self.method: str = scope["method"]
        self.path: str = scope["path"]
        self.headers: dict[bytes, bytes] = dict(scope["headers"])
        given = self.headers.get(b"x-request-id")
        self.id = given if given and _REQUEST_ID.fullmatch(given) else b"%b-%d" % (_PROCESS, next(_SERIALS))

    def send(self, message: Message) -> Awaitable[None]:
        if not self.status:
            self.status = message["status"]
            message["headers"] = [*message["headers"], (b"x-request-id", self.id)]
            if self.method == "GET":
                message["headers"] += _ABOUT_A_MODEL if self.model_id else _FOR_BROWSERS
        return self._send(message)

    @property
    def has_company(self) -> bool:
        """Whether the process has other requests in hand."""
        return len(self.scope.get("tasks", ())) > 1

    @property
    def job(self) -> work.Job:
        """The memory that it claims is held until the answer has been sent."""
        if self._job is None:
            self._claims = ExitStack()
            self._job = self._claims.enter_context(self.context.registry.job())
        return self._job

    def keep_model_in_memory(self) -> None:
        """Until the answer has been sent."""
        assert self.job and self.model_id
        self._claims.enter_context(self.context.registry.using(self.model_id))

    def close(self) -> None:
        if self._job is not None:
            self._job.stopped.set()
            self._claims.close()

    async def run(self, lane: Lane, function: Callable[..., Result], *arguments: Any, **keywords: Any) -> Result:
        """Call a function in another thread, and stop it if the caller leaves. The body must have been received."""
        watcher = asyncio.create_task(self._stop_when_abandoned())
        try:
            return await lane.run(self.model_id, self.job, partial(self._using_model, function, arguments, keywords))
        finally:
            watcher.cancel()

    def _using_model(self, function: Callable[..., Result], arguments: Any, keywords: Any) -> Result:
        """Evicting the model that a job works on would free nothing."""
        with self.context.registry.using(self.model_id) if self.model_id else nullcontext():
            return function(*arguments, **keywords)

    async def _stop_when_abandoned(self) -> None:
        while (await self.receive())["type"] != "http.disconnect":
            pass
        self.job.stopped.set()

    @property
    def if_match(self) -> IfMatch:
        return versions_to_write_on(self.headers)

    async def entry(self, model_id: str, min_version: int | None = None) -> Entry:
        """The model, loaded or brought up to date if need be."""
        wanted = versions_in(self.headers.get(b"if-match"))
        least = min_version or 0
        if isinstance(wanted, set):
            least = max(least, min(wanted, default=0))
        entry = self.context.registry.peek(model_id)
        if entry is None and not least:
            entry = await self._caught_up(model_id)
        if entry is None or entry.version < least:
            entry = await self._load(possible_id(model_id), least, min_version)
        if wanted is not None and entry.version not in wanted:
            raise StaleVersion(f"Model '{model_id}' is at version {entry.version}; send that in If-Match.")
        had = versions_in(self.headers.get(b"if-none-match"))
        if had and entry.version in had and self.method in ("GET", "HEAD") and not self.path.startswith("/v2/"):
            raise NotModified(entry.version)
        return entry

    async def _caught_up(self, model_id: str) -> Entry | None:
        catching_up = self.context.catching_up
        registry = self.context.registry
        if model_id not in catching_up:
            if registry.last_known(model_id) is None:
                return None
            catching_up[model_id] = CatchUp(registry, self.context.lanes.loading, model_id, catching_up)
        return await catching_up[model_id].newest()

    async def _load(self, model_id: str, least: int, min_version: int | None) -> Entry:
        load = partial(self.run, self.context.lanes.loading, self.context.registry.get, model_id)
        try:
            return await load(least or None)
        except StaleVersion:  # if it is If-Match that names no version, the error must not blame min_version
            return await load(min_version)


def possible_id(model_id: str) -> str:
    if not is_id(model_id):
        raise no_such_model(model_id)
    return model_id


async def _current_call(request: Request) -> Call:
    return request.scope["call"]


async def _model_id(model_id: Annotated[str, Path(examples=["fruit"])]) -> str:
    return possible_id(model_id)


CurrentCall = Annotated[Call, Depends(_current_call)]
ModelId = Annotated[str, Depends(_model_id)]
