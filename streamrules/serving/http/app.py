"""The routes. Each is a coroutine, so that the model is only ever used from the event loop."""

import asyncio
import contextlib
import hmac
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from importlib import metadata
from typing import Any, Literal
from urllib.parse import parse_qsl

import prometheus_client
from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, RedirectResponse
from fastapi.routing import APIRoute
from pydantic_core import from_json, to_json
from starlette.requests import ClientDisconnect

from streamrules.errors import InputError
from streamrules.rules import formats
from streamrules.serving import messages
from streamrules.serving.http import dashboard, schemas
from streamrules.serving.http.server import CSV, FORM, FORM_KEY, OPEN, Guard
from streamrules.serving.http.service import TICK, RecordingService, Service
from streamrules.serving.http.status import StatusCollector, status_of
from streamrules.serving.messages import Fault, FieldError
from streamrules.serving.store import decisions, schema, versions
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
    add_routes(app.router, service)
    for kind in (InputError, OSError):
        app.exception_handler(kind)(refuse)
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
        content = await content_of(request)
        items = await asyncio.to_thread(messages.of_csv, content, service.engine.recipe)
        return as_json(await service.outcomes(items, request.scope["who"]))

    routes = (predict, schemas.PREDICT), (learn, schemas.LEARN), (outcomes, schemas.OUTCOMES)
    for function, operation in routes:
        path = f"/{function.__name__}"
        router.add_api_route(
            path,
            function,
            methods=["POST"],
            openapi_extra=operation,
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
            return as_json({"error": str(error), "field": "format"}, 422)
        return Response(text, media_type=formats.MEDIA_TYPES[format], headers=PAGE_HEADERS)

    @router.get("/status")
    async def status() -> Response:
        """Give the counts, the recent measures, the stability of each feature, and the alerts."""
        return as_json(status_of(service, await service.assessment()))

    @router.get("/", response_class=HTMLResponse)
    async def home(request: Request, id: str = "") -> Response:
        """Show a page for people, and with an id, the account of that decision."""
        page = await dashboard.render(service, id, request.scope["may_approve"])
        return HTMLResponse(page, headers=PAGE_HEADERS)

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
        return as_json({"status": "ok"})


async def _reply(request: Request, act: Callable[[Any, str], Awaitable[Any]]) -> Response:
    body = None
    try:
        body = parsed(await content_of(request))
        return as_json(await act(body, request.scope["who"]))
    except FieldError as error:
        if isinstance(body, list) and error.item is not None:
            error.field = f"[{error.item}].{error.field}"
        return await refuse(request, error)


async def _refuse_parameter(_: Request, error: RequestValidationError) -> Response:
    fault = error.errors()[0]
    return as_json({"error": fault["msg"], "field": fault["loc"][-1]}, 422)


async def _keep_ticking(service: Service) -> None:
    is_behind = False
    while True:
        await asyncio.sleep(_BREATH if is_behind else TICK)
        try:
            is_behind = await service.upkeep()
        except Exception:  # Or checkpoints would end without a word.
            is_behind = False
            log.exception("the service's upkeep failed")


_LONGEST_NOTE = 2000


def add_routes(router: APIRouter, service: Service) -> None:
    def stored() -> RecordingService:
        if not isinstance(service, RecordingService):
            raise FieldError("", "this route needs a store; serve with --store", Fault.CONFLICT)
        return service

    @router.get("/decisions/{id:path}", responses=schemas.REFUSALS)
    async def decision(id: str) -> Response:
        """Give the latest decision with this id, and any `earlier` ones."""
        store = stored().store
        if not (found := decisions.look_up(store.sql, store.terms, id)):
            raise FieldError("id", "no decision has this id", Fault.UNKNOWN_ID)
        return as_json(found[-1] | {"earlier": found[:-1]})

    @router.get("/audit", responses=schemas.REFUSALS)
    async def audit() -> Response:
        """Give each upload, approval and correction, oldest first."""
        return as_json(schema.audit_trail(stored().store.sql))

    @router.get("/versions", responses=schemas.REFUSALS)
    async def every_version() -> Response:
        """List the versions. A challenger has its `comparison` with the one that serves."""
        found = []
        for own in versions.every(stored().store.sql):
            is_new = own.state == versions.CHALLENGER
            found.append(
                own.to_dict() | ({"comparison": await stored().standing(own)} if is_new else {})
            )
        return as_json(found)

    @router.post("/versions", openapi_extra=schemas.UPLOAD)
    async def upload(request: Request) -> Response:
        """Add a card as a challenger, which is scored beside the serving one and never answers."""
        content = await content_of(request)
        return as_json(stored().upload(content, request.scope["who"]).to_dict())

    @router.post("/versions/{version}/approve", openapi_extra=schemas.APPROVE)
    async def approve(version: str, request: Request) -> Response:
        """Let a version serve. To approve a retired one is to go back to it."""
        note = _note_in(await content_of(request), is_form := request.scope["body"] == FORM)
        found = await stored().approve(version, request.scope["who"], note)
        return RedirectResponse("../../", 303) if is_form else as_json(found.to_dict())

    @router.get(
        "/versions/{version}/report", response_class=HTMLResponse, responses=schemas.REFUSALS
    )
    async def report(version: str) -> Response:
        """Validate a version on the stored decisions, against the serving card."""
        page = await stored().job("report", stored().version(version).version)
        return HTMLResponse(page, headers=PAGE_HEADERS)


def _note_in(content: bytes, is_form: bool) -> str:
    body: Any = dict(parse_qsl(content.decode(errors="replace"))) if is_form else parsed(content)
    if is_form and not hmac.compare_digest(body.get("key", "").encode(), FORM_KEY.encode()):
        cause = "this form is not from the service's own page; open that page again"
        raise FieldError("", cause, Fault.FORBIDDEN)
    note = body.get("note") if isinstance(body, dict) else None
    if not isinstance(note, str) or not note.strip() or len(note) > _LONGEST_NOTE:
        raise FieldError("note", f"say why, in a note of up to {_LONGEST_NOTE:,} characters")
    return note


LARGEST_BODY = 16 * 2**20
PAGE_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; img-src data:; style-src 'unsafe-inline'; frame-ancestors 'none'; "
        "form-action 'self'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_STATUSES = {
    Fault.MALFORMED: 400,
    Fault.FORBIDDEN: 403,
    Fault.UNKNOWN_ID: 404,
    Fault.CONFLICT: 409,
    Fault.TOO_LARGE: 413,
    Fault.INVALID: 422,
    Fault.UNAVAILABLE: 503,
}


async def content_of(request: Request) -> bytes:
    _check_length(int(request.headers.get("content-length", 0)))
    content = bytearray()
    with contextlib.suppress(ClientDisconnect):
        async for part in request.stream():
            content += part
            _check_length(len(content))
        return bytes(content)
    raise FieldError("", "the body was cut short", Fault.MALFORMED)


def parsed(content: bytes) -> Any:
    try:
        return from_json(content, allow_inf_nan=False)
    except ValueError as error:
        raise FieldError(
            "", f"the body is not JSON, or is nested too deeply: {error}", Fault.MALFORMED
        ) from None


def as_json(content: Any, status: int = 200) -> Response:
    return Response(to_json(content, inf_nan_mode="null"), status, media_type="application/json")


async def refuse(_: Request, error: Exception) -> Response:
    kind = Fault.UNAVAILABLE if isinstance(error, OSError) else Fault.INVALID
    field, kind = (error.field, error.kind) if isinstance(error, FieldError) else ("", kind)
    said = str(error).encode(errors="backslashreplace").decode()
    return as_json({"error": said, "field": field}, _STATUSES[kind])


def _check_length(n_bytes: int) -> None:
    if n_bytes > LARGEST_BODY:
        raise FieldError("", f"a body may have up to {LARGEST_BODY:,} bytes", Fault.TOO_LARGE)
