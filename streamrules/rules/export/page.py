"""Rule sets as HTML. The reports and the service put the same parts into their own pages."""

from __future__ import annotations

import functools
import math
import re
from importlib import metadata
from typing import TYPE_CHECKING, Any, NamedTuple

import jinja2
import numpy as np
import pandas as pd

from streamrules.data.values import format_measure
from streamrules.drawing import notebook_table
from streamrules.rules.card import phrases
from streamrules.rules.card.lines import Line, PrintedCard
from streamrules.rules.combinations import ScaledPoints
from streamrules.rules.export import plain

if TYPE_CHECKING:
    from streamrules.rules.ruleset import RuleSet

_FEW_SCORES, _MOST_COLUMNS, _LONG_WORD, _MOST_CHANCES = 3, 7, 12, 11
_FIGURE = re.compile(r"(?:[-+\d.,%e() \N{EN DASH}]|to)*")
_LETTERS = "\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc"
_RIGHT_TO_LEFT = re.compile(f"[{_LETTERS}](?:[{_LETTERS} _\u200c]*[{_LETTERS}])?")
_TYPE_SIZES = (9.5, 9, 8.5, 8, 7.5, 7, 6.5, 6, 5.5)
_SHEET_HEIGHT, _TITLE_WIDTH, _WORDS_WIDTH = 470, 108, 265
"""In points of type: the room that A4 leaves for a sheet's table, and for two of its columns."""


@functools.cache
def template(package: str, name: str) -> jinja2.Template:
    """Load a page that may extend `base.html` and import `parts.html`. All values are escaped."""
    loaders = [jinja2.PackageLoader(home, "templates") for home in (package, __package__)]
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader(loaders),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_isolated,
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


def title_of(rules: RuleSet, otherwise: str) -> str:
    """Return a title that names the target, if that is known."""
    if rules.blueprint.outcome:
        return f"Card: {phrases.visible(rules.blueprint.outcome)}"
    if rules.recipe.target is None:
        return otherwise
    return f"{'Card' if rules.score_names else 'Rules'} for {phrases.visible(rules.recipe.target)}"


def render(rules: RuleSet, title: str) -> str:
    """Return a whole page, with a place to sign."""
    return template(__package__, "rules.html").render(title=title, rules=section(rules))


def for_notebook(rules: RuleSet, title: str = "", limit: int = 30) -> str:
    """Return an HTML table of the `limit` widest rules, in their order, and how to read it."""
    widest = sorted(range(len(rules)), key=lambda position: -(rules[position].support or 0))[:limit]
    notes = plain.how_to_read(rules) if rules.has_learned else [plain.render(rules, None)]
    if len(rules) > limit:
        notes.insert(0, f"These are the {limit} widest of {len(rules):,} rules.")
    table = plain.whole_frame(rules, [rules[position] for position in sorted(widest)])
    return notebook_table(table, title, " ".join(notes), index=False, float_format=format_measure)


def section(rules: RuleSet, limit: int | None = None, plots: bool = True) -> dict[str, Any]:
    """Gather what the macro `rule_set` shows: a `table` of rules, a `sheet` or a whole `card`."""
    decisions = list(phrases.decision_sentences(rules))
    shown: dict[str, Any] = {
        "fingerprint": rules.fingerprint,
        "purpose": phrases.purpose(rules),
        "origin": phrases.origin(rules),
        "notes": [note for note in plain.how_to_read(rules) if note not in decisions],
        "decisions": decisions,
        "sheet": None,
        "card": None,
    }
    if not rules.score_names:
        leading, n_omitted, notes = plain.leading_rules(rules, limit)
        if n_omitted:
            notes.append(f"{n_omitted:,} further rules are not shown.")
        return shown | {"table": plain.whole_frame(rules, leading), "notes": notes + shown["notes"]}
    printed = PrintedCard(rules)
    if rules.page and len(rules.score_names) == 1:
        return shown | {"sheet": _sheet(rules, printed)}
    has_many_scores, pictures = len(printed.scores) > _FEW_SCORES, []
    if plots:
        from streamrules.rules.card.plots import pictures_of

        pictures = pictures_of(rules, printed, has_many_scores)
    return shown | {"card": printed, "many": has_many_scores, "pictures": pictures}


class Bar(NamedTuple):
    """A line of a sheet, with the bar that shows its points."""

    line: Line
    start: float  # In percent of its column.
    width: float
    gains: bool


def _sheet(card: RuleSet, printed: PrintedCard) -> dict[str, Any]:
    """Gather a one-page card as one table, in type that is small enough for one sheet of paper."""
    groups = [(title, lines) for title, _, lines in printed.sections]
    beside = {"in combination": printed.others, "policy": printed.policy}
    groups += [(title, lines) for title, lines in beside.items() if lines]
    least = [min(map(_flat_points, lines)) for _, lines in groups]
    most = [max(0, *map(_flat_points, lines)) for _, lines in groups]
    left = min([*least, 0])
    per_point = 100 / (max([*most, 0]) - left or 1)

    def bar(line: Line) -> Bar:
        points = _flat_points(line)
        return Bar(line, (min(points, 0) - left) * per_point, abs(points) * per_point, points > 0)

    base = _flat_points(printed.base)
    fitting = (size for size in _TYPE_SIZES if _height(groups, size) <= _SHEET_HEIGHT)
    return {
        "base": printed.base,
        "features": [(title, list(map(bar, lines))) for title, lines in groups],
        "has_policy": bool(printed.policy),
        "zero": -left * per_point,  # Where the bars start.
        "size": next(fitting, _TYPE_SIZES[-1]),
        "chances": _chances(card, base + sum(least), base + sum(most)),
    }


def _flat_points(line: Line) -> float:
    return 0.0 if line.continues else line.rules[0].points[0]


def _height(groups: list[tuple[str, list[Line]]], size: float) -> float:
    """Estimate how high a sheet's table is in type of this size."""

    def rows(words: str, width: float) -> int:
        ems = sum(1.0 if ord(char) > 0x2E00 else 0.72 if char.isupper() else 0.56 for char in words)
        return math.ceil(1.1 * ems * size / width)

    n_rows = sum(
        max(rows(title, _TITLE_WIDTH), sum(rows(line.words, _WORDS_WIDTH) for line in lines))
        for title, lines in groups
    )
    return (n_rows + 2) * size * 1.25 + 2 * sum(len(lines) for _, lines in groups)


def _chances(card: RuleSet, low: float, high: float) -> list[tuple[int, str]]:
    """Return round totals from `low` to `high`, each with its chance, for a scaled card."""
    scale = card.combination
    if not isinstance(scale, ScaledPoints) or high - low > 1e6:
        return []
    steps = (digit * 10**power for power in range(7) for digit in (1, 2, 5))
    step = next(step for step in steps if (high - low) / step < _MOST_CHANCES - 1)
    totals = np.arange(math.floor(low / step), math.ceil(high / step) + 1) * step
    chances = scale.decide(totals[:, None].astype(float), 2)[1][:, 1 - scale.favoured]
    return [
        (total, f"{chance:.{0 if 0.1 <= chance < 0.99 else 2 if chance < 0.01 else 1}%}")
        for total, chance in zip(totals.tolist(), chances.tolist(), strict=True)
    ]


def _isolated(value: object) -> object:
    """Keep each name that is written from right to left from turning the words around it."""
    if not isinstance(value, str) or hasattr(value, "__html__") or value.isascii():
        return value
    return _RIGHT_TO_LEFT.sub("\N{FIRST STRONG ISOLATE}\\g<0>\N{POP DIRECTIONAL ISOLATE}", value)


def _cell(value: Any) -> str:
    if isinstance(value, int) and not isinstance(value, bool):
        return f"{value:,}"
    if not isinstance(value, tuple) and pd.isna(value):
        return ""
    return format_measure(value) if isinstance(value, float) else str(value)


def _is_figure(column: pd.Series) -> bool:
    """Tell whether a column holds numbers, or text such as "12% to 15%", which must not wrap."""
    return pd.api.types.is_numeric_dtype(column) or all(
        isinstance(cell, str) and len(cell) < 32 and _FIGURE.fullmatch(cell) for cell in column
    )


def _in_parts(frame: pd.DataFrame) -> list[pd.DataFrame]:
    """Cut a table that is too wide for paper into several, each with its first column."""
    rest = np.arange(1, frame.shape[1])
    parts = np.array_split(rest, max(math.ceil(len(rest) / _MOST_COLUMNS), 1))
    return [frame.iloc[:, [0, *part]] for part in parts] if frame.shape[1] else []


def _is_long(name: object) -> bool:
    """Tell whether a heading has a word that must be broken to fit a column of figures."""
    return any(len(word.encode()) > _LONG_WORD for word in str(name).split())


def _sentence(words: object) -> str:
    text = re.sub("`([a-z -]+)`", r"“\1”", str(words))  # A command, as the terminal marks it.
    return f"{text[:1].upper()}{text[1:]}."
