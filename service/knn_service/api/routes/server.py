"""The server itself: its health, its metrics, its page, and what a key may do."""

from fastapi import APIRouter, Request
from starlette.responses import FileResponse, PlainTextResponse, RedirectResponse

from knn_service import web
from knn_service.api.context.request import CurrentCall
from knn_service.api.facts import PROBE, PUBLIC, Facts
from knn_service.api.output.encoding import Reply, json_reply
from knn_service.api.schemas.responses import Access, Health

router = APIRouter(tags=["server"])


@router.head("/health", include_in_schema=False)
@router.get("/health", response_model=Health)
@PROBE
async def check_health(call: CurrentCall) -> Reply:
    """Whether the process is alive. It is `degraded` while the database is away."""
    registry = call.context.registry
    if registry.status().database == "away":
        return json_reply({"status": "degraded", "models": registry.count(), "database": "away"})
    return json_reply({"status": "ok", "models": registry.count()})


@router.head("/health/ready", include_in_schema=False)
@router.get("/health/ready", response_model=Health)
@Facts(errors=[503], permission="none", needs_kernels=False, routine=True)
async def check_readiness(call: CurrentCall) -> Reply:
    """Whether models can be served. That stays so while the database is away: those in memory keep predicting."""
    call.context.require_ready()
    return await check_health(call)


@router.get("/access", response_model=Access)
@PUBLIC
async def check_access(call: CurrentCall) -> Reply:
    """Whether the server asks for a key, and what the one in this request may do."""
    return json_reply({"key_required": call.context.keys.are_required, "permission": call.key.role})


@router.get("/metrics", response_class=PlainTextResponse, response_model=None)
@Facts(permission="read", needs_kernels=False, routine=True)
async def read_metrics(call: CurrentCall) -> Reply:
    """Prometheus metrics, summed over the workers."""
    # Not in a lane: the metrics matter most when those are full.
    return Reply([call.context.metrics.scrape(call.key.sees)], "text/plain; version=0.0.4; charset=utf-8")


@router.api_route("/", methods=["GET", "HEAD"], include_in_schema=False)
@PUBLIC
async def show_page() -> FileResponse:
    return FileResponse(web.STATIC / "index.html", headers={"content-security-policy": web.POLICY})


async def redirect_to_page(request: Request) -> RedirectResponse:
    """The page's links are relative, so it works only at the root, with the slash."""
    return RedirectResponse(f"{request.scope['call'].context.settings.root_path}/")
