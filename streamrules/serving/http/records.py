"""The routes of a store: its events, its decisions, its audit trail and its versions."""

from typing import Annotated

from fastapi import APIRouter, Depends, Header, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from starlette.convertors import PathConvertor, register_url_convertor

from streamrules.errors import InputError
from streamrules.rules.loading import parsed_rules
from streamrules.serving import messages
from streamrules.serving.http import bodies, pages
from streamrules.serving.http.bodies import as_json, as_page, content_of, fields_of, led_to, taking
from streamrules.serving.http.service import Service
from streamrules.serving.refusals import FieldError
from streamrules.serving.store import assessing, decisions, schema, versions


class _AnyText(PathConvertor):
    """The rest of a path. An id may have slashes, and line breaks too."""

    regex = "(?s:.*)"


def add_routes(router: APIRouter, service: Service) -> None:
    """Add the routes. Without a store, each of them refuses."""

    async def check_store() -> None:
        if not service.store.on_record:
            raise FieldError("", "this route needs a store; serve with --store", 409)

    register_url_convertor("text", _AnyText())
    routes = APIRouter(responses=bodies.REFUSALS, dependencies=[Depends(check_store)])
    for add in (_add_records, _add_weighing, _add_choosing):
        add(routes, service)
    router.include_router(routes)


def _add_records(router: APIRouter, service: Service) -> None:
    store = service.store
    rows = {"type": "array", "items": {"type": "object", "description": "An event's cells."}}

    @router.post("/events/{table}", openapi_extra=taking(rows, or_csv=True))
    async def take_events(
        table: str, request: Request, idempotency_key: Annotated[str | None, Header()] = None
    ) -> Response:
        """Add events to a table, all or none. With an `Idempotency-Key`, a repeat counts once."""
        content = await content_of(request)
        body = content if request.scope["media_type"] == bodies.CSV else bodies.parsed_json(content)
        return as_json(await service.take_events(table, body, idempotency_key))

    @router.get("/decisions/{id:text}")
    async def decision(id: str) -> Response:
        """Give the latest decision with this id, and any `earlier` ones."""
        if not (stored := decisions.look_up(store.database, store.terms, id)):
            raise FieldError("id", "no decision has this id", 404)
        return as_json(stored[-1] | {"earlier": stored[:-1]})

    @router.get("/audit")
    async def audit() -> Response:
        """Give each upload, approval, rejection, acknowledgement and correction, oldest first."""
        return as_json(schema.audit_trail(store.database))


def _add_weighing(router: APIRouter, service: Service) -> None:
    @router.get("/versions")
    async def every_version(request: Request) -> Response:
        """List the versions. A challenger has its `comparison` with the one that serves."""
        if bodies.is_browser(request):
            return RedirectResponse("./#versions", 303)
        listed = []
        for version in versions.every(service.store.database):
            listed.append(version.to_dict())
            if version.state == versions.CHALLENGER:
                listed[-1]["comparison"] = await service.comparison(version)
        return as_json(listed)

    @router.get("/versions/{version}", response_class=HTMLResponse)
    async def version_page(version: str, request: Request) -> Response:
        """Show a version's card, and how it differs from the serving one."""
        shown = service.version(version)
        return as_page(await pages.of_version(service, request.scope["caller"], shown))

    @router.get("/versions/{version}/diff")
    async def diff(version: str) -> Response:
        """Set a card beside the serving one, on the stored decisions, as `diff --json` does."""
        return as_json((await service.measured(assessing.diff, service.version(version))).to_dict())

    @router.get("/versions/{version}/report", response_class=HTMLResponse)
    async def report(version: str, request: Request) -> Response:
        """Validate a version on the stored decisions. Until that can be done, show its card."""
        shown = service.version(version)
        try:
            way_back = b"""<p><a href="../../">Back to the service's page</a></p><h1>"""
            return as_page((await service.job("report", version)).replace(b"<h1>", way_back, 1))
        except InputError as error:
            if shown.learns:
                raise
            caller = request.scope["caller"]
            return as_page(await pages.of_version(service, caller, shown, str(error)))


def _add_choosing(router: APIRouter, service: Service) -> None:
    card = taking({"type": "object", "description": "A card, as `fit` writes it."})
    approval = taking(messages.schema_of(messages.Approval))

    @router.post("/versions", openapi_extra=card)
    async def upload(request: Request, name: str = "", note: str = "") -> Response:
        """Add a card as a challenger, which is scored beside the serving one and never answers."""
        fields = {"name": name, "note": note}
        is_form = bodies.is_form(request)
        sent = await fields_of(request) if is_form else {"card": await content_of(request)}
        if not isinstance(content := sent.get("card"), bytes):
            raise FieldError("card", "choose the file of a card")
        name, note = messages.name_and_note_in(fields | sent)
        added = service.upload(parsed_rules(content), request.scope["caller"].name, name, note)
        return led_to(request, f"versions/{added.version}") or as_json(added.to_dict())

    @router.post("/versions/{version}/approve", openapi_extra=approval)
    async def approve(version: str, request: Request) -> Response:
        """Let a version serve. To approve a retired one is to go back to it."""
        fields, who = await fields_of(request), request.scope["caller"].name
        news = await service.approve(version, who, messages.note_in(fields), fields.get("seen"))
        if news and bodies.is_form(request):
            return bodies.told(request, "It serves already", news)
        approved = service.version(version).to_dict()
        return led_to(request, "") or as_json(approved | ({"message": news} if news else {}))

    @router.post("/versions/{version}/reject", openapi_extra=approval)
    async def reject(version: str, request: Request) -> Response:
        """Turn down a version that does not serve."""
        note = messages.note_in(await fields_of(request))
        service.reject(version, request.scope["caller"].name, note)
        return led_to(request, "") or as_json(service.version(version).to_dict())
