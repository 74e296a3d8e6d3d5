"""The routes of a store: its decisions, its versions and its audit trail."""

import hmac
import secrets
from typing import Any
from urllib.parse import parse_qsl

from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from streamrules.serving.http import bodies, schemas
from streamrules.serving.http.guard import FORM
from streamrules.serving.http.recording import RecordingService
from streamrules.serving.http.service import Service
from streamrules.serving.messages import Fault, FieldError
from streamrules.serving.store import decisions, schema, versions

FORM_KEY = secrets.token_hex(16)
"""Any site can make a browser send a form, but only our own page can put this into it."""
_LONGEST_NOTE = 2000


def add_routes(router: APIRouter, service: Service) -> None:
    def stored() -> RecordingService:
        if not isinstance(service, RecordingService):
            raise FieldError("", "this route needs a store; serve with --store", Fault.CONFLICT)
        return service

    @router.get("/decisions/{id:path}", responses=schemas.REFUSALS)
    async def decision(id: str) -> Response:
        """Give the latest decision with this id, and any `earlier` ones."""
        store = stored().store
        if not (found := decisions.look_up(store.sql, store.terms, id)):
            raise FieldError("id", "no decision has this id", Fault.UNKNOWN_ID)
        return bodies.as_json(found[-1] | {"earlier": found[:-1]})

    @router.get("/audit", responses=schemas.REFUSALS)
    async def audit() -> Response:
        """Give each upload, approval and correction, oldest first."""
        return bodies.as_json(schema.audit_trail(stored().store.sql))

    @router.get("/versions", responses=schemas.REFUSALS)
    async def every_version() -> Response:
        """List the versions. A challenger has its `comparison` with the one that serves."""
        found = []
        for own in versions.every(stored().store.sql):
            is_new = own.state == versions.CHALLENGER
            found.append(
                own.to_dict() | ({"comparison": await stored().standing(own)} if is_new else {})
            )
        return bodies.as_json(found)

    @router.post("/versions", openapi_extra=schemas.UPLOAD)
    async def upload(request: Request) -> Response:
        """Add a card as a challenger, which is scored beside the serving one and never answers."""
        content = await bodies.content_of(request)
        return bodies.as_json(stored().upload(content, request.scope["who"]).to_dict())

    @router.post("/versions/{version}/approve", openapi_extra=schemas.APPROVE)
    async def approve(version: str, request: Request) -> Response:
        """Let a version serve. To approve a retired one is to go back to it."""
        note = _note_in(await bodies.content_of(request), is_form := request.scope["body"] == FORM)
        found = await stored().approve(version, request.scope["who"], note)
        return RedirectResponse("../../", 303) if is_form else bodies.as_json(found.to_dict())

    @router.get(
        "/versions/{version}/report", response_class=HTMLResponse, responses=schemas.REFUSALS
    )
    async def report(version: str) -> Response:
        """Validate a version on the stored decisions, against the serving card."""
        page = await stored().job("report", stored().version(version).version)
        return HTMLResponse(page, headers=bodies.PAGE_HEADERS)


def _note_in(content: bytes, is_form: bool) -> str:
    body: Any = (
        dict(parse_qsl(content.decode(errors="replace"))) if is_form else bodies.parsed(content)
    )
    if is_form and not hmac.compare_digest(body.get("key", "").encode(), FORM_KEY.encode()):
        cause = "this form is not from the service's own page; open that page again"
        raise FieldError("", cause, Fault.FORBIDDEN)
    note = body.get("note") if isinstance(body, dict) else None
    if not isinstance(note, str) or not note.strip() or len(note) > _LONGEST_NOTE:
        raise FieldError("note", f"say why, in a note of up to {_LONGEST_NOTE:,} characters")
    return note
