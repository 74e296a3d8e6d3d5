"""The routes. Each is a coroutine, so that the model is only ever used from the event loop."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from importlib import metadata
from typing import Any, Literal

import prometheus_client
from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from fastapi.routing import APIRoute

from streamrules.errors import InputError
from streamrules.rules import formats
from streamrules.serving import outcome_items
from streamrules.serving.http import bodies, dashboard, records, schemas
from streamrules.serving.http.guard import CSV, OPEN, Guard
from streamrules.serving.http.metrics import StatusCollector
from streamrules.serving.http.service import TICK, Service
from streamrules.serving.http.status import status_of
from streamrules.serving.messages import FieldError
from streamrules.serving.tokens import Caller
from streamrules.serving.watching.monitor import log

_BREATH = 0.005
"""Seconds between slices of upkeep, in which requests are answered."""


class _DirectRoute(APIRoute):
    """Hands the request straight to its function. Resolving parameters would double its time."""

    def get_route_handler(self) -> Callable[[Request], Any]:
        return self.endpoint


def create(
    service: Service, callers: Mapping[str, Caller] | None = None, host_names: Iterable[str] = ()
) -> FastAPI:
    @contextlib.asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        ticking = asyncio.create_task(_keep_ticking(service))
        yield
        ticking.cancel()
        service.close()

    version = metadata.version("streamrules")
    app = FastAPI(
        title="streamrules",
        version=version,
        docs_url=None,
        redoc_url=None,
        lifespan=lifespan,
        redirect_slashes=False,
    )
    app.add_middleware(Guard, callers=callers or {}, names=host_names)
    app.exception_handler(RequestValidationError)(_refuse_parameter)
    _add_answering(app.router, service)
    _add_watching(app.router, service)
    records.add_routes(app.router, service)
    for kind in (InputError, OSError):
        app.exception_handler(kind)(bodies.refuse)
    return app


def _add_answering(router: APIRouter, service: Service) -> None:
    async def predict(request: Request) -> Response:
        """Answer a row, or a list of them. A row with an id then waits for its label."""
        return await _reply(request, service.predict)

    async def learn(request: Request) -> Response:
        """Take a label, or a list of them. After a reply of 200 it would survive a crash."""
        return await _reply(request, service.learn)

    async def outcomes(request: Request) -> Response:
        """Take outcomes by id, as JSON or CSV. Each is recorded, or is told why not."""
        if request.scope["body"] != CSV:
            return await _reply(request, service.outcomes)
        content = await bodies.content_of(request)
        items = await asyncio.to_thread(outcome_items.of_csv, content, service.engine.recipe)
        return bodies.as_json(await service.outcomes(items, request.scope["who"]))

    routes = (predict, schemas.PREDICT), (learn, schemas.LEARN), (outcomes, schemas.OUTCOMES)
    for function, schema in routes:
        path = f"/{function.__name__}"
        router.add_api_route(
            path,
            function,
            methods=["POST"],
            openapi_extra=schema,
            route_class_override=_DirectRoute,
        )


def _add_watching(router: APIRouter, service: Service) -> None:
    registry = prometheus_client.CollectorRegistry()
    registry.register(collector := StatusCollector())
    prometheus_client.ProcessCollector(registry=registry)

    @router.get("/rules", response_class=Response)
    async def rules(
        format: Literal["json", "text", "csv", "sql", "html"] = "json",
        table: str = "data",
        dialect: Literal["sqlite", "postgresql", "duckdb", "spark"] = "sqlite",
        scores: bool = False,
    ) -> Response:
        """Export the rules as they are now."""
        try:
            text = formats.written(
                service.rules(),
                format,
                title=service.name,
                table=table,
                dialect=dialect,
                scores=scores,
            )
        except InputError as error:
            return bodies.as_json({"error": str(error), "field": "format"}, 422)
        return Response(text, media_type=formats.MEDIA_TYPES[format], headers=bodies.PAGE_HEADERS)

    @router.get("/status")
    async def status() -> Response:
        """Give the counts, the recent measures, the stability of each feature, and the alerts."""
        return bodies.as_json(status_of(service, await service.assessment()))

    @router.get("/", response_class=HTMLResponse)
    async def home(request: Request, id: str = "") -> Response:
        """Show a page for people, and with an id, the account of that decision."""
        page = await dashboard.render(service, id, request.scope["may_approve"])
        return HTMLResponse(page, headers=bodies.PAGE_HEADERS)

    @router.get("/metrics", response_class=Response)
    async def metrics() -> Response:
        """Give the status for Prometheus."""
        collector.status = status_of(service, await service.assessment())
        collector.alerts = service.monitor.alerts
        return Response(
            prometheus_client.generate_latest(registry), media_type="text/plain; version=0.0.4"
        )

    @router.head(OPEN, include_in_schema=False)
    @router.get(OPEN)
    async def healthz() -> Response:
        """Say that the service is up. This needs no token."""
        return bodies.as_json({"status": "ok"})


async def _reply(request: Request, act: Callable[[Any, str], Awaitable[Any]]) -> Response:
    body = None
    try:
        body = bodies.parsed(await bodies.content_of(request))
        return bodies.as_json(await act(body, request.scope["who"]))
    except FieldError as error:
        if isinstance(body, list) and error.item is not None:
            error.field = f"[{error.item}].{error.field}"
        return await bodies.refuse(request, error)


async def _refuse_parameter(_: Request, error: RequestValidationError) -> Response:
    fault = error.errors()[0]
    return bodies.as_json({"error": fault["msg"], "field": fault["loc"][-1]}, 422)


async def _keep_ticking(service: Service) -> None:
    is_behind = False
    while True:
        await asyncio.sleep(_BREATH if is_behind else TICK)
        try:
            is_behind = await service.upkeep()
        except Exception:  # Or checkpoints would end without a word.
            is_behind = False
            log.exception("the service's upkeep failed")
