"""Who may talk to the service: the token, and keeping out web pages of other sites."""

import base64
import binascii
import ipaddress
import re
from collections.abc import Iterable, Mapping
from urllib.parse import urlsplit

from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from streamrules.serving import tokens
from streamrules.serving.tokens import Caller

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
