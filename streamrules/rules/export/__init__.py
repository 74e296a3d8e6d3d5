"""A rule set as text, a table, JSON, a page or SQL. Each form's module is imported on use."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from streamrules.rules.ruleset import RuleSet

MEDIA_TYPES = {
    "text": "text/plain",
    "csv": "text/csv",
    "json": "application/json",
    "sql": "text/plain",
    "html": "text/html",
}
"""The forms that the command line and the service offer, by name."""


def as_file(
    rules: RuleSet,
    format: str,
    *,
    title: str,
    table: str,
    dialect: str,
    scores: bool,
    columns: Iterable[str] = (),
) -> str:
    """Return the whole text of a file in one of those forms, with its last line end."""
    match format:
        case "csv":
            return rules.to_csv()
        case "json":
            return f"{rules.to_json()}\n"
        case "sql":
            return f"{rules.to_sql(table, dialect, scores, columns=columns)};\n"
        case "html":
            return f"{rules.to_html(title) if rules.recipe.target is None else rules.to_html()}\n"
    return f"{rules}\n"
