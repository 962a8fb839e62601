"""The FastAPI application behind the middleware: every route, and their errors in our own form."""

import mimetypes
from functools import partial
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from fastapi_standalone_docs import StandaloneDocs
from starlette.exceptions import HTTPException
from starlette.staticfiles import StaticFiles

from knn_service import web
from knn_service.api.context.preconditions import NotModified
from knn_service.api.facts import RouteTable
from knn_service.api.openapi import openapi_schema
from knn_service.api.output.encoding import Reply
from knn_service.api.output.problems import InvalidPath, problem_reply
from knn_service.api.routes import models, predictions, quality, rows, server
from knn_service.api.v2 import routes as v2
from knn_service.errors import Invalid, NotFound, ServiceError, shorten
from knn_service.settings import ServerSettings
from knn_service.validation import invalid

ROUTERS = [module.router for module in (models, predictions, rows, quality, server, v2)]
ROUTES = RouteTable(ROUTERS)


def create_router(settings: ServerSettings, lifespan: Any) -> FastAPI:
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
        exception_handlers=dict.fromkeys(
            (ServiceError, NotModified, HTTPException, RequestValidationError, Exception), _refuse
        ),
    )
    for router in ROUTERS:
        app.include_router(router)
    app.add_route("/static/index.html", server.redirect_to_page)
    for suffix, media_type in web.MEDIA_TYPES.items():
        mimetypes.add_type(media_type, suffix)
    app.mount("/static", StaticFiles(directory=web.STATIC))
    app.openapi = partial(openapi_schema, app, ROUTES)  # type: ignore[method-assign]
    StandaloneDocs(app)
    return app


async def _refuse(request: Request, error: Exception) -> Reply:
    call = request.scope["call"]
    if isinstance(error, RequestValidationError):
        error = _wrong_parameters(error)
    elif isinstance(error, HTTPException) and error.status_code == 404:
        error = NotFound(f"There is nothing at '{shorten(call.path)}'; /docs lists the routes.")
    elif isinstance(error, HTTPException) and error.status_code == 405:
        allowed = _methods(call.path)
        error = HTTPException(
            405, f"This path does not take {shorten(call.method)}; use {allowed}.", {"allow": allowed}
        )
    return problem_reply(call, error)


def _wrong_parameters(error: RequestValidationError) -> Invalid:
    """FastAPI starts each place with "query" or "path"."""
    found = error.errors()
    wrong = invalid([each | {"loc": each["loc"][1:]} for each in found])
    return InvalidPath(wrong.detail, wrong.faults) if found[0]["loc"][0] == "path" else wrong


def _methods(path: str) -> str:
    """Starlette names only the methods of the first route that matches."""
    routes = (route for router in ROUTERS for route in router.routes if isinstance(route, APIRoute))
    methods = {method for route in routes if route.path_regex.match(path) for method in route.methods or ()}
    return ", ".join(sorted(methods or {"GET", "HEAD"}))
