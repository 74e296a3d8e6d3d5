"""Rule sets as HTML. The report and the service put the same parts into their own pages."""

import functools
import math
import re
from importlib import metadata
from typing import Any, NamedTuple

import jinja2
import numpy as np
import pandas as pd

from streamrules import drawing
from streamrules.data.values import figure
from streamrules.rules.card import phrases
from streamrules.rules.card import phrases as card_notes
from streamrules.rules.card.printing import Line, Wording
from streamrules.rules.combinations import Card, ScaledPoints
from streamrules.rules.export import document, table, text
from streamrules.rules.predictor import Predictor

_FEW_SCORES, _MOST_COLUMNS, _LONG_WORD = 3, 7, 12
_FIGURE = re.compile(r"(?:[-+\d.,%e() \N{EN DASH}]|to)*")


@functools.cache
def template(package: str, name: str) -> jinja2.Template:
    """Load a page that may extend `base.html` and import `parts.html`. All values are escaped."""
    loaders = [jinja2.PackageLoader(own, "templates") for own in (package, __package__)]
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader(loaders), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters.update(
        cell=_cell,
        count="{:,}".format,
        is_figure=_is_figure,
        in_parts=_in_parts,
        sentence=_sentence,
        is_long=_is_long,
    )
    environment.globals["version"] = metadata.version("streamrules")
    return environment.get_template(name)


def title_of(rules: Predictor, otherwise: str) -> str:
    if rules.recipe.target is None:
        return otherwise
    return f"{'Card' if rules.score_names else 'Rules'} for {phrases.visible(rules.recipe.target)}"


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
        return {**found, "sheet": of(rules, wording), "notes": text.how_to_read(rules)}
    tables = wording.layout.tables
    pictures = _pictures(rules, wording) if plots else [None] * len(tables)
    features = [
        {"name": phrases.title(rules, own.feature), "lines": wording.lines(own), "picture": picture}
        for own, picture in zip(tables, pictures, strict=True)
    ]
    return {
        **found,
        "card": wording,
        "features": features,
        "many": len(wording.scores) > _FEW_SCORES,
        "notes": text.how_to_read(rules),
    }


def _pictures(card: Predictor, wording: Wording) -> list[Any]:
    from matplotlib.figure import Figure

    from streamrules.rules.card import plots

    pictures, limits = [], plots.shared_limits(wording.layout.tables)
    for own in wording.layout.tables:
        height = 1.7 if own.ranges[0].is_interval else min(0.6 + 0.42 * len(own.ranges), 4.6)
        many = len(wording.scores) > _FEW_SCORES
        height += 0.16 * len(wording.scores) * many
        drawn = Figure((plots.PANEL[0] * (1 + 0.4 * many), height), layout="constrained")
        plots.draw(drawn.subplots(), card, own, limits)
        pictures.append(drawing.svg(drawn))
    return pictures


def _cell(value: Any) -> str:
    if isinstance(value, int) and not isinstance(value, bool):
        return f"{value:,}"
    if not isinstance(value, tuple) and pd.isna(value):
        return ""
    if isinstance(value, float):
        return figure(value)
    return str(value)


def _is_figure(column: pd.Series) -> bool:
    """Tell whether a column holds numbers, or text such as "12% to 15%", which must not wrap."""
    if pd.api.types.is_numeric_dtype(column):
        return True
    return all(isinstance(own, str) and len(own) < 32 and _FIGURE.fullmatch(own) for own in column)


def _in_parts(frame: pd.DataFrame) -> list[pd.DataFrame]:
    """Cut a table that is too wide for paper into several, each with its first column."""
    rest = np.arange(1, frame.shape[1])
    parts = np.array_split(rest, max(-(-len(rest) // _MOST_COLUMNS), 1))
    return [frame.iloc[:, [0, *part]] for part in parts] if frame.shape[1] else []


def _is_long(name: object) -> bool:
    """Tell whether a heading has a word that must be broken to fit a column of figures."""
    return any(len(word.encode()) > _LONG_WORD for word in str(name).split())


def _sentence(text: object) -> str:
    return f"{str(text)[:1].upper()}{str(text)[1:]}."


_SIZES = (9.5, 9, 8.5, 8, 7.5, 7, 6.5, 6, 5.5)
_HEIGHT, _TITLE_WIDTH, _WORDS_WIDTH = 470, 108, 265
"""In points of type: the room that A4 leaves for the table, and for two of its columns."""
_MOST_MARKS = 11


class Bar(NamedTuple):
    line: Line
    start: float  # In percent of its column.
    width: float
    gains: bool


class Sheet(NamedTuple):
    base: Line
    features: list[tuple[str, list[Bar]]]
    zero: float
    size: float  # Of the type in print.
    chances: list[tuple[int, str]]  # Some totals, each with the chance of the positive class.


def of(card: Predictor, wording: Wording) -> Sheet:
    groups = [
        (phrases.title(card, own.feature), wording.lines(own)) for own in wording.layout.tables
    ]
    groups += [("in combination", wording.others)] * bool(wording.others)
    points = [[_points(line) for line in lines] for _, lines in groups]
    low = min((min(*own, 0) for own in points), default=0)
    per_point = 100 / (max((max(*own, 0) for own in points), default=0) - low or 1)

    def bar(line: Line) -> Bar:
        own = _points(line)
        return Bar(line, (min(own, 0) - low) * per_point, abs(own) * per_point, own > 0)

    ends = (_points(wording.base) + sum(map(pick, points)) for pick in (min, max))
    size = next((size for size in _SIZES if _height(groups, size) <= _HEIGHT), _SIZES[-1])
    features = [(title, list(map(bar, lines))) for title, lines in groups]
    return Sheet(wording.base, features, -low * per_point, size, _chances(card, *ends))


def _points(line: Line) -> float:
    return 0.0 if line.continues else line.rules[0].outcome.given({})[0]


def _height(groups: list[tuple[str, list[Line]]], size: float) -> float:
    def rows(text: str, width: float) -> int:
        ems = sum(1.0 if ord(own) > 0x2E00 else 0.72 if own.isupper() else 0.56 for own in text)
        return math.ceil(1.1 * ems * size / width)

    counts = [
        max(rows(title, _TITLE_WIDTH), sum(rows(line.words, _WORDS_WIDTH) for line in lines))
        for title, lines in groups
    ]
    return (sum(counts) + 2) * size * 1.25 + 2 * sum(len(lines) for _, lines in groups)


def _chances(card: Predictor, low: Any, high: Any) -> list[tuple[int, str]]:
    if not isinstance(scale := card.combination, ScaledPoints) or high - low > 1e6:
        return []
    steps = (digit * 10**power for power in range(7) for digit in (1, 2, 5))
    step = next(own for own in steps if (high - low) / own < _MOST_MARKS - 1)
    totals = np.arange(math.floor(low / step), math.ceil(high / step) + 1) * step
    shares = scale.decide(totals[:, None].astype(float), 2)[1][:, 1 - scale.favoured]
    shown = [
        f"{own:.0%}" if 0.1 <= own < 0.99 else f"{own:.{1 + (own < 0.01)}%}"
        for own in shares.tolist()
    ]
    return list(zip(totals.tolist(), shown, strict=True))
