"""What became of each outcome that was sent."""

from typing import Any

from streamrules.serving.messages import Fault, FieldError

RECORDED, REPEATED, CORRECTED = "recorded", "repeated", "corrected"
UNKNOWN, REFUSED = "unknown", "refused"


def result(item: Any, what: str, **more: str | None) -> dict[str, Any]:
    key = item.get("id") if isinstance(item, dict) else None
    said = {name: words for name, words in more.items() if words}
    return {"id": key if type(key) in (str, int) else None, "result": what, **said}


def refusal(item: Any, error: Exception) -> dict[str, Any]:
    if isinstance(error, FieldError) and error.kind is Fault.UNKNOWN_ID:
        return result(item, UNKNOWN)
    return result(item, REFUSED, error=str(error))
