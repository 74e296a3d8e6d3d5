"""The OpenAPI description of the routes that take a body. `messages.py` does the checking."""

from typing import Any

from streamrules.serving.messages import LONGEST_ID, LONGEST_LIST

_ID = {"type": ["string", "integer"], "maxLength": LONGEST_ID, "description": "Names the row."}
_LABEL = {"type": ["string", "number", "boolean"]}
_TIME = {"type": ["string", "number"], "description": "When the label became known."}
_ROW = {
    "type": "object",
    "additionalProperties": {"type": ["string", "number", "boolean", "null"]},
    "description": "Features by name. An absent one is missing.",
}
_ANSWER = {
    "type": "object",
    "required": ["id", "prediction", "rules"],
    "properties": {
        "prediction": {"type": ["string", "number", "boolean", "null"]},
        "probabilities": {"type": "object", "additionalProperties": {"type": "number"}},
        "interval": {"type": ["array", "null"], "items": {"type": "number"}},
        "rules": {"type": "array", "items": {"type": "string"}},
        "version": {"type": "string"},
        "score": {"type": ["number", "object", "null"]},
        "lines": {"type": "array", "items": {"type": "object"}},
        "warnings": {"type": "array", "items": {"type": "string"}},
    },
}
_COUNTS = {
    "type": "object",
    "properties": {"accepted": {"type": "integer"}, "repeated": {"type": "integer"}},
}
_REFUSAL = {
    "type": "object",
    "required": ["error"],
    "properties": {"error": {"type": "string"}, "field": {"type": "string"}},
}
_STATUSES = {
    "400": "The body is not JSON, or the Host is another's.",
    "401": "The token is missing or wrong.",
    "403": "The caller lacks the role, or is another site's page.",
    "404": "Nothing has this id.",
    "409": "The id has another row or label, or this needs a model or a store.",
    "413": "The body or the list is too long.",
    "415": "The body is not declared as JSON.",
    "422": "A field cannot be used. Nothing was changed.",
    "503": "The disk is full. Nothing was changed.",
}


def _json(schema: dict[str, Any], **more: Any) -> dict[str, Any]:
    return {"content": {"application/json": {"schema": schema}}, **more}


def _one_or_list(item: dict[str, Any]) -> dict[str, Any]:
    return {"anyOf": [item, {"type": "array", "items": item, "maxItems": LONGEST_LIST}]}


def _operation(fields: dict[str, Any], needed: str, reply: dict[str, Any]) -> dict[str, Any]:
    item = {
        "type": "object",
        "properties": fields,
        "required": [needed],
        "additionalProperties": False,
    }
    return _taking(_one_or_list(item), reply)


def _taking(body: dict[str, Any], reply: dict[str, Any]) -> dict[str, Any]:
    responses = {"200": _json(reply), **REFUSALS}
    return {"requestBody": _json(body, required=True), "responses": responses}


REFUSALS: Any = {status: _json(_REFUSAL, description=words) for status, words in _STATUSES.items()}
PREDICT = _operation({"id": _ID, "x": _ROW}, "x", _one_or_list(_ANSWER))
LEARN = _operation(
    {"id": _ID, "x": _ROW, "y": _LABEL, "w": {"type": "number", "minimum": 0}, "time": _TIME},
    "y",
    _COUNTS,
)
OUTCOMES = _operation(
    {"id": _ID, "y": _LABEL, "time": _TIME},
    "y",
    {"type": "object", "required": ["results"], "properties": {"results": {"type": "array"}}},
)
OUTCOMES["requestBody"]["content"]["text/csv"] = {"schema": {"type": "string"}}
_VERSION = {"type": "object", "required": ["version", "state"]}
UPLOAD = _taking({"type": "object", "description": "A card, as `fit` writes it."}, _VERSION)
APPROVE = _taking(
    {"type": "object", "required": ["note"], "properties": {"note": {"type": "string"}}}, _VERSION
)
