"""The routes. Each is a coroutine, so that the model is only ever used from the event loop."""

import asyncio
import contextlib
import hmac
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from importlib import metadata
from typing import Any, Literal, NotRequired
from urllib.parse import parse_qsl

import prometheus_client
from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, RedirectResponse
from fastapi.routing import APIRoute
from pydantic_core import from_json, to_json
from starlette.requests import ClientDisconnect
from typing_extensions import TypedDict

from streamrules.errors import InputError
from streamrules.rules import export
from streamrules.serving import messages
from streamrules.serving.answering import Answer
from streamrules.serving.engine import Engine, LabelCounts
from streamrules.serving.http import dashboard
from streamrules.serving.http.server import CSV, FORM, FORM_KEY, HEALTH_CHECK, JSON, Guard
from streamrules.serving.http.service import RecordingService, Service
from streamrules.serving.http.status import StatusCollector, status_of
from streamrules.serving.refusals import Blame, Fault, FieldError, OutcomeResult
from streamrules.serving.store import decisions, schema, versions
from streamrules.serving.store.engine import RecordingEngine
from streamrules.serving.tokens import Caller

LARGEST_BODY = 16 * 2**20
_PAGE_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; img-src data:; style-src 'unsafe-inline'; frame-ancestors 'none'; "
        "form-action 'self'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_STATUSES = {
    400: "The body is not JSON, or the Host is another's.",
    401: "The token is missing or wrong.",
    403: "The caller lacks the role, or is another site's page.",
    404: "Nothing has this id.",
    409: "The id has another row or label, or this needs a model or a store.",
    413: "The body or the list is too long.",
    415: "The body is not declared as JSON.",
    422: "A field cannot be used. Nothing was changed.",
    503: "The disk is full. Nothing was changed.",
}


class Refusal(TypedDict):
    """Why a request was refused, and which field of it was at fault."""

    error: str
    field: NotRequired[str]


class OutcomeResults(TypedDict):
    """What became of each outcome, in the order in which they were sent."""

    results: list[OutcomeResult]


_REFUSALS: dict[int | str, dict[str, Any]] = {
    status: {"description": meaning, "content": {JSON: {"schema": messages.schema_of(Refusal)}}}
    for status, meaning in _STATUSES.items()
}


def create(
    engine: Engine, callers: Mapping[str, Caller] | None = None, host_names: Iterable[str] = ()
) -> FastAPI:
    """Return the application that serves an engine. Its `state.service` has the service."""
    service = RecordingService(engine) if isinstance(engine, RecordingEngine) else Service(engine)

    @contextlib.asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        upkeep = asyncio.create_task(service.keep_up())
        yield
        upkeep.cancel()
        service.close()

    app = FastAPI(
        title="streamrules",
        version=metadata.version("streamrules"),
        docs_url=None,
        redoc_url=None,
        lifespan=lifespan,
        redirect_slashes=False,
        exception_handlers=dict.fromkeys([InputError, OSError, RequestValidationError], _refuse),
    )
    app.state.service = service
    app.add_middleware(Guard, callers=callers or {}, names=host_names)
    _add_answering(app.router, service)
    _add_watching(app.router, service)
    _add_records(app.router, service)
    return app


class _DirectRoute(APIRoute):
    """Hands the request straight to its function. Resolving parameters would double its time."""

    def get_route_handler(self) -> Callable[[Request], Any]:
        return self.endpoint


def _add_answering(router: APIRouter, service: Service) -> None:
    async def predict(request: Request) -> Response:
        """Answer a row, or a list of them. A row with an id then waits for its label."""
        return await _reply(request, service.predict)

    async def learn(request: Request) -> Response:
        """Take a label, or a list of them. After a reply of 200 it would survive a crash."""
        return await _reply(request, service.learn)

    async def outcomes(request: Request) -> Response:
        """Take outcomes by id, as JSON or CSV. Each is recorded, or is told why not."""
        if request.scope["media_type"] != CSV:
            return await _reply(request, service.outcomes)
        content = await _content_of(request)
        sent = await asyncio.to_thread(messages.outcomes_in_csv, content, service.engine.recipe)
        return _as_json(await service.outcomes(sent, request.scope["who"]))

    for endpoint, shape, reply in (
        (predict, messages.Question, Answer | list[Answer]),
        (learn, messages.Lesson, LabelCounts),
        (outcomes, messages.Outcome, OutcomeResults),
    ):
        router.add_api_route(
            f"/{endpoint.__name__}",
            endpoint,
            methods=["POST"],
            response_model=reply,
            responses=_REFUSALS,
            openapi_extra=_taking(messages.schema_of(shape, or_list=True), endpoint is outcomes),
            route_class_override=_DirectRoute,
        )


def _add_watching(router: APIRouter, service: Service) -> None:
    registry, collector = prometheus_client.CollectorRegistry(), StatusCollector()
    registry.register(collector)
    prometheus_client.ProcessCollector(registry=registry)

    @router.get("/rules", response_class=Response)
    async def rules(
        format: Literal["json", "text", "csv", "sql", "html"] = "json",
        table: str = "data",
        dialect: Literal["sqlite", "postgresql", "duckdb", "spark"] = "sqlite",
        scores: bool = False,
    ) -> Response:
        """Export the rules as they are now."""
        served, title = service.engine.answerer.rules(), service.engine.path.name
        with Blame("format"):
            text = export.as_file(
                served, format, title=title, table=table, dialect=dialect, scores=scores
            )
        return Response(text, media_type=export.MEDIA_TYPES[format], headers=_PAGE_HEADERS)

    @router.get("/status")
    async def status() -> Response:
        """Give the counts, the recent measures, the stability of each feature, and the alerts."""
        return _as_json(status_of(service, await service.assessment()))

    @router.get("/", response_class=HTMLResponse)
    async def home(request: Request, id: str = "") -> Response:
        """Show a page for people, and with an id, the account of that decision."""
        page = await dashboard.render(service, id, request.scope["may_approve"])
        return HTMLResponse(page, headers=_PAGE_HEADERS)

    @router.get("/metrics", response_class=Response)
    async def metrics() -> Response:
        """Give the status for Prometheus."""
        collector.status = status_of(service, await service.assessment())
        collector.alerts = service.monitor.alerts
        text = prometheus_client.generate_latest(registry)
        return Response(text, media_type="text/plain; version=0.0.4")

    @router.head(HEALTH_CHECK, include_in_schema=False)
    @router.get(HEALTH_CHECK)
    async def healthz() -> Response:
        """Say that the service is up. This needs no token."""
        return _as_json({"status": "ok"})


def _add_records(router: APIRouter, service: Service) -> None:
    def recording() -> RecordingService:
        if not isinstance(service, RecordingService):
            raise FieldError("", "this route needs a store; serve with --store", Fault.CONFLICT)
        return service

    @router.get("/decisions/{id:path}", responses=_REFUSALS)
    async def decision(id: str) -> Response:
        """Give the latest decision with this id, and any `earlier` ones."""
        store = recording().store
        if not (stored := decisions.look_up(store.sql, store.terms, id)):
            raise FieldError("id", "no decision has this id", Fault.UNKNOWN_ID)
        return _as_json(stored[-1] | {"earlier": stored[:-1]})

    @router.get("/audit", responses=_REFUSALS)
    async def audit() -> Response:
        """Give each upload, approval and correction, oldest first."""
        return _as_json(schema.audit_trail(recording().store.sql))

    @router.get("/versions", responses=_REFUSALS)
    async def every_version() -> Response:
        """List the versions. A challenger has its `comparison` with the one that serves."""
        listed = []
        for version in versions.every(recording().store.sql):
            listed.append(version.to_dict())
            if version.state == versions.CHALLENGER:
                listed[-1]["comparison"] = await recording().comparison(version)
        return _as_json(listed)

    card = _taking({"type": "object", "description": "A card, as `fit` writes it."})
    approval = _taking(messages.schema_of(messages.Approval))

    @router.post("/versions", responses=_REFUSALS, openapi_extra=card)
    async def upload(request: Request) -> Response:
        """Add a card as a challenger, which is scored beside the serving one and never answers."""
        content = await _content_of(request)
        return _as_json(recording().upload(content, request.scope["who"]).to_dict())

    @router.post("/versions/{version}/approve", responses=_REFUSALS, openapi_extra=approval)
    async def approve(version: str, request: Request) -> Response:
        """Let a version serve. To approve a retired one is to go back to it."""
        content, is_form = await _content_of(request), request.scope["media_type"] == FORM
        note = messages.note_in(_parsed_form(content) if is_form else _parsed_json(content))
        approved = await recording().approve(version, request.scope["who"], note)
        return RedirectResponse("../../", 303) if is_form else _as_json(approved.to_dict())

    @router.get("/versions/{version}/report", response_class=HTMLResponse, responses=_REFUSALS)
    async def report(version: str) -> Response:
        """Validate a version on the stored decisions, against the serving card."""
        page = await recording().job("report", recording().version(version).version)
        return HTMLResponse(page, headers=_PAGE_HEADERS)


def _taking(json_schema: dict[str, Any], or_csv: bool = False) -> dict[str, Any]:
    """Describe in OpenAPI the body of a route that reads it by itself."""
    content = {JSON: {"schema": json_schema}}
    if or_csv:
        content[CSV] = {"schema": {"type": "string"}}
    return {"requestBody": {"content": content, "required": True}}


async def _reply(request: Request, act: Callable[[object, str], Awaitable[object]]) -> Response:
    """Act on a body of JSON. If that is a list, a refusal names the place of the fault."""
    body = None
    try:
        body = _parsed_json(await _content_of(request))
        return _as_json(await act(body, request.scope["who"]))
    except FieldError as error:
        if isinstance(body, list) and error.place is not None:
            error.field = f"[{error.place}].{error.field}"
        return await _refuse(request, error)


async def _content_of(request: Request) -> bytes:
    _check_length(int(request.headers.get("content-length", 0)))
    content = bytearray()
    try:
        async for part in request.stream():
            content += part
            _check_length(len(content))
    except ClientDisconnect:
        raise FieldError("", "the body was cut short", Fault.MALFORMED) from None
    return bytes(content)


def _check_length(n_bytes: int) -> None:
    if n_bytes > LARGEST_BODY:
        raise FieldError("", f"a body may have up to {LARGEST_BODY:,} bytes", Fault.TOO_LARGE)


def _parsed_json(content: bytes) -> object:
    try:
        return from_json(content, allow_inf_nan=False)
    except ValueError as error:
        cause = f"the body is not JSON, or is nested too deeply: {error}"
        raise FieldError("", cause, Fault.MALFORMED) from None


def _parsed_form(content: bytes) -> dict[str, str]:
    form = dict(parse_qsl(content.decode(errors="replace")))
    if not hmac.compare_digest(form.get("key", "").encode(), FORM_KEY.encode()):
        cause = "this form is not from the service's own page; open that page again"
        raise FieldError("", cause, Fault.FORBIDDEN)
    return form


def _as_json(content: object, status: int = 200) -> Response:
    return Response(to_json(content, inf_nan_mode="null"), status, media_type=JSON)


async def _refuse(_: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):  # A parameter of the query.
        fault = error.errors()[0]
        error = FieldError(fault["loc"][-1], fault["msg"])
    if not isinstance(error, FieldError):
        error = FieldError(
            "", error, Fault.UNAVAILABLE if isinstance(error, OSError) else Fault.INVALID
        )
    cause = str(error).encode(errors="backslashreplace").decode()
    return _as_json(Refusal(error=cause, field=error.field), error.kind.value)
