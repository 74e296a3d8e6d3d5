"""The OpenAPI description of the two routes that take a body. `messages.py` does the checking."""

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
    "403": "The request comes from another site's page.",
    "404": "No row waits under this id.",
    "409": "The id has another row or label, or this is a frozen card.",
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
    refusals = {status: _json(_REFUSAL, description=words) for status, words in _STATUSES.items()}
    return {
        "requestBody": _json(_one_or_list(item), required=True),
        "responses": {"200": _json(reply), **refusals},
    }


PREDICT = _operation({"id": _ID, "x": _ROW}, "x", _one_or_list(_ANSWER))
LEARN = _operation(
    {"id": _ID, "x": _ROW, "y": _LABEL, "w": {"type": "number", "minimum": 0}, "time": _TIME},
    "y",
    _COUNTS,
)
