"""Who may ask what: keys, and the requests that another site's page could make through a visitor's browser."""

import re
from functools import lru_cache
from hmac import compare_digest

from knn_service.api.context.request import Call
from knn_service.api.schemas.responses import Permission
from knn_service.errors import Forbidden, Unauthorized
from knn_service.settings import is_loopback


def check_access(call: Call, needed: Permission) -> None:
    """Refuse a request that may not use a route for which this permission is needed."""
    headers = call.headers
    settings = call.context.settings
    if not (settings.accepted_keys or settings.no_auth or _names_loopback(headers.get(b"host", b"localhost"))):
        raise Forbidden("Without a key only localhost is served; use that name, or set --api-key or --no-auth.")
    if (b"origin" in headers or b"sec-fetch-site" in headers) and _is_foreign(call, is_public=needed == "none"):
        raise Forbidden("Requests from another site's page are refused; call the service from a server.")
    granted = permission_of(call)
    if granted == "write" or needed == "none":
        return
    if granted == "none":
        raise Unauthorized("The key is missing or wrong; send the header 'Authorization: Bearer KEY'.")
    if needed == "write":
        raise Forbidden("The read key may only describe, predict and evaluate; send the API key for this.")


def permission_of(call: Call) -> Permission:
    keys = call.context.settings.accepted_keys
    if not keys:
        return "write"
    header = call.headers.get(b"authorization", b"")
    if header[:7].lower() != b"bearer ":
        return "none"
    sent = header[7:].lstrip()
    for key, may_write in keys:
        if compare_digest(sent, key):
            return "write" if may_write else "read"
    return "none"


@lru_cache(64)
def _names_loopback(host: bytes) -> bool:
    """Any other name may be a site that has pointed its DNS at this machine."""
    return is_loopback(re.sub(r":\d*$", "", host.decode("latin-1")).strip("[]").lower())


def _is_foreign(call: Call, *, is_public: bool) -> bool:
    """Browsers say where a request comes from. Following a link to the page is the one thing other sites may do."""
    headers = call.headers
    site = headers.get(b"sec-fetch-site")
    if site is None:
        return headers[b"origin"].partition(b"://")[2].lower() != headers.get(b"host", b"localhost").lower()
    follows_link = call.method == "GET" and headers.get(b"sec-fetch-mode") == b"navigate" and is_public
    return site not in (b"same-origin", b"none") and not follows_link
