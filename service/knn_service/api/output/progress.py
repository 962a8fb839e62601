"""Long work as server-sent events: `progress`, and then `result` or `error`."""

import asyncio
from collections.abc import AsyncIterator, Callable
from typing import Any

from starlette.responses import Response

from knn_service.api.context.pools import Lane
from knn_service.api.context.request import Call
from knn_service.api.output.encoding import event_stream, preferred
from knn_service.api.output.problems import log_if_unexpected, problem_of
from knn_service.media_types import EVENTS

Report = Callable[[dict[str, Any]], None]


def wants_progress(call: Call) -> bool:
    return preferred(call.headers.get(b"accept"), (EVENTS,)) == EVENTS


def with_progress(call: Call, lane: Lane, function: Callable[[Report], Any]) -> Response:
    """`function` runs in the lane, is given the way to report, and returns the result."""
    lane.admit(call.model_id)
    return event_stream(_events(call, lane, function))


async def _events(call: Call, lane: Lane, function: Callable[[Report], Any]) -> AsyncIterator[tuple[str, Any]]:
    loop = asyncio.get_running_loop()
    events = asyncio.Queue[tuple[str, Any]]()

    def report(progress: dict[str, Any]) -> None:
        loop.call_soon_threadsafe(events.put_nowait, ("progress", progress))

    async def run() -> None:
        try:
            events.put_nowait(("result", await call.run(lane, function, report)))
        except Exception as error:
            log_if_unexpected(call, error)
            events.put_nowait(("error", problem_of(error)))

    running = asyncio.create_task(run())
    name = "progress"
    while name == "progress":
        name, value = await events.get()
        yield name, value
    await running
