"""Who may ask what: keys, and the requests that another site's page could make through a visitor's browser."""

import re
from functools import lru_cache

from knn_service.api.context.keys import ANYBODY
from knn_service.api.context.request import Call
from knn_service.api.schemas.responses import Permission
from knn_service.errors import Forbidden, Unauthorized
from knn_service.predict import SearchOptions
from knn_service.registry import no_such_model
from knn_service.settings import is_loopback

_RANKS: dict[Permission, int] = {"none": 0, "predict": 1, "read": 2, "write": 3}
_MAY_ONLY = {
    "predict": "This key may only predict; send a key that may read or write for this.",
    "read": "The read key may only describe, predict and evaluate; send the API key for this.",
}
_PROBING = ("explain", "ids", "where", "max_distance", "k", "weights")  # options that show or single out stored rows


def check_access(call: Call, needed: Permission) -> None:
    """Find the request's key, and refuse it a route that it may not use, or a model that it does not see."""
    headers = call.headers
    context = call.context
    is_open = not context.keys.are_required
    if is_open and not (context.settings.no_auth or _names_loopback(headers.get(b"host", b"localhost"))):
        raise Forbidden("Without a key only localhost is served; use that name, or set --api-key or --no-auth.")
    if (b"origin" in headers or b"sec-fetch-site" in headers) and _is_foreign(call, is_public=needed == "none"):
        raise Forbidden("Requests from another site's page are refused; call the service from a server.")
    header = headers.get(b"authorization", b"")
    if is_open:
        call.key = ANYBODY
    elif header[:7].lower() == b"bearer ":
        call.key = context.keys.find(header[7:].lstrip())
    require(call, needed)
    if call.model_id and not call.key.sees(call.model_id):
        if call.method == "PUT":
            check_may_create(call, call.model_id)
        raise no_such_model(call.model_id)


def require(call: Call, needed: Permission) -> None:
    role = call.key.role
    if _RANKS[role] >= _RANKS[needed]:
        return
    if role == "none":
        raise Unauthorized("The key is missing or wrong; send the header 'Authorization: Bearer KEY'.")
    raise Forbidden(_MAY_ONLY[role])


def check_may_create(call: Call, model_id: str | None) -> None:
    if call.key.pattern and not (model_id and call.key.sees(model_id)):
        raise Forbidden("This key is for some models only; give an id that its pattern matches.")


def is_discreet(call: Call, options: SearchOptions) -> bool:
    """Whether the answer may tell nothing of stored rows. Options that would are then refused."""
    if call.key.role != "predict":
        return False
    for name in _PROBING:
        value = getattr(options, name, None)
        if value is not None and value is not False:
            raise Forbidden(f"This key may only predict, and '{name}' would tell of the training rows; leave it out.")
    return True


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
