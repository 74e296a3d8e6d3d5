"""The HTTP server: its address, its routes, and the guard in front of them.

Each route is a coroutine, so that the model is only ever used from the event loop.
"""

import asyncio
import base64
import contextlib
import functools
import gc
import hmac
import ipaddress
import logging
import os
import re
import secrets
import socket
import sys
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from importlib import metadata
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Literal, NotRequired
from urllib.parse import parse_qsl, urlsplit

import prometheus_client
import uvicorn
from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse, RedirectResponse
from fastapi.routing import APIRoute
from pydantic_core import from_json, to_json
from starlette.convertors import PathConvertor, register_url_convertor
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive, Scope, Send
from typing_extensions import TypedDict

from streamrules.errors import InputError
from streamrules.rules import export
from streamrules.rules.loading import parsed_rules
from streamrules.serving import messages, tokens
from streamrules.serving.answering import Answer
from streamrules.serving.engine import Engine
from streamrules.serving.http.service import Service
from streamrules.serving.http.status import metrics_of, page_of, status_of
from streamrules.serving.refusals import Blame, FieldError, OutcomeResult
from streamrules.serving.store import decisions, schema, versions
from streamrules.serving.tokens import Caller
from streamrules.serving.watching.monitor import log

HEALTH_CHECK = "/healthz"
JSON, CSV, FORM = "application/json", "text/csv", "application/x-www-form-urlencoded"
_FORM_KEY = secrets.token_hex(16)
"""Any site can make a browser send a form, but only our own page can put this into it."""
_CLIENT_ROUTES = {"/predict": (JSON,), "/learn": (JSON,), "/outcomes": (JSON, CSV)}
_TOKEN = "STREAMRULES_TOKEN"
_ANYONE = Caller("anyone on this machine", frozenset(tokens.ROLES))
_TURN = 0.0002
"""Seconds for which a thread that measures may keep a request waiting, each time."""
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


_REFUSALS: dict[int | str, dict[str, Any]] = {
    status: {"description": meaning, "model": Refusal} for status, meaning in _STATUSES.items()
}


def listen(host: str, port: int) -> socket.socket:
    """Take the address at once, so that a busy one is refused before any slow work."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise InputError(f"cannot listen on {host}, port {port}: {error.strerror}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Connections inherit it.
    return listener


def start_logging() -> None:
    """Write the service's log to standard error."""
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    log.addHandler(handler)
    log.setLevel(logging.INFO)


def run(app: ASGIApp, listener: socket.socket) -> None:
    """Serve until SIGINT or SIGTERM. There is no access log, so no request is written down."""
    host, port = listener.getsockname()[:2]
    log.info("serving at http://%s:%s", f"[{host}]" if ":" in host else host, port)
    # A long list makes many short-lived objects, each round of which would scan all waiting rows.
    gc.freeze()
    gc.set_threshold(100_000)
    config = uvicorn.Config(
        app, log_level="warning", access_log=False, proxy_headers=False, timeout_graceful_shutdown=5
    )
    logging.getLogger("uvicorn.error").addFilter(_is_news)
    sys.setswitchinterval(_TURN)
    uvicorn.Server(config).run([listener])


def _is_news(record: logging.LogRecord) -> bool:
    """On stopping, uvicorn says in one line how many requests it ends, and then again for each."""
    return not (record.exc_info and isinstance(record.exc_info[1], asyncio.CancelledError))


def create(engine: Engine, callers: Mapping[str, Caller], host_names: Iterable[str]) -> FastAPI:
    """Return the application that serves an engine. Its `state.service` has the service."""
    service = Service(engine)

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
    app.add_middleware(Guard, callers=callers, names=host_names)
    for add_routes in (_add_answering, _add_watching, _add_records):
        add_routes(app.router, service)
    return app


class _DirectRoute(APIRoute):
    """Hands the request straight to its function. Resolving parameters would double its time."""

    def get_route_handler(self) -> Callable[[Request], Any]:
        return self.endpoint


def _add_answering(router: APIRouter, service: Service) -> None:
    for act, shape, reply in (
        (service.predict, messages.Question, Answer | list[Answer]),
        (service.learn, messages.LearnRequest, dict[str, int]),
        (service.outcomes, messages.Outcome, dict[str, list[OutcomeResult]]),
    ):
        path, body = f"/{act.__name__}", messages.schema_of(shape, or_list=True)
        router.add_api_route(
            path,
            functools.partial(_reply, service, act),
            methods=["POST"],
            name=act.__name__,
            description=act.__doc__,
            response_model=reply,
            responses=_REFUSALS,
            openapi_extra=_taking(body, or_csv=CSV in _CLIENT_ROUTES[path]),
            route_class_override=_DirectRoute,
        )


def _add_watching(router: APIRouter, service: Service) -> None:
    engine, process = service.engine, prometheus_client.ProcessCollector(registry=None)

    @router.get("/rules", response_class=Response)
    async def rules(
        format: Literal["json", "text", "csv", "sql", "html"] = "json",
        table: str = "data",
        dialect: Literal["sqlite", "postgresql", "duckdb", "spark"] = "sqlite",
        scores: bool = False,
    ) -> Response:
        """Export the rules as they are now."""
        options: dict[str, Any] = {"table": table, "dialect": dialect, "scores": scores}
        served, title = engine.served.answerer.rules(), engine.path.name
        with Blame("format"):
            text = export.as_file(served, format, title=title, **options)
        return Response(text, media_type=export.MEDIA_TYPES[format], headers=_PAGE_HEADERS)

    @router.get("/status")
    async def status() -> Response:
        """Give the counts, the recent measures, the stability of each feature, and the alerts."""
        return _as_json(status_of(engine, await service.assessment()))

    @router.get("/", response_class=HTMLResponse)
    async def home(request: Request, id: str = "") -> Response:
        """Show a page for people, and with an id, the account of that decision."""
        page = await page_of(service, id, _FORM_KEY if request.scope["may_approve"] else "")
        return HTMLResponse(page, headers=_PAGE_HEADERS)

    @router.get("/metrics", response_class=Response)
    async def metrics() -> Response:
        """Give the status for Prometheus."""
        families = [*metrics_of(engine, await service.assessment()), *process.collect()]
        text = prometheus_client.generate_latest(SimpleNamespace(collect=lambda: families))
        return Response(text, media_type="text/plain; version=0.0.4")

    @router.head(HEALTH_CHECK, include_in_schema=False)
    @router.get(HEALTH_CHECK)
    async def healthz() -> Response:
        """Say that the service is up. This needs no token."""
        return _as_json({"status": "ok"})


class _AnyText(PathConvertor):
    """The rest of a path. An id may have slashes, and line breaks too."""

    regex = "(?s:.*)"


def _add_records(router: APIRouter, service: Service) -> None:
    def recording() -> Service:
        if not service.store.on_record:
            raise FieldError("", "this route needs a store; serve with --store", 409)
        return service

    register_url_convertor("text", _AnyText())

    @router.get("/decisions/{id:text}", responses=_REFUSALS)
    async def decision(id: str) -> Response:
        """Give the latest decision with this id, and any `earlier` ones."""
        store = recording().store
        if not (stored := decisions.look_up(store.database, store.terms, id)):
            raise FieldError("id", "no decision has this id", 404)
        return _as_json(stored[-1] | {"earlier": stored[:-1]})

    @router.get("/audit", responses=_REFUSALS)
    async def audit() -> Response:
        """Give each upload, approval and correction, oldest first."""
        return _as_json(schema.audit_trail(recording().store.database))

    @router.get("/versions", responses=_REFUSALS)
    async def every_version() -> Response:
        """List the versions. A challenger has its `comparison` with the one that serves."""
        listed = []
        for version in versions.every(recording().store.database):
            listed.append(version.to_dict())
            if version.state == versions.CHALLENGER:
                listed[-1]["comparison"] = await recording().comparison(version)
        return _as_json(listed)

    card = _taking({"type": "object", "description": "A card, as `fit` writes it."})
    approval = _taking(messages.schema_of(messages.Approval))

    @router.post("/versions", responses=_REFUSALS, openapi_extra=card)
    async def upload(request: Request) -> Response:
        """Add a card as a challenger, which is scored beside the serving one and never answers."""
        content, who = await _content_of(request), request.scope["who"]
        return _as_json(recording().upload(parsed_rules(content), who).to_dict())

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
    csv = {CSV: {"schema": {"type": "string"}}} if or_csv else {}
    return {"requestBody": {"content": {JSON: {"schema": json_schema}, **csv}, "required": True}}


async def _reply(service: Service, act: Callable[..., Any], request: Request) -> Response:
    """Act on a client's body. If that is a list, a refusal names the place of the fault."""
    content = await _content_of(request)
    if request.scope["media_type"] == CSV:
        body: object = await asyncio.to_thread(messages.read_csv, content, service.engine.recipe)
    else:
        body = _parsed_json(content)
    try:
        return _as_json(await act(body, request.scope["who"]))
    except FieldError as error:
        if isinstance(body, list) and error.place is not None:
            error.field = f"[{error.place}].{error.field}"
        raise


async def _content_of(request: Request) -> bytes:
    _check_length(int(request.headers.get("content-length", 0)))
    content = bytearray()
    try:
        async for part in request.stream():
            content += part
            _check_length(len(content))
    except ClientDisconnect:
        raise FieldError("", "the body was cut short", 400) from None
    return bytes(content)


def _check_length(n_bytes: int) -> None:
    if n_bytes > LARGEST_BODY:
        raise FieldError("", f"a body may have up to {LARGEST_BODY:,} bytes", 413)


def _parsed_json(content: bytes) -> object:
    try:
        return from_json(content, allow_inf_nan=False)
    except ValueError as error:
        cause = f"the body is not JSON, or is nested too deeply: {error}"
        raise FieldError("", cause, 400) from None


def _parsed_form(content: bytes) -> dict[str, str]:
    form = dict(parse_qsl(content.decode(errors="replace")))
    if not hmac.compare_digest(form.get("key", "").encode(), _FORM_KEY.encode()):
        cause = "this form is not from the service's own page; open that page again"
        raise FieldError("", cause, 403)
    return form


def _as_json(content: object, status: int = 200) -> Response:
    return Response(to_json(content, inf_nan_mode="null"), status, media_type=JSON)


async def _refuse(_: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):  # A parameter of the query.
        error = FieldError(error.errors()[0]["loc"][-1], error.errors()[0]["msg"])
    if not isinstance(error, FieldError):
        error = FieldError("", error, 503 if isinstance(error, OSError) else 422)
    cause = str(error).encode(errors="backslashreplace").decode()
    return _as_json(Refusal(error=cause, field=error.field), error.status)


class Guard:
    """Refuses, before its body is read, a request without the right token or from another site.

    A web page can make a name of its own lead here, but not an address. So `Host` must be an
    address, `localhost`, or one of `names`. The scope of a request that passes gains `who`,
    `may_approve` and `media_type`.
    """

    def __init__(self, app: ASGIApp, callers: Mapping[str, Caller], names: Iterable[str]) -> None:
        self._app, self._callers = app, callers
        self._names = {"localhost", *(_name_in(name.encode()) for name in names)} - {""}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_guarded = scope["type"] == "http" and scope["path"] != HEALTH_CHECK
        refusal = self._refusal(scope) if is_guarded else None
        await (refusal or self._app)(scope, receive, send)

    def _refusal(self, scope: Scope) -> JSONResponse | None:
        headers: dict[bytes, bytes] = dict(scope["headers"])
        host, path = headers.get(b"host", b""), scope["path"]
        if (name := _name_in(host)) not in self._names and _address(name) is None:
            return _refused(400, "the Host header names another server; see --allow-host")
        if b"origin" in headers and not _is_same_site(headers[b"origin"], host):
            return _refused(403, "pages of other sites may not use this service")
        caller = self._callers.get(tokens.digest(_token_in(headers))) if self._callers else _ANYONE
        if caller is None:
            challenge = {"WWW-Authenticate": 'Basic realm="streamrules"'}
            return _refused(401, "send the token as a bearer token, or as a password", challenge)
        role, media_types = _needs_of(scope["method"], path)
        if role not in caller.roles and path != "/openapi.json":
            return _refused(403, f"this needs the role {role}, which {caller.name} does not have")
        content_type = headers.get(b"content-type", b"")
        media_type = content_type.partition(b";")[0].strip().lower().decode("latin-1")
        if media_types and media_type not in media_types:
            allowed = " or ".join(name for name in media_types if name != FORM)
            return _refused(415, f"the Content-Type must be {allowed}")
        may_approve = tokens.APPROVER in caller.roles
        scope.update(who=caller.name, may_approve=may_approve, media_type=media_type)
        return None


def _needs_of(method: str, path: str) -> tuple[str, tuple[str, ...]]:
    """Return the role that a route needs, and the media types of its body if it takes one."""
    if method != "POST":
        return tokens.VIEWER, ()
    if path in _CLIENT_ROUTES:
        return tokens.CLIENT, _CLIENT_ROUTES[path]
    if not path.startswith("/versions"):
        return tokens.APPROVER, ()
    return tokens.APPROVER, (JSON, FORM) if path.endswith("/approve") else (JSON,)


def callers_for(host: str, path: Path | None) -> dict[str, Caller]:
    """Return the caller of each token's hash. Only a host on loopback may do without any."""
    callers = tokens.read(path) if path else {}
    if token := os.environ.get(_TOKEN, "").strip():
        callers[tokens.digest(os.fsencode(token))] = Caller(_TOKEN, _ANYONE.roles)
    address = _address(host)
    if not (callers or host == "localhost" or (address and address.is_loopback)):
        cure = f"give --tokens, or set {_TOKEN} to a secret"
        raise InputError(f"{host} can be reached from other machines; {cure}")
    return callers


@functools.lru_cache
def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


@functools.lru_cache
def _name_in(host: bytes) -> str:
    try:
        return urlsplit("//" + host.decode("ascii")).hostname or ""
    except ValueError:
        return ""


def _is_same_site(origin: bytes, host: bytes) -> bool:
    site = origin.partition(b"://")[2].lower()
    without_port = re.sub(rb":\d+$", b"", site)  # A proxy may have dropped it from `Host`.
    return bool(site) and host.lower() in (site, without_port)


def _token_in(headers: dict[bytes, bytes]) -> bytes:
    """Return a bearer token, or the password of basic authentication, which browsers use."""
    scheme, _, value = headers.get(b"authorization", b"").partition(b" ")
    if scheme.lower() != b"basic":
        return value if scheme.lower() == b"bearer" else b""
    try:
        return base64.b64decode(value).partition(b":")[2]
    except ValueError:
        return b""


def _refused(status: int, error: str, headers: dict[str, str] | None = None) -> JSONResponse:
    return JSONResponse({"error": error}, status, headers)
