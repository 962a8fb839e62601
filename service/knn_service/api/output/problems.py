"""Errors as callers see them: RFC 9457 problems, or the inference protocol's `{"error": ...}` under /v2."""

import logging
import traceback
from http import HTTPStatus
from typing import Any

from starlette.exceptions import HTTPException

from knn_service import errors
from knn_service.api.context.preconditions import NotModified
from knn_service.api.context.request import Call
from knn_service.api.output.encoding import Reply, encode, etag, json_reply
from knn_service.errors import Fault, Invalid, ServiceError
from knn_service.media_types import PROBLEM

CALLER_LEFT = 499  # as nginx logs it
STATUSES: dict[type[Exception], int] = {
    NotModified: 304,
    errors.Unauthorized: 401,
    errors.Forbidden: 403,
    errors.NotFound: 404,
    errors.Conflict: 409,
    errors.StaleVersion: 412,
    errors.TooLarge: 413,
    errors.UnsupportedFormat: 415,
    errors.Invalid: 422,
    errors.Cancelled: CALLER_LEFT,
    errors.Unavailable: 503,
    errors.OutOfSpace: 507,
    MemoryError: 507,
}
_TITLES = {413: "Too large", 414: "URL too long", 422: "Invalid request", CALLER_LEFT: "Canceled"}
_HEADERS = {401: {"www-authenticate": "Bearer"}, 503: {"retry-after": "1"}}


class InvalidPath(Invalid):
    """Its faults are in the URL's path."""


def status_of(error: Exception) -> int:
    if isinstance(error, HTTPException):
        return error.status_code
    return next((status for kind, status in STATUSES.items() if isinstance(error, kind)), 500)


def log_if_unexpected(call: Call, error: Exception) -> None:
    if status_of(error) == 500:
        fields = {"request_id": call.id.decode()}
        logging.getLogger("knn_service").error("unexpected error", exc_info=error, extra={"fields": fields})


def title_of(status: int) -> str:
    return _TITLES.get(status) or HTTPStatus(status).phrase.capitalize()


def problem_of(error: Exception, method: str = "POST") -> dict[str, Any]:
    status = status_of(error)
    problem = {"title": title_of(status), "status": status, "detail": _encodable(_detail(error))}
    if isinstance(error, Invalid):
        problem["errors"] = _faults(error, method)
    return problem


def _faults(error: Invalid, method: str) -> list[dict[str, Any]]:
    """The core names a field and a row. Which part of a request holds those is known only here."""
    if not error.faults:
        return [{"loc": ["body"], "msg": _encodable(error.detail)}]
    part = "body" if method in ("POST", "PUT", "PATCH") else "query"
    if isinstance(error, InvalidPath):
        part = "path"
    return [{"loc": [part, *_steps(fault)], "msg": _encodable(fault.msg)} for fault in error.faults]


def _steps(fault: Fault) -> list[str | int]:
    return [_encodable(step) if isinstance(step, str) else int(step) for step in fault.place]


def _detail(error: Exception) -> str:
    if isinstance(error, ServiceError | HTTPException):
        return error.detail
    if isinstance(error, MemoryError):
        return "The machine ran out of memory; send less at a time, or lower --max-memory to what it really has."
    return "The server failed; report it with the X-Request-ID of this answer, which is in the log too."


def _encodable(text: str) -> str:
    return text.encode(errors="replace").decode()


def problem_reply(call: Call, error: Exception) -> Reply:
    if isinstance(error, NotModified):
        reply = Reply([], status=304)
        reply.raw_headers = [etag(error.version)]
        return reply
    _release_frames(error)
    problem = problem_of(error, call.method)
    named = {**_HEADERS.get(problem["status"], {}), **(getattr(error, "headers", None) or {})}
    headers = [(name.encode(), value.encode()) for name, value in named.items()]
    if f"{call.path}/".startswith("/v2/"):
        return json_reply({"error": problem["detail"]}, problem["status"], headers)
    return Reply([encode(problem)], PROBLEM, problem["status"], headers)


def _release_frames(error: BaseException | None) -> None:
    """An error that crossed threads is in a reference cycle, and would keep its tables until a collection."""
    while error:
        traceback.clear_frames(error.__traceback__)
        error = error.__context__
