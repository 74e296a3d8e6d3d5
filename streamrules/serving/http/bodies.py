"""Reading the bodies of requests, and writing those of replies."""

import contextlib
from typing import Any

from fastapi import Request, Response
from pydantic_core import from_json, to_json
from starlette.requests import ClientDisconnect

from streamrules.serving.messages import Fault, FieldError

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
