"""Who may talk to the service: the token, and keeping out web pages of other sites."""

import base64
import binascii
import hmac
import ipaddress
from collections.abc import Iterable
from urllib.parse import urlsplit

from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

OPEN = "/healthz"


def is_loopback(host: str) -> bool:
    return host == "localhost" or bool((address := _address(host)) and address.is_loopback)


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


class Guard:
    """Refuses a request before its body is read.

    A page can make a name of its own lead here, but not an address. So `Host` must be an address,
    `localhost`, or one of `names`.
    """

    def __init__(self, app: ASGIApp, token: str | None, names: Iterable[str]) -> None:
        self._app, self._token = app, token and token.encode()
        self._names = {"localhost", *(name.lower() for name in names)}
        self._last_host: bytes | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = (
            self._refusal(scope) if scope["type"] == "http" and scope["path"] != OPEN else None
        )
        await (refusal or self._app)(scope, receive, send)

    def _refusal(self, scope: Scope) -> JSONResponse | None:
        headers: dict[bytes, bytes] = dict(scope["headers"])
        host = headers.get(b"host", b"")
        if host != self._last_host and not self._is_ours(host):
            return _refused(400, "the Host header names another server; see --allow-host")
        self._last_host = host
        if b"origin" in headers and headers[b"origin"].partition(b"://")[2] != host:
            return _refused(403, "pages of other sites may not use this service")
        if self._token and not hmac.compare_digest(_token_in(headers), self._token):
            challenge = {"WWW-Authenticate": 'Basic realm="streamrules"'}
            return _refused(401, "send the token as a bearer token, or as a password", challenge)
        kind = headers.get(b"content-type", b"").partition(b";")[0].strip().lower()
        if (
            scope["method"] == "POST"
            and scope["path"] in ("/predict", "/learn")
            and kind != b"application/json"
        ):
            return _refused(415, "the Content-Type must be application/json")
        return None

    def _is_ours(self, header: bytes) -> bool:
        try:
            name = urlsplit("//" + header.decode("ascii")).hostname or ""
        except ValueError:
            return False
        return name in self._names or _address(name) is not None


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
