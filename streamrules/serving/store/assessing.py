"""Measuring versions on a store's settled decisions. It only reads, so it can run in a thread."""

import itertools
import json
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from streamrules.data.block import Estimates
from streamrules.data.meaning import MissingCodes, as_label, position_of, same_value
from streamrules.data.values import Row
from streamrules.errors import InputError
from streamrules.logs.times import TimeReader
from streamrules.measures import meanings
from streamrules.measures.stability import WINDOW
from streamrules.rules import RuleSet
from streamrules.serving.answering import CardAnswers, block_of
from streamrules.serving.clock import WEEK
from streamrules.serving.database import Database
from streamrules.serving.store import decisions, versions
from streamrules.serving.store.schema import StoreTerms
from streamrules.serving.store.versions import Version
from streamrules.serving.watching.performance import Assessment, Window

_MOST_ROWS = 10_000
_LEAST_RARE = 60
_MOST_POINTS = 24
_SETTLED = "FROM rows WHERE version = ? AND due <= ? AND forecast IS NOT NULL"
_SELECT = "SELECT time, label, label_time, due, forecast, choice"


class _Decision(NamedTuple):
    """A row of the store whose outcome is due."""

    time: float
    label: str | None  # as JSON, like `choice`
    label_time: float  # None, like `label`, if none has come
    due: float
    forecast: float
    choice: str | None  # The class that `forecast` is the chance of, if not the positive one.


class HeadToHead(NamedTuple):
    """A challenger's chief measure beside the serving version's, on the same rows."""

    rows: int
    measure: str = ""
    challenger: float = math.nan
    serving: float = math.nan
    interval: tuple[float, float] = (math.nan, math.nan)  # of the difference
    measures: dict[str, float] | None = None  # all the challenger's

    @property
    def validation(self) -> dict[str, float] | None:
        """The measures that the challenger may be held to, if they rest on enough rows."""
        return self.measures if self.rows >= WINDOW else None

    def to_dict(self) -> dict[str, Any]:
        """Return the comparison as the service's replies give it."""
        is_better = meanings.is_improvement(self.measure, *self.interval)
        return {
            "rows": self.rows,
            "measure": self.measure,
            "own": self.challenger,
            "serving": self.serving,
            "verdict": {True: "better", False: "worse", None: "no clear difference"}[is_better],
            "difference": self.challenger - self.serving,
            "interval": list(self.interval),
        }


def assess(database: Database, terms: StoreTerms, version: Version, now: float) -> Assessment:
    """Measure the decisions that a version made itself."""
    window, counts = _latest_window(database, terms, version, now), _counts(database, terms, now)
    usual, source = json.loads(version.validation or "{}"), "At its validation"
    if window is None:
        return Assessment(None, {}, usual, source, [], counts)
    measures = {"rows": len(window.times)} | window.values()
    if window.positive is not None:
        rate = measures["positive_rate"]
        measures["accuracy"] = float(((window.forecasts > 0.5) == window.outcomes).mean())
        measures["majority"] = max(rate, 1 - rate)
    if not usual and terms.numeric:
        first = _select(
            database, f"{_SETTLED} ORDER BY due LIMIT {5 * WINDOW}", version.number, now
        )
        usual, source = _window(first[: max(len(first) // 2, WINDOW)], terms).values(), "At first"
    elif not usual:
        usual, source = window.promised(), "If its chances were true"
    return Assessment(window, measures, usual, source, [], counts)


def over_time(
    database: Database, terms: StoreTerms, version: Version, now: float
) -> list[dict[str, float]]:
    """Return a version's measures on consecutive parts of a sample of its decisions."""
    rows, n_rows = _sample(database, version, -math.inf, now, 3 * _MOST_ROWS)
    n_parts = min(len(rows) // (WINDOW // 2), _MOST_POINTS)
    ends = np.linspace(0, len(rows), n_parts + 1).astype(int).tolist()
    return [
        {"labels": stop * n_rows // len(rows), **_window(rows[start:stop], terms).values()}
        for start, stop in itertools.pairwise(ends)
    ]


def compare(database: Database, terms: StoreTerms, version: Version, now: float) -> HeadToHead:
    """Score a card and the serving version on the latest decisions that neither was fitted to."""
    serving = versions.serving(database)
    cards = [versions.card_of(database, each) for each in (version, serving) if not each.learns]
    query = f"""
        SELECT rows.time, label, label_time, due, forecast, choice, x, derived
        FROM decisions JOIN rows USING (number) WHERE decisions.time > ? AND due <= ?
        AND (version = ? OR ?) ORDER BY decisions.time DESC LIMIT {_MOST_ROWS}"""
    since = max(fitted_until(card, terms) for card in cards)
    records = list(database.execute(query, [since, now, serving.number, not serving.learns]))[::-1]
    if len(records) < 2:
        return HeadToHead(len(records))
    rows = [_Decision(*record[:-2]) for record in records]
    features = [decisions.features_in(x, derived, terms) for *_, x, derived in records]
    if (time_column := terms.recipe.time) is not None:
        for x, row in zip(features, rows, strict=True):
            x[time_column] = x.get(time_column) or terms.recipe.scale.written(row.time)
    # A model that learns cannot answer again, so it stands by the forecasts that it made.
    answered = [*(_rescored(card, rows, features, terms) for card in cards), rows]
    challenger, incumbent = (_window(each, terms) for each in answered[:2])
    measure, estimate = next(iter(challenger.estimates().items()))
    to_beat = incumbent.estimates()[measure]
    interval = (estimate - to_beat).interval()
    measures = challenger.values()
    return HeadToHead(len(rows), measure, estimate.value, to_beat.value, interval, measures)


def fitted_until(card: RuleSet, terms: StoreTerms) -> float:
    """Return the time of the last row that a card was fitted to, on the store's scale."""
    if not (card.population and card.population.period):
        return -math.inf
    reader = TimeReader("", None, MissingCodes())
    time: float = reader.read_one(card.population.period[1])
    return time if reader.scale and reader.scale.dates == terms.recipe.scale.dates else -math.inf


def _counts(database: Database, terms: StoreTerms, now: float) -> dict[str, Any]:
    """Count the rows that wait or have timed out, and the outcomes that are held until due."""

    def fetch(query: str) -> Any:
        return database.first(query, {"now": now})

    received = "FROM rows WHERE received IS NOT NULL AND due"
    settled = "FROM rows WHERE version IN (SELECT number FROM versions) AND due <= :now"
    held, until = fetch(f"SELECT count(*), max(due) {received} > :now")
    (n_settled,) = fetch(f"SELECT count(*) {settled}")
    (n_rows,) = fetch("SELECT count(version) FROM rows")
    counts = {"waiting": n_rows - n_settled, "timed_out": 0, "held": held, "held_until": until}
    if terms.timing.assumes_label:
        counts["timed_out"] = n_settled - fetch(f"SELECT count(*) {received} <= :now")[0]
    return counts


def _rescored(
    card: RuleSet, rows: list[_Decision], features: Sequence[Row], terms: StoreTerms
) -> list[_Decision]:
    """Put a card's own forecasts in the place of the recorded ones."""
    needed = set(card.features())
    try:
        answers = CardAnswers(card).many(block_of([card.recipe.apply(x, needed) for x in features]))
    except InputError as error:
        raise InputError(f"it cannot score the stored decisions: {error}") from None
    choices: Sequence[str | None] = [None] * len(rows)
    if isinstance(answers, Estimates):
        forecasts = answers.values
    elif terms.positive is None:
        names = list(map(json.dumps, card.classes))
        forecasts = answers.probabilities.max(axis=1)
        choices = [names[column] for column in answers.probabilities.argmax(axis=1)]
    else:
        column = position_of(terms.positive, card.classes)
        forecasts = np.zeros(len(rows)) if column is None else answers.probabilities[:, column]
    return [
        row._replace(forecast=forecast, choice=choice)
        for row, forecast, choice in zip(rows, forecasts.tolist(), choices, strict=True)
    ]


def _latest_window(
    database: Database, terms: StoreTerms, version: Version, now: float
) -> Window | None:
    """Return at least 1,000 rows, enough of the rarer class, and a week if there is one."""
    latest_first = f"{_SETTLED} ORDER BY due DESC, number DESC LIMIT ?"
    for count in (WINDOW, 3 * WINDOW, _MOST_ROWS):
        if not (rows := _select(database, latest_first, version.number, now, count)):
            return None
        window = _window(rows, terms)
        n_positives = window.outcomes.sum()
        if terms.positive is None or min(n_positives, len(rows) - n_positives) >= _LEAST_RARE:
            break
    week_ago = rows[0].due - terms.recipe.scale.at(WEEK)
    if not database.first(f"SELECT 1 {_SETTLED}", [version.number, week_ago]):
        return window
    if rows[-1].due > week_ago:
        window = _window(_sample(database, version, week_ago, now, _MOST_ROWS)[0], terms)
    return window._replace(spans_week=True)


def _sample(
    database: Database, version: Version, start: float, end: float, most: int
) -> tuple[list[_Decision], int]:
    """Return evenly spaced rows that fell due between two times, and how many there were."""
    bounds = version.number, end, start
    count = "SELECT count(*) FROM rows WHERE version = ? AND due <= ? AND due > ?"
    (n_rows,) = database.first(count, bounds)
    spaced = f"{_SETTLED} AND due > ? AND number % ? = 0 ORDER BY due"
    return _select(database, spaced, *bounds, n_rows // most + 1), n_rows


def _select(database: Database, clauses: str, *parameters: float) -> list[_Decision]:
    return list(map(_Decision._make, database.execute(f"{_SELECT} {clauses}", parameters)))


def _window(rows: list[_Decision], terms: StoreTerms) -> Window:
    known: dict[tuple[str | None, str | None], float] = {}  # Few differ, and JSON is slow to read.
    timing = terms.timing

    def outcome(row: _Decision) -> float:
        is_timely = row.label and not timing.is_late(row.time, row.label_time)
        written = row.label if is_timely else None
        if (key := (written, row.choice)) not in known:
            label = terms.recipe.otherwise if written is None else json.loads(written)
            asked = terms.positive if row.choice is None else json.loads(row.choice)
            known[key] = float(
                label if terms.numeric else same_value(as_label(label, [asked]), asked)
            )
        return known[key]

    rows = sorted(rows, key=lambda row: row.time)
    times = np.array([row.time for row in rows], float)
    outcomes = np.array([outcome(row) for row in rows])
    forecasts = np.array([row.forecast for row in rows], float)
    seconds = terms.recipe.scale.seconds(times)  # type: ignore[arg-type]
    return Window(seconds, outcomes, forecasts, terms.numeric, terms.positive)  # type: ignore[arg-type]
