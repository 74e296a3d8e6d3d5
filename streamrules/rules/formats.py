"""The exports of a rule set by name, as the command line and the service offer them."""

from collections.abc import Iterable

from streamrules.rules.ruleset import RuleSet

MEDIA_TYPES = {
    "text": "text/plain",
    "csv": "text/csv",
    "json": "application/json",
    "sql": "text/plain",
    "html": "text/html",
}


def written(
    rules: RuleSet,
    format: str,
    *,
    title: str,
    table: str,
    dialect: str,
    scores: bool,
    columns: Iterable[str] = (),
) -> str:
    """Return the whole text of a file, with its last line end."""
    match format:
        case "csv":
            return rules.to_csv()
        case "json":
            return f"{rules.to_json()}\n"
        case "sql":
            return f"{rules.to_sql(table, dialect, scores, columns=columns)};\n"
        case "html":
            return (
                f"{rules.to_html() if rules.recipe.target is not None else rules.to_html(title)}\n"
            )
    return f"{rules}\n"
