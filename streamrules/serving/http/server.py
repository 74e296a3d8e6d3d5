"""The server around the routes: where it listens, and whose requests it lets through."""

import asyncio
import base64
import binascii
import gc
import ipaddress
import logging
import re
import secrets
import socket
import sys
from collections.abc import Iterable, Mapping
from urllib.parse import urlsplit

import uvicorn
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from streamrules.errors import InputError
from streamrules.serving import tokens
from streamrules.serving.tokens import Caller
from streamrules.serving.watching.monitor import log

HEALTH_CHECK = "/healthz"
JSON, CSV, FORM = "application/json", "text/csv", "application/x-www-form-urlencoded"
FORM_KEY = secrets.token_hex(16)
"""Any site can make a browser send a form, but only our own page can put this into it."""
_CLIENT_ROUTES = {"/predict": (JSON,), "/learn": (JSON,), "/outcomes": (JSON, CSV)}
_ANYONE = Caller("anyone on this machine", frozenset(tokens.ROLES))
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


class Guard:
    """Refuses, before its body is read, a request without the right token or from another site.

    A web page can make a name of its own lead here, but not an address. So `Host` must be an
    address, `localhost`, or one of `names`. The scope of a request that passes gains `who`,
    `may_approve` and `media_type`.
    """

    def __init__(self, app: ASGIApp, callers: Mapping[str, Caller], names: Iterable[str]) -> None:
        self._app, self._callers = app, callers
        self._names = {"localhost", *(_name_in(name.encode()) for name in names)} - {""}
        self._last_host: bytes | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_guarded = scope["type"] == "http" and scope["path"] != HEALTH_CHECK
        refusal = self._refusal(scope) if is_guarded else None
        await (refusal or self._app)(scope, receive, send)

    def _refusal(self, scope: Scope) -> JSONResponse | None:
        headers: dict[bytes, bytes] = dict(scope["headers"])
        host, path = headers.get(b"host", b""), scope["path"]
        if host != self._last_host and not self._is_allowed(_name_in(host)):
            return _refused(400, "the Host header names another server; see --allow-host")
        self._last_host = host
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

    def _is_allowed(self, name: str) -> bool:
        return name in self._names or _address(name) is not None


def _needs_of(method: str, path: str) -> tuple[str, tuple[str, ...]]:
    """Return the role that a route needs, and the media types of its body if it takes one."""
    if method != "POST":
        return tokens.VIEWER, ()
    if path in _CLIENT_ROUTES:
        return tokens.CLIENT, _CLIENT_ROUTES[path]
    if not path.startswith("/versions"):
        return tokens.APPROVER, ()
    return tokens.APPROVER, (JSON, FORM) if path.endswith("/approve") else (JSON,)


def is_loopback(host: str) -> bool:
    """Tell whether only this machine can reach a host."""
    address = _address(host)
    return host == "localhost" or (address is not None and address.is_loopback)


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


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
    except binascii.Error:
        return b""


def _refused(status: int, error: str, headers: dict[str, str] | None = None) -> JSONResponse:
    return JSONResponse({"error": error}, status, headers)
