"""The bodies of requests and replies: JSON for programs, and forms and pages for people."""

import email.parser
import email.policy
import hmac
import secrets
from typing import Any, NotRequired
from urllib.parse import parse_qsl

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, RedirectResponse
from pydantic_core import from_json, to_json
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from typing_extensions import TypedDict

from streamrules.errors import InputError
from streamrules.rules.export import page
from streamrules.serving.refusals import FieldError

JSON, CSV = "application/json", "text/csv"
FORM, FORM_WITH_FILE = "application/x-www-form-urlencoded", "multipart/form-data"
FORM_KEY = secrets.token_hex(16)
"""Any site can make a browser send a form, but only our own page can put this into it."""
REFUSED = (InputError, OSError, RequestValidationError, HTTPException)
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


REFUSALS: dict[int | str, dict[str, Any]] = {
    status: {"description": meaning, "model": Refusal} for status, meaning in _STATUSES.items()
}


def taking(json_schema: dict[str, Any], or_csv: bool = False) -> dict[str, Any]:
    """Describe in OpenAPI the body of a route that reads it by itself."""
    csv = {CSV: {"schema": {"type": "string"}}} if or_csv else {}
    return {"requestBody": {"content": {JSON: {"schema": json_schema}, **csv}, "required": True}}


async def content_of(request: Request) -> bytes:
    """Read a body, unless it is too long."""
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


def parsed_json(content: bytes) -> object:
    """Parse a body, or refuse it."""
    try:
        return from_json(content, allow_inf_nan=False)
    except ValueError as error:
        cause = f"the body is not JSON, or is nested too deeply: {error}"
        raise FieldError("", cause, 400) from None


def is_browser(request: Request) -> bool:
    """Tell whether the caller asks for a page."""
    return "text/html" in request.headers.get("accept", "")


def is_form(request: Request) -> bool:
    """Tell whether a request was sent from a page."""
    return request.scope["media_type"] in (FORM, FORM_WITH_FILE)


async def fields_of(request: Request) -> dict[str, Any]:
    """Return the fields of a JSON object, or of a form. That of a file is bytes."""
    content, fields = await content_of(request), dict[str, Any]()
    if not is_form(request):
        return body if isinstance(body := parsed_json(content), dict) else {}
    if request.scope["media_type"] == FORM:
        fields |= parse_qsl(content.decode(errors="replace"))
    else:
        heading = f"Content-Type: {request.headers['content-type']}\r\n\r\n".encode("latin-1")
        form = email.parser.BytesParser(policy=email.policy.HTTP).parsebytes(heading + content)
        for part in form.iter_parts():
            value: Any = part.get_payload(decode=True) or b""
            name = str(part.get_param("name", header="content-disposition"))
            fields[name] = value.decode(errors="replace") if part.get_filename() is None else value
    if not hmac.compare_digest(str(fields.get("key")).encode(), FORM_KEY.encode()):
        cause = "this form is not from the service's own page as it is now; open that page again"
        raise FieldError("", cause, 403)
    return fields


def as_json(content: object, status: int = 200) -> Response:
    """Reply to a program."""
    return Response(to_json(content, inf_nan_mode="null"), status, media_type=JSON)


def as_page(html: str | bytes, status: int = 200) -> Response:
    """Reply to a person."""
    return HTMLResponse(html, status, PAGE_HEADERS)


def led_to(request: Request, path: str) -> Response | None:
    """Send a browser on from its form to a page. A program gets no such reply."""
    return RedirectResponse(_way_home(request) + path, 303) if is_form(request) else None


def told(request: Request, title: str, text: str, status: int = 200) -> Response:
    """Tell a person something, on a page with a way back."""
    template = page.template("streamrules.serving.http", "told.html")
    return as_page(template.render(title=title, text=text, home=_way_home(request)), status)


def _way_home(request: Request) -> str:
    """Return the way to the first page. It is relative, since a proxy may add to the path."""
    return "./" + "../" * (str(request.scope["path"]).count("/") - 1)


async def refuse(request: Request, error: Exception) -> Response:
    """Say why a request is refused: on a page to a browser, and as JSON to any other."""
    headers = error.headers if isinstance(error, HTTPException) else None
    if isinstance(error, HTTPException):
        error = FieldError("", error.detail, error.status_code)
    if isinstance(error, RequestValidationError):  # A parameter of the query.
        error = FieldError(error.errors()[0]["loc"][-1], error.errors()[0]["msg"])
    if not isinstance(error, FieldError):
        error = FieldError("", error, 503 if isinstance(error, OSError) else 422)
    cause = str(error).encode(errors="backslashreplace").decode()
    if is_browser(request):
        title = "Nothing was changed" if request.method == "POST" else "This cannot be shown"
        reply = told(request, title, cause, error.status)
    else:
        reply = as_json(Refusal(error=cause, field=error.field), error.status)
    reply.headers.update(headers or {})
    return reply
