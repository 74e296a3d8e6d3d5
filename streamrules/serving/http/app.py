"""The routes. Each is a coroutine, so that the model is only ever used from the event loop."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from importlib import metadata
from typing import Any, Literal

import prometheus_client
from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from fastapi.routing import APIRoute
from pydantic_core import from_json, to_json
from starlette.requests import ClientDisconnect

from streamrules.errors import InputError
from streamrules.rules import formats
from streamrules.serving.http import dashboard, schemas
from streamrules.serving.http.guard import OPEN, Guard
from streamrules.serving.http.metrics import StatusCollector
from streamrules.serving.http.service import TICK, Service
from streamrules.serving.messages import Fault, FieldError
from streamrules.serving.watching.monitor import log

LARGEST_BODY = 16 * 2**20
_STATUSES = {
    Fault.MALFORMED: 400,
    Fault.UNKNOWN_ID: 404,
    Fault.CONFLICT: 409,
    Fault.TOO_LARGE: 413,
    Fault.INVALID: 422,
    Fault.UNAVAILABLE: 503,
}
_PAGE_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; img-src data:; style-src 'unsafe-inline'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class _DirectRoute(APIRoute):
    """Hands the request straight to its function. Resolving parameters would double its time."""

    def get_route_handler(self) -> Callable[[Request], Any]:
        return self.endpoint


def create(service: Service, token: str | None = None, host_names: Iterable[str] = ()) -> FastAPI:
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
    app.add_middleware(Guard, token=token, names=host_names)
    app.exception_handler(RequestValidationError)(_refuse_parameter)
    _add_answering(app.router, service)
    _add_watching(app.router, service)
    return app


def _add_answering(router: APIRouter, service: Service) -> None:
    async def predict(request: Request) -> Response:
        """Answer a row, or a list of them. A row with an id then waits for its label."""
        return await _reply(request, service.predict)

    async def learn(request: Request) -> Response:
        """Take a label, or a list of them. After a reply of 200 it would survive a crash."""
        return await _reply(request, service.learn)

    for function, schema in ((predict, schemas.PREDICT), (learn, schemas.LEARN)):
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
    registry.register(StatusCollector(service))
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
            return _json({"error": str(error), "field": "format"}, 422)
        return Response(text, media_type=formats.MEDIA_TYPES[format], headers=_PAGE_HEADERS)

    @router.get("/status")
    async def status() -> Response:
        """Give the counts, the recent measures, the stability of each feature, and the alerts."""
        return _json(service.status())

    @router.get("/", response_class=HTMLResponse)
    async def home() -> Response:
        """Show a page for people."""
        return HTMLResponse(dashboard.render(service), headers=_PAGE_HEADERS)

    @router.get("/metrics", response_class=Response)
    async def metrics() -> Response:
        """Give the status for Prometheus."""
        return Response(
            prometheus_client.generate_latest(registry), media_type="text/plain; version=0.0.4"
        )

    @router.get(OPEN)
    async def healthz() -> Response:
        """Say that the service is up. This needs no token."""
        return _json({"status": "ok"})


async def _reply(request: Request, act: Callable[[Any], Awaitable[Any]]) -> Response:
    body = None
    try:
        return _json(await act(body := await _body_of(request)))
    except FieldError as error:
        in_list = isinstance(body, list) and error.item is not None
        field = f"[{error.item}].{error.field}" if in_list else error.field
        return _json({"error": str(error), "field": field}, _STATUSES[error.kind])


async def _refuse_parameter(_: Request, error: RequestValidationError) -> Response:
    fault = error.errors()[0]
    return _json({"error": fault["msg"], "field": fault["loc"][-1]}, 422)


async def _body_of(request: Request) -> Any:
    _check_length(int(request.headers.get("content-length", 0)))
    content = bytearray()
    with contextlib.suppress(ClientDisconnect):  # What has come is then no whole document.
        async for part in request.stream():
            content += part
            _check_length(len(content))
    try:
        return from_json(content, allow_inf_nan=False)
    except ValueError as error:
        raise FieldError(
            "", f"the body is not JSON, or is nested too deeply: {error}", Fault.MALFORMED
        ) from None


def _check_length(n_bytes: int) -> None:
    if n_bytes > LARGEST_BODY:
        raise FieldError("", f"a body may have up to {LARGEST_BODY:,} bytes", Fault.TOO_LARGE)


def _json(content: Any, status: int = 200) -> Response:
    return Response(to_json(content, inf_nan_mode="null"), status, media_type="application/json")


async def _keep_ticking(service: Service) -> None:
    while True:
        await asyncio.sleep(TICK)
        try:
            service.tick()
        except Exception:  # Or checkpoints would end without a word.
            log.exception("the service's upkeep failed")
