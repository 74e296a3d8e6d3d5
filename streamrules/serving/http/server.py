"""The HTTP server: its address, and the routes that answer rows and watch the answers.

Each route is a coroutine, so that the model is only ever used from the event loop.
"""

import asyncio
import contextlib
import functools
import gc
import logging
import socket
import sys
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from importlib import metadata
from types import SimpleNamespace
from typing import Any, Literal

import prometheus_client
import uvicorn
from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.responses import HTMLResponse
from fastapi.routing import APIRoute
from starlette.types import ASGIApp

from streamrules.errors import InputError
from streamrules.rules import export
from streamrules.serving import messages
from streamrules.serving.answering import Answer
from streamrules.serving.engine import Engine
from streamrules.serving.http import bodies, pages, records
from streamrules.serving.http.bodies import CSV, PAGE_HEADERS, REFUSALS, as_json, taking
from streamrules.serving.http.guard import CLIENT_ROUTES, HEALTH_CHECK, Guard
from streamrules.serving.http.service import Service
from streamrules.serving.http.status import finding_of, metrics_of, status_of
from streamrules.serving.refusals import Blame, FieldError, OutcomeResult
from streamrules.serving.tokens import Caller
from streamrules.serving.watching.monitor import log

_TURN = 0.0002
"""Seconds for which a thread that measures may keep a request waiting, each time."""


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
        exception_handlers=dict.fromkeys(bodies.REFUSED, bodies.refuse),
    )
    app.state.service = service
    app.add_middleware(Guard, callers=callers, names=host_names)
    for add_routes in (_add_answering, _add_watching, records.add_routes):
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
            responses=REFUSALS,
            openapi_extra=taking(body, or_csv=CSV in CLIENT_ROUTES[path]),
            route_class_override=_DirectRoute,
        )


def _add_watching(router: APIRouter, service: Service) -> None:
    engine, process = service.engine, prometheus_client.ProcessCollector(registry=None)
    acknowledgement = taking(messages.schema_of(messages.Acknowledgement))

    @router.get("/rules", response_class=Response)
    async def rules(
        format: Literal["json", "text", "csv", "sql", "html", "design"] = "json",
        table: str = "data",
        dialect: Literal["sqlite", "postgresql", "duckdb", "spark"] = "sqlite",
        scores: bool = False,
    ) -> Response:
        """Export the rules as they are now."""
        options: dict[str, Any] = {"table": table, "dialect": dialect, "scores": scores}
        served, title = engine.served.answerer.rules(), engine.path.name
        with Blame("format"):
            text = export.as_file(served, format, title=title, **options)
        return Response(text, media_type=export.MEDIA_TYPES[format], headers=PAGE_HEADERS)

    @router.get("/status")
    async def status() -> Response:
        """Give the counts, the recent measures, the stability of each feature, and the alerts."""
        return as_json(status_of(engine, await service.assessment()))

    @router.get("/", response_class=HTMLResponse)
    async def home(request: Request, id: str = "") -> Response:
        """Show a page for people, and with an id, the account of that decision."""
        return bodies.as_page(await pages.home(service, request.scope["caller"], id))

    @router.post("/alerts/acknowledge", responses=REFUSALS, openapi_extra=acknowledgement)
    async def acknowledge(request: Request) -> Response:
        """Make an alert a note, until it gets worse."""
        fields = await bodies.fields_of(request)
        note, who = messages.note_in(fields), request.scope["caller"].name
        noted = await service.acknowledge(fields.get("kind"), fields.get("feature"), who, note)
        return bodies.led_to(request, "") or as_json(finding_of(noted))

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
        return as_json({"status": "ok"})


async def _reply(service: Service, act: Callable[..., Any], request: Request) -> Response:
    """Act on a client's body. If that is a list, a refusal names the place of the fault."""
    content = await bodies.content_of(request)
    if request.scope["media_type"] == CSV:
        body: object = await asyncio.to_thread(messages.read_csv, content, service.engine.recipe)
    else:
        body = bodies.parsed_json(content)
    try:
        return as_json(await act(body, request.scope["caller"].name))
    except FieldError as error:
        if isinstance(body, list) and error.place is not None:
            error.field = f"[{error.place}].{error.field}"
        raise
