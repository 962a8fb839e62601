"""Errors as callers see them: RFC 9457 problems, or the inference protocol's `{"error": ...}` under /v2."""

import logging
import re
from collections.abc import Collection, Mapping, Sequence
from difflib import get_close_matches
from http import HTTPStatus
from typing import Any

from starlette.exceptions import HTTPException

from service import errors
from service.api.call import Call
from service.api.replies import Reply, encode, json_reply
from service.errors import MAX_FAULTS, Fault, Invalid, ServiceError, listing, shorten

PROBLEM = "application/problem+json"
CALLER_LEFT = 499  # as nginx logs it
STATUSES: dict[type[Exception], int] = {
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
_PLAINER = {
    "string_pattern_mismatch": "an id should be 1 to 64 letters, digits, '.', '_' or '-', the first a letter or digit",
    "model_type": "input should be an object",
    "dict_type": "input should be an object",
    "extra_forbidden": "unknown field",
}
_UNION_MEMBER = re.compile(r"(constrained-.*|(literal|list|function-\w+)\[.*|str|int|float|bool)")


def status_of(error: Exception) -> int:
    if isinstance(error, HTTPException):
        return error.status_code
    return next((status for kind, status in STATUSES.items() if isinstance(error, kind)), 500)


def log_if_unexpected(call: Call, error: Exception) -> None:
    if status_of(error) == 500:
        fields = {"request_id": call.id.decode()}
        logging.getLogger("service").error("unexpected error", exc_info=error, extra={"fields": fields})


def title_of(status: int) -> str:
    return _TITLES.get(status) or HTTPStatus(status).phrase.capitalize()


def problem_of(error: Exception) -> dict[str, Any]:
    status = status_of(error)
    problem = {"title": title_of(status), "status": status, "detail": _encodable(_detail(error))}
    if isinstance(error, Invalid):
        problem["errors"] = [
            {"loc": [_encodable(part) if isinstance(part, str) else int(part) for part in loc], "msg": _encodable(msg)}
            for loc, msg in error.faults or [Fault(("body",), error.detail)]
        ]
    return problem


def _detail(error: Exception) -> str:
    if isinstance(error, ServiceError | HTTPException):
        return error.detail
    if isinstance(error, MemoryError):
        return "The machine ran out of memory; send less at a time, or lower --max-memory to what it really has."
    return "The server failed; report it with the X-Request-ID of this answer, which is in the log too."


def _encodable(text: str) -> str:
    return text.encode(errors="replace").decode()


def problem_reply(call: Call, error: Exception) -> Reply:
    problem = problem_of(error)
    named = {**_HEADERS.get(problem["status"], {}), **(getattr(error, "headers", None) or {})}
    headers = [(name.encode(), value.encode()) for name, value in named.items()]
    if f"{call.path}/".startswith("/v2/"):
        return json_reply({"error": problem["detail"]}, problem["status"], headers)
    return Reply([encode(problem)], PROBLEM.encode(), problem["status"], headers)


def invalid(found: Sequence[Mapping[str, Any]], known: Collection[str] = (), within: tuple[str, ...] = ()) -> Invalid:
    """Pydantic's errors, without the input that they quote. `known` are the fields that the request may have."""
    messages: dict[tuple[str | int, ...], list[str]] = {}
    for error in found[:MAX_FAULTS]:
        messages.setdefault(_place(error, within), []).append(_message(error))
    faults = [
        Fault(loc, " or ".join(dict.fromkeys(texts)).replace(" or input should be ", " or "))
        for loc, texts in messages.items()
    ]
    # A misspelt field also makes the right one missing, and the misspelling is the cause.
    first = next((error for error in found[:MAX_FAULTS] if error["type"] == "extra_forbidden"), found[0])
    fault = next(fault for fault in faults if fault.loc == _place(first, within))
    return Invalid(_sentence(first["type"], fault, known), faults)


def _place(error: Mapping[str, Any], within: tuple[str, ...]) -> tuple[str | int, ...]:
    """Pydantic adds the member of a union that it tried, which is no place in the request."""
    loc = (*within, *error["loc"])
    if error["type"] != "extra_forbidden":
        loc = (*loc[:2], *(part for part in loc[2:] if not _UNION_MEMBER.fullmatch(str(part))))
    return tuple(shorten(part) if isinstance(part, str) else part for part in loc)


def _message(error: Mapping[str, Any]) -> str:
    message = _PLAINER.get(error["type"]) or error["msg"].removeprefix("Value error, ")
    return message[:1].lower() + message[1:]


def _sentence(kind: str, fault: Fault, known: Collection[str]) -> str:
    name = ".".join(map(str, fault.loc[1:]))
    if kind == "missing":
        return f"The field '{name}' is required; add it."
    if kind == "extra_forbidden":
        names = list(known) if len(fault.loc) == 2 else []
        if close := get_close_matches(name, names, 1):
            return f"There is no field '{name}'; correct it to '{close[0]}', or remove it."
        others = f", or use one of {listing(names, 30)}" if names else ""
        return f"There is no field '{name}'; remove it{others}."
    if not name:
        return f"{fault.msg[:1].upper()}{fault.msg[1:]}."
    return f"The field '{name}' is wrong: {fault.msg}."
