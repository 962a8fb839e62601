"""The one layer that every request passes: guards, errors, request ids, metrics and the log."""

import logging
from time import perf_counter

from starlette.types import ASGIApp, Receive, Scope, Send

from knn_service.api.context.access import check_access
from knn_service.api.context.request import Call, Context
from knn_service.api.facts import Route, RouteTable
from knn_service.api.output.problems import log_if_unexpected, problem_reply
from knn_service.errors import Forbidden, shorten

log = logging.getLogger("knn_service.requests")

QUICK_SECONDS = 0.1


class Middleware:
    """The ASGI application that uvicorn serves. `router` is FastAPI's, which gets every route that is not direct."""

    def __init__(self, context: Context, routes: RouteTable, router: ASGIApp) -> None:
        self.context = context
        self.router = router
        self._routes = routes
        self._prefix = context.settings.root_path
        self._log_all = context.settings.log_predictions

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.router(scope, receive, send)
            return
        started = perf_counter()
        call = Call(self.context, scope, receive, send)
        if self._prefix:
            self._place_under_prefix(call)
        route, parameters = self._routes.find(call.method, call.path)
        call.model_id = parameters.get("model_id")
        try:
            check_access(call, route.facts.permission)
            if not route.facts.serves_shards and self.context.registry.is_sharded(call.model_id):
                raise Forbidden(f"Model '{call.model_id}' is sharded; it only describes, predicts and finds neighbors.")
            if route.facts.needs_kernels and self.context.kernels != "ready":
                await self.context.wait_for_kernels()
            if route.facts.direct:
                reply = await route.endpoint(call, **parameters)
                await reply(scope, receive, call.send)
            else:
                scope["call"] = call
                await self.router(scope, receive, call.send)
        except Exception as error:
            await self._refuse(call, error)
        finally:
            call.close()
            self._record(call, route, perf_counter() - started)

    def _place_under_prefix(self, call: Call) -> None:
        """Some proxies strip the prefix and some pass it on."""
        if f"{call.path}/".startswith(f"{self._prefix}/"):
            call.path = call.path.removeprefix(self._prefix) or "/static/index.html"  # which redirects to the page
        call.scope.update(root_path=self._prefix, path=self._prefix + call.path)

    async def _refuse(self, call: Call, error: Exception) -> None:
        log_if_unexpected(call, error)
        if not call.status:
            await problem_reply(call, error)(call.scope, call.receive, call.send)

    def _record(self, call: Call, route: Route, seconds: float) -> None:
        template = route.path or getattr(call.scope.get("route"), "path", None) or "other"
        self.context.metrics.count(call.method, template, call.status or 500, seconds)
        if call.status != 200 or seconds > QUICK_SECONDS or self._log_all or not route.facts.routine:
            asked = {"request_id": call.id.decode(), "method": call.method, "path": shorten(call.path, 200)}
            if call.key.name:
                asked["key"] = call.key.name
            answered = {"status": call.status, "milliseconds": round(seconds * 1000, 3)}
            log.info("request", extra={"fields": {**asked, **answered}})
