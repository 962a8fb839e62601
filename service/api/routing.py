"""The FastAPI application behind the gate: every route, and their errors in our own form."""

from functools import partial
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from fastapi_standalone_docs import StandaloneDocs
from starlette.exceptions import HTTPException
from starlette.staticfiles import StaticFiles

from service import web
from service.api.access import Guard
from service.api.openapi import openapi_schema
from service.api.problems import invalid, problem_reply
from service.api.replies import Reply
from service.api.routes import inference, judging, models, predictions, rows, server
from service.errors import NotFound, ServiceError, shorten
from service.settings import Settings

ROUTERS = [module.router for module in (models, predictions, rows, judging, server, inference)]


def create_router(settings: Settings, lifespan: Any) -> FastAPI:
    app = FastAPI(
        title="knn-service",
        version=version("knn-service"),
        description="Exact k-nearest-neighbor models over HTTP: upload a table, predict, and see why.",
        servers=[{"url": settings.root_path}] if settings.root_path else None,
        lifespan=lifespan,
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        swagger_ui_parameters={"validatorUrl": None},
        exception_handlers=dict.fromkeys((ServiceError, HTTPException, RequestValidationError, Exception), _refuse),
    )
    app.state.guard = Guard(settings)
    for router in ROUTERS:
        app.include_router(router)
    app.add_route("/static/index.html", server.redirect_to_page)
    app.mount("/static", StaticFiles(directory=web.STATIC))
    app.openapi = partial(openapi_schema, app)  # type: ignore[method-assign]
    StandaloneDocs(app)
    return app


async def _refuse(request: Request, error: Exception) -> Reply:
    call = request.scope["call"]
    if isinstance(error, RequestValidationError):
        error = invalid(error.errors())
    elif isinstance(error, HTTPException) and error.status_code == 404:
        error = NotFound(f"There is nothing at '{shorten(call.path)}'; /docs lists the routes.")
    elif isinstance(error, HTTPException) and error.status_code == 405:
        allowed = _methods(call.path)
        error = HTTPException(
            405, f"This path does not take {shorten(call.method)}; use {allowed}.", {"allow": allowed}
        )
    return problem_reply(call, error)


def _methods(path: str) -> str:
    """Starlette names only the methods of the first route that matches."""
    routes = (route for router in ROUTERS for route in router.routes if isinstance(route, APIRoute))
    methods = {method for route in routes if route.path_regex.match(path) for method in route.methods or ()}
    return ", ".join(sorted(methods or {"GET", "HEAD"}))
