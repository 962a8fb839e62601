"""What is true of each route, said once beside it. The guard, the middleware and the OpenAPI schema read it here."""

import re
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from fastapi import APIRouter
from fastapi.routing import APIRoute
from pydantic import BaseModel

from knn_service.api.schemas.responses import Permission

Endpoint = TypeVar("Endpoint", bound=Callable[..., Awaitable[Any]])


@dataclass(frozen=True)
class Facts:
    """A decorator for a route's function. A route needs the full key unless it says otherwise."""

    takes: type[BaseModel] | None = None  # the body's schema; routes read their own bodies
    also_gives: Sequence[str] = ()  # media types beside JSON
    errors: Sequence[int] = ()  # statuses beside those that follow from the other facts
    permission: Permission = "write"
    needs_kernels: bool = True
    conditional: bool = False  # a write that If-Match can hold back
    serves_shards: bool = False  # it needs no more of a model than its description and its nearest rows
    routine: bool = False  # not logged when it succeeds quickly
    direct: bool = False  # called ahead of FastAPI's routing, which takes 207 µs where this takes 66

    def __call__(self, endpoint: Endpoint) -> Endpoint:
        vars(endpoint)["facts"] = self
        return endpoint


def facts_of(route: APIRoute) -> Facts:
    return vars(route.endpoint)["facts"]


class Route(NamedTuple):
    """An entry of the route table. `path` is the template that metrics are counted under."""

    pattern: re.Pattern[str]
    methods: frozenset[str]
    facts: Facts
    path: str = ""
    endpoint: Any = None


PUBLIC = Facts(permission="none", needs_kernels=False)
PROBE = Facts(permission="none", needs_kernels=False, routine=True)
_READS = frozenset({"GET", "HEAD"})
# What FastAPI serves by itself, and paths that no route has.
_OTHERS = [
    Route(re.compile(r"/(openapi\.json|docs|(docs|static)/.*)"), _READS, PUBLIC),
    Route(re.compile(r"/v2/.*"), _READS, Facts(permission="predict", needs_kernels=False)),
]
_CLOSED = Route(re.compile(""), frozenset(), Facts(needs_kernels=False))


class RouteTable:
    """Finds a request's route before FastAPI does, so that it can be refused or answered without FastAPI."""

    def __init__(self, routers: Iterable[APIRouter]) -> None:
        declared = [_entry(route) for router in routers for route in router.routes if isinstance(route, APIRoute)]
        self.declared = sorted(declared, key=lambda route: not route.facts.direct)
        self._routes = self.declared + _OTHERS

    def find(self, method: str, path: str) -> tuple[Route, dict[str, str]]:
        """The route and its path parameters. A public path is public under any method, to be told the right one."""
        for route in self._routes:
            if method in route.methods or route.facts.permission == "none":
                match = route.pattern.fullmatch(path)
                if match:
                    return route, match.groupdict()
        return _CLOSED, {}


def _entry(route: APIRoute) -> Route:
    methods = frozenset(route.methods or ())
    return Route(route.path_regex, _READS if "GET" in methods else methods, facts_of(route), route.path, route.endpoint)
