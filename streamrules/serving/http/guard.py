"""The guard in front of the routes: who is calling, from where, and with what role."""

import base64
import functools
import ipaddress
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from urllib.parse import urlsplit

from fastapi import Request
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

from streamrules.errors import InputError
from streamrules.serving import tokens
from streamrules.serving.http.bodies import CSV, FORM, FORM_WITH_FILE, JSON, refuse
from streamrules.serving.tokens import Caller

HEALTH_CHECK = "/healthz"
CLIENT_ROUTES = {"/predict": (JSON,), "/learn": (JSON,), "/outcomes": (JSON, CSV)}
_TOKEN = "STREAMRULES_TOKEN"
_ANYONE = Caller("anyone on this machine", frozenset(tokens.ROLES))


class Guard:
    """Refuses, before its body is read, a request without the right token or from another site.

    A web page can make a name of its own lead here, but not an address. So `Host` must be an
    address, `localhost`, or one of `names`. The scope of a request that passes gains its `caller`
    and `media_type`.
    """

    def __init__(self, app: ASGIApp, callers: Mapping[str, Caller], names: Iterable[str]) -> None:
        self._app, self._callers = app, callers
        self._names = {"localhost", *(_name_in(name.encode()) for name in names)} - {""}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_guarded = scope["type"] == "http" and scope["path"] != HEALTH_CHECK
        refusal = self._refusal(scope) if is_guarded else None
        reply = await refuse(Request(scope), refusal) if refusal else self._app
        await reply(scope, receive, send)

    def _refusal(self, scope: Scope) -> HTTPException | None:
        headers: dict[bytes, bytes] = dict(scope["headers"])
        host, path = headers.get(b"host", b""), scope["path"]
        if (name := _name_in(host)) not in self._names and _address(name) is None:
            return HTTPException(400, "the Host header names another server; see --allow-host")
        if b"origin" in headers and not _is_same_site(headers[b"origin"], host):
            return HTTPException(403, "pages of other sites may not use this service")
        caller = self._callers.get(tokens.digest(_token_in(headers))) if self._callers else _ANYONE
        if caller is None:
            cure = "sign in with your token as the password, or send it as a bearer token"
            challenge = {"WWW-Authenticate": 'Basic realm="streamrules"'}
            return HTTPException(401, cure, challenge)
        role, media_types = _needs_of(scope["method"], path)
        if role not in caller.roles and path != "/openapi.json":
            cause = f"this needs the role {role}, which {caller.name} does not have"
            return HTTPException(403, cause)
        content_type = headers.get(b"content-type", b"")
        media_type = content_type.partition(b";")[0].strip().lower().decode("latin-1")
        if media_types and media_type not in media_types:
            allowed = " or ".join(name for name in media_types if name in (JSON, CSV))
            return HTTPException(415, f"the Content-Type must be {allowed}")
        scope.update(caller=caller, media_type=media_type)
        return None


def _needs_of(method: str, path: str) -> tuple[str, tuple[str, ...]]:
    """Return the role that a route needs, and the media types of its body if it takes one."""
    if method != "POST":
        return tokens.VIEWER, ()
    if path in CLIENT_ROUTES:
        return tokens.CLIENT, CLIENT_ROUTES[path]
    if path.startswith("/events/"):
        return tokens.CLIENT, (JSON, CSV)
    if not path.startswith(("/versions", "/alerts")):
        return tokens.APPROVER, ()
    return tokens.APPROVER, (JSON, FORM_WITH_FILE if path == "/versions" else FORM)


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
