"""Rule sets as HTML. The report and the service put the same parts into their own pages."""

import functools
from importlib import metadata
from typing import Any

import jinja2
import pandas as pd

from streamrules import drawing
from streamrules.rules.card import labels, sheet
from streamrules.rules.card import notes as card_notes
from streamrules.rules.card.wording import Wording
from streamrules.rules.combinations import Card
from streamrules.rules.export import document, table, text
from streamrules.rules.predictor import Predictor


@functools.cache
def template(package: str, name: str) -> jinja2.Template:
    """Load a page that may extend `base.html` and import `parts.html`. All values are escaped."""
    loaders = [jinja2.PackageLoader(own, "templates") for own in (package, __package__)]
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader(loaders), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters.update(
        cell=_cell, count="{:,}".format, is_figure=pd.api.types.is_numeric_dtype
    )
    environment.globals["version"] = metadata.version("streamrules")
    return environment.get_template(name)


def title_of(rules: Predictor, otherwise: str) -> str:
    if rules.recipe.target is None:
        return otherwise
    return f"{'Card' if rules.score_names else 'Rules'} for {labels.visible(rules.recipe.target)}"


def render(rules: Predictor, title: str) -> str:
    return template(__package__, "rules.html").render(title=title, rules=section(rules))


def section(rules: Predictor, limit: int | None = None, plots: bool = True) -> dict[str, Any]:
    """Gather what the macro `rule_set` shows. A card is always whole."""
    found = {"fingerprint": document.fingerprint(rules), "sheet": None, "card": None}
    found |= {"purpose": card_notes.purpose(rules), "origin": card_notes.origin(rules)}
    if not isinstance(rules.combination, Card):
        shown, omitted, notes = text.chosen(rules, limit)
        notes += [f"{omitted:,} further rules are not shown."] * bool(omitted)
        frame = table.whole_frame(rules, shown)
        return {**found, "table": frame, "notes": notes + text.how_to_read(rules)}
    wording = Wording(rules)
    if rules.page and len(rules.score_names) == 1:
        return {**found, "sheet": sheet.of(rules, wording), "notes": text.how_to_read(rules)}
    tables = wording.layout.tables
    pictures = _pictures(rules, wording) if plots else [None] * len(tables)
    features = [
        {"name": labels.title(rules, own.feature), "lines": wording.lines(own), "picture": picture}
        for own, picture in zip(tables, pictures, strict=True)
    ]
    return {**found, "card": wording, "features": features, "notes": text.how_to_read(rules)}


def _pictures(card: Predictor, wording: Wording) -> list[Any]:
    from matplotlib.figure import Figure

    from streamrules.rules.card import plots

    pictures, limits = [], plots.shared_limits(wording.layout.tables)
    for own in wording.layout.tables:
        height = 1.7 if own.ranges[0].is_interval else min(0.6 + 0.28 * len(own.ranges), 3.2)
        figure = Figure((plots.PANEL[0], height), layout="constrained")
        plots.draw(figure.subplots(), card, own, limits)
        pictures.append(drawing.data_url(figure))
    return pictures


def _cell(value: Any) -> str:
    if pd.isna(value):
        return ""
    if isinstance(value, float):
        return f"{value:,.0f}" if value.is_integer() or abs(value) >= 100 else f"{value:,.3f}"
    return str(value)
