"""Listening on an address, with uvicorn."""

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
from typing import Any
from urllib.parse import urlsplit

import uvicorn
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from streamrules.errors import InputError
from streamrules.serving import tokens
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
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    log.addHandler(handler)
    log.setLevel(logging.INFO)


def run(app: Any, listener: socket.socket) -> None:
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


FORM_KEY = secrets.token_hex(16)
"""Any site can make a browser send a form, but only our own page can put this into it."""
OPEN = "/healthz"
JSON, CSV, FORM = b"application/json", b"text/csv", b"application/x-www-form-urlencoded"
_BODIES = {"/predict": (JSON,), "/learn": (JSON,), "/outcomes": (JSON, CSV)}
_ANYONE = Caller("anyone on this machine", frozenset(tokens.ROLES))


def is_loopback(host: str) -> bool:
    return host == "localhost" or bool((address := _address(host)) and address.is_loopback)


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


class Guard:
    """Refuses a request before its body is read, and notes who sent it as `scope["who"]`.

    A page can make a name of its own lead here, but not an address. So `Host` must be an address,
    `localhost`, or one of `names`.
    """

    def __init__(self, app: ASGIApp, callers: Mapping[str, Caller], names: Iterable[str]) -> None:
        self._app, self._callers = app, callers
        self._names = {"localhost", *(_name_in(name.encode()) for name in names)} - {""}
        self._last_host: bytes | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = (
            self._refusal(scope) if scope["type"] == "http" and scope["path"] != OPEN else None
        )
        await (refusal or self._app)(scope, receive, send)

    def _refusal(self, scope: Scope) -> JSONResponse | None:
        headers: dict[bytes, bytes] = dict(scope["headers"])
        host, path = headers.get(b"host", b""), scope["path"]
        if host != self._last_host and not self._is_ours(host):
            return _refused(400, "the Host header names another server; see --allow-host")
        self._last_host = host
        if b"origin" in headers and not _is_same_site(headers[b"origin"], host):
            return _refused(403, "pages of other sites may not use this service")
        caller = self._callers.get(tokens.digest(_token_in(headers))) if self._callers else _ANYONE
        if caller is None:
            challenge = {"WWW-Authenticate": 'Basic realm="streamrules"'}
            return _refused(401, "send the token as a bearer token, or as a password", challenge)
        scope["who"], changes = caller.name, scope["method"] == "POST"
        role = (
            tokens.VIEWER if not changes else tokens.CLIENT if path in _BODIES else tokens.APPROVER
        )
        if role not in caller.roles and path != "/openapi.json":
            return _refused(403, f"this needs the role {role}, which {caller.name} does not have")
        scope["may_approve"] = tokens.APPROVER in caller.roles
        scope["body"] = headers.get(b"content-type", b"").partition(b";")[0].strip().lower()
        kinds = (JSON, FORM) if path.endswith("/approve") else _BODIES.get(path, (JSON,))
        if (
            changes
            and scope["body"] not in kinds
            and (path in _BODIES or path.startswith("/versions"))
        ):
            said = " or ".join(kind.decode() for kind in kinds if kind != FORM)
            return _refused(415, f"the Content-Type must be {said}")
        return None

    def _is_ours(self, header: bytes) -> bool:
        return (name := _name_in(header)) in self._names or _address(name) is not None


def _name_in(host: bytes) -> str:
    try:
        return urlsplit("//" + host.decode("ascii")).hostname or ""
    except ValueError:
        return ""


def _is_same_site(origin: bytes, host: bytes) -> bool:
    """A proxy may have dropped the port from `Host`."""
    own = origin.partition(b"://")[2].lower()
    return bool(own) and host.lower() in (own, re.sub(rb":\d+$", b"", own))


def _token_in(headers: dict[bytes, bytes]) -> bytes:
    """A browser can send a token only as the password of basic authentication."""
    scheme, _, value = headers.get(b"authorization", b"").partition(b" ")
    if scheme.lower() != b"basic":
        return value if scheme.lower() == b"bearer" else b""
    try:
        return base64.b64decode(value).partition(b":")[2]
    except binascii.Error:
        return b""


def _refused(status: int, error: str, headers: dict[str, str] | None = None) -> JSONResponse:
    return JSONResponse({"error": error}, status, headers)
