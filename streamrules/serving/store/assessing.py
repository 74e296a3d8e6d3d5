"""Measuring versions on a store's settled decisions. It only reads, so it can run in a thread."""

import itertools
import json
import math
import sqlite3
from typing import Any, NamedTuple

import numpy as np

from streamrules.data.meaning import MissingCodes, as_label, position_of, same
from streamrules.errors import InputError
from streamrules.logs.times import TimeReader
from streamrules.measures import meanings
from streamrules.measures.stability import WINDOW
from streamrules.rules import RuleSet
from streamrules.serving.answering import CardAnswers
from streamrules.serving.clock import WEEK
from streamrules.serving.replies import block_of
from streamrules.serving.store import decisions, versions
from streamrules.serving.store.schema import Terms
from streamrules.serving.store.versions import Version
from streamrules.serving.watching.performance import Assessment, Window

_MOST_ROWS, _MOST_COMPARED, _LEAST_RARE, _N_POINTS = 10_000, 10_000, 60, 24
_SETTLED = "FROM rows WHERE version = ? AND due <= ? AND forecast IS NOT NULL"
_COLUMNS = "SELECT time, label, label_time, due, forecast, choice"


class HeadToHead(NamedTuple):
    """A version's chief measure beside the serving one's, on the same rows."""

    rows: int
    measure: str = ""
    own: float = math.nan
    serving: float = math.nan
    low: float = math.nan  # of the difference
    high: float = math.nan
    measures: Any = None

    @property
    def validation(self) -> Any:
        return self.measures if self.rows >= WINDOW else None

    @property
    def verdict(self) -> str:
        if not (self.low > 0 or self.high < 0):
            return "no clear difference"
        return "better" if (self.low > 0) != (self.measure in meanings.LOWER_IS_BETTER) else "worse"

    def to_dict(self) -> dict[str, Any]:
        """Return the comparison as the service's replies give it."""
        return {
            "rows": self.rows,
            "measure": self.measure,
            "own": self.own,
            "serving": self.serving,
            "verdict": self.verdict,
            "difference": self.own - self.serving,
            "interval": [self.low, self.high],
        }


def assess(sql: sqlite3.Connection, terms: Terms, version: Version, now: Any) -> Assessment:
    """Measure the decisions that a version made itself."""
    window, validation = _latest(sql, terms, version, now), json.loads(version.validation or "{}")
    counts = counts_of(sql, terms, now)
    if window is None:
        return Assessment(None, {}, validation, "At its validation", [], counts)
    measures = {"rows": len(window.times)} | _values(window)
    if window.positive is not None:
        measures["accuracy"] = float(((window.forecasts > 0.5) == window.outcomes).mean())
        measures["majority"] = max(rate := window.outcomes.mean(), 1 - rate)
    usual, source = validation, "At its validation"
    if not usual and terms.numeric:
        query = f"{_COLUMNS} {_SETTLED} ORDER BY due LIMIT {5 * WINDOW}"
        first = sql.execute(query, [version.number, now]).fetchall()
        usual, source = _values(_window(first[: max(len(first) // 2, WINDOW)], terms)), "At first"
    elif not usual:
        usual, source = window.promised(), "If its chances were true"
    return Assessment(window, measures, usual, source, [], counts)


def counts_of(sql: sqlite3.Connection, terms: Terms, now: Any) -> dict[str, Any]:
    def one(query: str) -> Any:
        return sql.execute(query, {"now": now}).fetchone()

    received = "FROM rows WHERE received IS NOT NULL AND due"
    held, until = one(f"SELECT count(*), max(due) {received} > :now")
    settled = "FROM rows WHERE version IN (SELECT number FROM versions) AND due <= :now"
    (n_settled,) = one(f"SELECT count(*) {settled}")
    (n_known,) = one(f"SELECT count(*) {received} <= :now") if terms.assumes else (n_settled,)
    (n_rows,) = one("SELECT count(version) FROM rows")
    counts = {"waiting": n_rows - n_settled, "timed_out": n_settled - n_known}
    return counts | {"held": held, "held_until": until}


def over_time(
    sql: sqlite3.Connection, terms: Terms, version: Version, now: Any
) -> list[dict[str, Any]]:
    """Return a version's measures on consecutive parts of a sample of its decisions."""
    rows, n_rows = _sample(sql, version, -math.inf, now, 3 * _MOST_ROWS)
    n_parts = min(len(rows) // (WINDOW // 2), _N_POINTS)
    ends = np.linspace(0, len(rows), n_parts + 1).astype(int).tolist()
    return [
        {"labels": stop * n_rows // len(rows), **_values(_window(rows[start:stop], terms))}
        for start, stop in itertools.pairwise(ends)
    ]


def compare(sql: sqlite3.Connection, terms: Terms, version: Version, now: Any) -> HeadToHead:
    """Score a card and the serving version on the latest decisions that neither was fitted to."""
    serving = versions.serving(sql)
    cards = [versions.card_of(sql, own) for own in (version, serving) if not own.learns]
    query = f"""
        SELECT rows.time, label, label_time, due, forecast, choice, x, derived
        FROM decisions JOIN rows USING (number) WHERE decisions.time > ? AND due <= ?
        AND (version = ? OR ?) ORDER BY decisions.time DESC LIMIT {_MOST_COMPARED}"""
    own = max(fitted_until(card, terms) for card in cards), now, serving.number, not serving.learns
    if len(rows := sql.execute(query, own).fetchall()[::-1]) < 2:
        return HeadToHead(len(rows))
    cells = [decisions.features_in(row[6], row[7], terms) for row in rows]
    if (name := terms.recipe.time) is not None:
        for x, row in zip(cells, rows, strict=True):
            x[name] = x.get(name) or terms.recipe.scale.written(row[0])
    scored = [_scored_by(card, rows, cells, terms) for card in cards]
    mine, theirs = (_window(each, terms).measures() for each in [*scored, rows][:2])
    gap = mine[name := next(iter(mine))] - theirs[name]
    values = {key: each.value for key, each in mine.items() if math.isfinite(each.value)}
    return HeadToHead(
        len(rows), name, mine[name].value, theirs[name].value, *gap.interval(), values
    )


def fitted_until(card: RuleSet, terms: Terms) -> Any:
    """Return the time of the last row that a card was fitted to, on the store's scale."""
    if not (card.population and card.population.period):
        return -math.inf
    time = (reader := TimeReader("", None, MissingCodes())).read_one(card.population.period[1])
    return time if reader.scale and reader.scale.dates == terms.recipe.scale.dates else -math.inf


def _scored_by(card: RuleSet, rows: list[Any], cells: list[Any], terms: Terms) -> list[Any]:
    """Put a card's own forecasts in the place of the recorded ones."""
    needed = set(card.features())
    try:
        found: Any = CardAnswers(card).many(block_of([card.recipe.apply(x, needed) for x in cells]))
    except InputError as error:
        raise InputError(f"it cannot score the stored decisions: {error}") from None
    if terms.numeric:
        said = [(own, None) for own in found.values.tolist()]
    elif terms.positive is None:
        shares, names = found.probabilities, list(map(json.dumps, card.classes))
        said = [(own.max(), names[own.argmax()]) for own in shares]
    else:
        place = position_of(terms.positive, card.classes)
        said = [
            (0.0 if place is None else own[place], None) for own in found.probabilities.tolist()
        ]
    return [(*row[:4], *own) for row, own in zip(rows, said, strict=True)]


def _latest(sql: sqlite3.Connection, terms: Terms, version: Version, now: Any) -> Window | None:
    """Return at least 1,000 rows, enough of the rarer class, and a week if there is one."""
    query = f"{_COLUMNS} {_SETTLED} ORDER BY due DESC, number DESC LIMIT ?"
    for count in (WINDOW, 3 * WINDOW, _MOST_ROWS):
        if not (rows := sql.execute(query, [version.number, now, count]).fetchall()):
            return None
        hits = (window := _window(rows, terms)).outcomes.sum()
        if terms.positive is None or min(hits, len(rows) - hits) >= _LEAST_RARE:
            break
    start = rows[0][3] - terms.recipe.scale.at(WEEK)
    if not sql.execute(f"SELECT 1 {_SETTLED}", [version.number, start]).fetchone():
        return window
    if rows[-1][3] > start:
        window = _window(_sample(sql, version, start, now, _MOST_ROWS)[0], terms)
    return window._replace(spans_week=True)


def _sample(sql: sqlite3.Connection, version: Version, start: Any, end: Any, most: int) -> Any:
    """Return evenly spaced rows that fell due between two times, and how many there were."""
    own = [version.number, end, start]
    count = "SELECT count(*) FROM rows WHERE version = ? AND due <= ? AND due > ?"
    (n_rows,) = sql.execute(count, own).fetchone()
    query = f"{_COLUMNS} {_SETTLED} AND due > ? AND number % ? = 0 ORDER BY due"
    return sql.execute(query, [*own, n_rows // most + 1]).fetchall(), n_rows


def _window(rows: list[Any], terms: Terms) -> Window:
    rows, known = sorted(rows, key=lambda row: row[0]), dict[Any, float]()

    def outcome(label: str | None, came: Any, due: Any, choice: str | None) -> float:
        if (key := (label if label and came <= due else None, choice)) not in known:
            y = terms.settled(label, came, due)
            meant = terms.positive if choice is None else json.loads(choice)
            known[key] = float(y if terms.numeric else same(as_label(y, [meant]), meant))
        return known[key]

    times = terms.recipe.scale.seconds(np.array([row[0] for row in rows], float))  # type: ignore[arg-type]
    outcomes = np.array([outcome(row[1], row[2], row[3], row[5]) for row in rows])
    forecasts = np.array([row[4] for row in rows], float)
    return Window(times, outcomes, forecasts, terms.numeric, terms.positive)  # type: ignore[arg-type]


def _values(window: Window) -> dict[str, float]:
    return {name: own.value for name, own in window.measures().items() if math.isfinite(own.value)}


Comparison = HeadToHead
