"""Who may ask what: keys, and the requests that another site's page could make through a visitor's browser."""

import re
from functools import lru_cache
from hmac import compare_digest
from typing import Literal

from knn_service.api.context.request import Call
from knn_service.errors import Forbidden, Unauthorized
from knn_service.settings import ServerSettings, is_loopback

Permission = Literal["write", "read", "none"]

_PUBLIC = re.compile(r"/(|access|health(/ready)?|v2/health/(live|ready)|openapi\.json|docs|(docs|static)/.*)")
# Whatever is not listed here needs the full key, so a new route starts out closed.
_FOR_READERS = re.compile(
    r"(GET|HEAD) /(metrics|v2|v2/.*|models(/[^/]+(/diagnostics|/components)?)?)"
    r"|POST /(columns|v2/.*/infer|models/[^/]+/(predict|neighbors|preview|evaluate))"
)


def is_public(path: str) -> bool:
    return _PUBLIC.fullmatch(path) is not None


class Guard:
    def __init__(self, settings: ServerSettings) -> None:
        self._write, self._read = (
            key.get_secret_value().encode() if key else None for key in (settings.api_key, settings.read_key)
        )
        self._open = not settings.has_key
        self._loopback_only = self._open and not settings.no_auth

    def check(self, call: Call) -> None:
        headers = call.headers
        if self._loopback_only and not _names_loopback(headers.get(b"host", b"localhost")):
            raise Forbidden("Without a key only localhost is served; use that name, or set --api-key or --no-auth.")
        if (b"origin" in headers or b"sec-fetch-site" in headers) and _is_foreign(call):
            raise Forbidden("Requests from another site's page are refused; call the service from a server.")
        if (permission := self.permission(call)) == "write" or is_public(call.path):
            return
        if permission == "none":
            raise Unauthorized("The key is missing or wrong; send the header 'Authorization: Bearer KEY'.")
        if not _FOR_READERS.fullmatch(f"{call.method} {call.path}"):
            raise Forbidden("The read key may only describe, predict and evaluate; send the API key for this.")

    def permission(self, call: Call) -> Permission:
        if self._open:
            return "write"
        header = call.headers.get(b"authorization", b"")
        key = header[7:].lstrip() if header[:7].lower() == b"bearer " else b""
        if self._write and compare_digest(key, self._write):
            return "write"
        return "read" if self._read and compare_digest(key, self._read) else "none"


@lru_cache(64)
def _names_loopback(host: bytes) -> bool:
    """Any other name may be a site that has pointed its DNS at this machine."""
    return is_loopback(re.sub(r":\d*$", "", host.decode("latin-1")).strip("[]").lower())


def _is_foreign(call: Call) -> bool:
    """Browsers say where a request comes from. Following a link to the page is the one thing other sites may do."""
    headers = call.headers
    if (site := headers.get(b"sec-fetch-site")) is None:
        return headers[b"origin"].partition(b"://")[2].lower() != headers.get(b"host", b"localhost").lower()
    follows_link = call.method == "GET" and headers.get(b"sec-fetch-mode") == b"navigate" and is_public(call.path)
    return site not in (b"same-origin", b"none") and not follows_link
