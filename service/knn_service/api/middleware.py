"""The one layer that every request passes: guards, errors, request ids, metrics and the log."""

import logging
import re
from time import perf_counter

from starlette.types import ASGIApp, Receive, Scope, Send

from knn_service.api.context.access import Guard
from knn_service.api.context.request import Call, Context
from knn_service.api.output.problems import log_if_unexpected, problem_reply
from knn_service.api.routes import predictions
from knn_service.errors import shorten

log = logging.getLogger("knn_service.requests")

QUICK_SECONDS = 0.1
# FastAPI's routing costs several times what a small prediction does, so these two routes are called directly.
_DIRECT = re.compile(r"/models/([^/]+)/(predict|neighbors)")
_DIRECT_ROUTES = {
    "predict": ("/models/{model_id}/predict", predictions.predict),
    "neighbors": ("/models/{model_id}/neighbors", predictions.find_neighbors),
}
_NEED_KERNELS = ("/models", "/v2/models", "/columns")
_ROUTINE = ("/predict", "/neighbors", "/infer", "/health", "/ready", "/live", "/metrics")


class Middleware:
    def __init__(self, context: Context, router: ASGIApp) -> None:
        self.context, self.router, self.guard = context, router, Guard(context.settings)
        self._prefix, self._log_all = context.settings.root_path, context.settings.log_predictions

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.router(scope, receive, send)
        started, call = perf_counter(), Call(self.context, scope, receive, send)
        try:
            await self._answer(call)
        except Exception as error:
            await self._refuse(call, error)
        finally:
            call.close()
            self._record(call, perf_counter() - started)
        return None

    async def _answer(self, call: Call) -> None:
        if self._prefix:
            self._place_under_prefix(call)
        if direct := call.method == "POST" and _DIRECT.fullmatch(call.path):
            call.route, route = _DIRECT_ROUTES[direct[2]]
        self.guard.check(call)
        if not self.context.ready and call.path.startswith(_NEED_KERNELS):
            self.context.require_ready()
        if direct:
            await (await route(call, direct[1]))(call.scope, call.receive, call.send)
        else:
            call.scope["call"] = call
            await self.router(call.scope, call.receive, call.send)

    def _place_under_prefix(self, call: Call) -> None:
        """Some proxies strip the prefix and some pass it on."""
        if f"{call.path}/".startswith(f"{self._prefix}/"):
            call.path = call.path.removeprefix(self._prefix) or "/static/index.html"  # which redirects to the page
        call.scope.update(root_path=self._prefix, path=self._prefix + call.path)

    async def _refuse(self, call: Call, error: Exception) -> None:
        log_if_unexpected(call, error)
        if not call.status:
            await problem_reply(call, error)(call.scope, call.receive, call.send)

    def _record(self, call: Call, seconds: float) -> None:
        route = call.route or getattr(call.scope.get("route"), "path", None) or "other"
        self.context.metrics.count(call.method, route, call.status or 500, seconds)
        if call.status != 200 or seconds > QUICK_SECONDS or self._log_all or not route.endswith(_ROUTINE):
            asked = {"request_id": call.id.decode(), "method": call.method, "path": shorten(call.path, 200)}
            answered = {"status": call.status, "milliseconds": round(seconds * 1000, 3)}
            log.info("request", extra={"fields": {**asked, **answered}})
