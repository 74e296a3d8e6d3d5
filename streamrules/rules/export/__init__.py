"""A rule set as text, a table, JSON, a page, SQL or a design. Each module is imported on use."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from streamrules.rules.ruleset import RuleSet

MEDIA_TYPES = {
    "text": "text/plain",
    "csv": "text/csv",
    "json": "application/json",
    "sql": "text/plain",
    "html": "text/html",
    "design": "application/toml",
}
"""The forms that the command line and the service offer, by name."""


def as_file(rules: RuleSet, format: str, *, title: str, **sql_options: Any) -> str:
    """Return the whole text of a file in one of those forms, with its last line end.

    A page gets the `title` unless its target is known. The options are those of `to_sql`.
    """
    match format:
        case "csv":
            return rules.to_csv()
        case "json":
            return f"{rules.to_json()}\n"
        case "design":
            return rules.to_design()
        case "sql":
            return f"{rules.to_sql(**sql_options)};\n"
        case "html":
            return f"{rules.to_html(title) if rules.recipe.target is None else rules.to_html()}\n"
    return f"{rules}\n"
