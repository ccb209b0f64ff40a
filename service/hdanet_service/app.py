"""Puts the gateway's application together."""

import asyncio
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import FileResponse, PlainTextResponse
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.exceptions import HTTPException
from starlette.routing import Match

from hdanet_service import contract, routes
from hdanet_service.foreign_pages import ForeignPages
from hdanet_service.gateway import Gateway
from hdanet_service.metrics import GatewayMetrics
from hdanet_service.middleware import RequestMiddleware
from hdanet_service.problems import Refusal, documented
from hdanet_service.views import Health, Readiness

_STATIC = Path(__file__).with_name("static")
operations = APIRouter(tags=["Operations"])


@operations.head("/", include_in_schema=False)
@operations.get("/", include_in_schema=False)
async def page() -> Response:
    return FileResponse(_STATIC / "index.html")


@operations.head("/livez", include_in_schema=False)
@operations.get("/livez", summary="Is the gateway alive?")
async def livez() -> Health:
    """Asks nothing of Redis, the store or the workers."""
    return Health(status="ok")


@operations.head("/readyz", include_in_schema=False)
@operations.get(
    "/readyz",
    summary="Would a job run now?",
    responses=documented(
        redis_unavailable="Redis does not answer.",
        store_unavailable="The disk is full.",
        no_worker="No worker is ready.",
        intake_paused="New jobs are paused for maintenance.",
    ),
)
async def readyz(request: Request) -> Readiness:
    """Redis and the store take writes, and a warmed worker has reported. A 503 gives every reason why not."""
    fleet = await asyncio.to_thread(request.app.state.gateway.check_ready)
    warnings = {worker.trouble or worker.warning for worker in fleet.workers} - {""}
    return Readiness(status="ok", workers=fleet.ready_workers, warnings=sorted(warnings))


@operations.get(
    "/metrics",
    summary="Prometheus metrics",
    response_class=PlainTextResponse,
    responses=documented(
        unauthorized="Send an API key, as a Bearer token or in X-API-Key.",
        forbidden="/metrics needs a key with the role metrics or operator.",
    ),
)
async def metrics(request: Request) -> Response:
    """The whole fleet's, and this gateway's own requests. It needs a key only if HDANET_PRIVATE_METRICS is set.
    Usage by key is shown only to a key with the role `metrics` or `operator`."""
    gateway: Gateway = request.app.state.gateway
    key = gateway.auth.find(request.headers)
    trusted = bool(key and key.role != "user")
    if gateway.settings.private_metrics and not trusted:
        if not key:
            raise Refusal("unauthorized", "Send an API key, as a Bearer token or in X-API-Key.")
        if key.created_at:  # Those of HDANET_API_KEYS have no role to tell Prometheus's by.
            raise Refusal("forbidden", "/metrics needs a key with the role metrics or operator.")
    page = await asyncio.to_thread(request.app.state.metrics.render, gateway.auth.users if trusted else None)
    return Response(page, media_type=CONTENT_TYPE_PLAIN_0_0_4)


async def _no_route(request: Request, error: Exception) -> Response:
    if not isinstance(error, HTTPException) or error.status_code != 405:
        raise Refusal("not_found", "There is nothing at this address. /docs lists the routes.")
    # Starlette names only the methods of the first route with this path.
    matching = [r for r in (*routes.router.routes, *operations.routes) if r.matches(request.scope)[0] != Match.NONE]
    allowed = ", ".join(sorted({name for route in matching for name in getattr(route, "methods", ())})) or "GET, HEAD"
    raise Refusal("method_not_allowed", f"This address takes {allowed}, not {request.method}.", {"Allow": allowed})


def create_app(gateway: Gateway) -> FastAPI:
    app = FastAPIOffline(
        title="HDANet",
        version=version("hdanet"),
        description=contract.DESCRIPTION,
        redoc_url=None,
        redirect_slashes=False,
        static_url="/swagger",
        swagger_ui_parameters={"validatorUrl": None},
        generate_unique_id_function=lambda route: route.name,
        lifespan=lambda _: gateway.running(),
        exception_handlers={HTTPException: _no_route},
    )
    app.state.gateway, app.state.metrics = gateway, GatewayMetrics(gateway.ledger, gateway.store)
    app.include_router(routes.router)
    app.include_router(operations)
    app.mount("/static", StaticFiles(directory=_STATIC, check_dir=False))
    app.add_middleware(RequestMiddleware, gateway.auth, ForeignPages(gateway.settings), app.state.metrics)
    if origins := gateway.settings.allowed_origins:  # Outermost, so that a page can read refusals too.
        app.add_middleware(CORSMiddleware, origins, allow_methods=["*"], allow_headers=["*"], expose_headers=["*"])
    generate = app.openapi

    def openapi() -> dict[str, Any]:
        return contract.complete(generate())

    app.openapi = openapi  # type: ignore[method-assign]
    return app
