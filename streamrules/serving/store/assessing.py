"""Measuring versions on a store's settled decisions. It only reads, so it can run in a thread."""

import itertools
import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from evaluators.validation.diff import Diff, Treatment, answers_side_by_side
from streamrules.data.block import Block, Estimates
from streamrules.data.meaning import MissingCodes, as_label, position_of, same_value
from streamrules.data.values import Row
from streamrules.errors import InputError
from streamrules.logs.times import TimeReader
from streamrules.measures import choices, groups, meanings
from streamrules.measures.findings import NOTE, Finding
from streamrules.measures.outcomes import LEAST_JUDGED, Window, time_in_words
from streamrules.measures.stability import WINDOW
from streamrules.rules import RuleSet, Total
from streamrules.rules.scoring import Columns
from streamrules.serving.answering import CardAnswers, block_of
from streamrules.serving.clock import WEEK
from streamrules.serving.database import Database
from streamrules.serving.store import decisions, events, versions
from streamrules.serving.store.schema import StoreTerms
from streamrules.serving.store.versions import Version
from streamrules.serving.watching.performance import Assessment

_MOST_ROWS = 10_000
_LEAST_RARE = 60
_MOST_POINTS = 24
_WORSE_LOSS = 0.02
_SETTLED = "FROM rows WHERE version = ? AND due <= ? AND forecast IS NOT NULL"
_LATEST = f"{_SETTLED} ORDER BY due DESC, number DESC LIMIT ?"
_SELECT = "SELECT time, label, label_time, due, forecast, choice, id"


class _Decision(NamedTuple):
    """A row of the store whose outcome is due."""

    time: float
    label: str | None  # as JSON, like `choice`
    label_time: float  # None, like `label`, if none has come
    due: float
    forecast: float
    choice: str | None  # The class that `forecast` is the chance of, if not the positive one.
    id: str | None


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
            "measures": self.measures or {},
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
    if not usual and isinstance(total := versions.card_of(database, version).combination, Total):
        usual, source = {"rmse": total.deviation}, "With no features"
    elif not usual:
        usual, source = window.promised(), "If its chances were true"
    longer = _window(_select(database, _LATEST, version.number, now, _MOST_ROWS), terms)
    return Assessment(window, measures, usual, source, [], counts, longer)


def scrutinise(
    database: Database, terms: StoreTerms, version: Version, now: float
) -> list[Finding]:
    """Go through a version's latest decisions for a mispredicted group, and for a loss."""
    condition = "version = ? AND due <= ?"
    rows, features = _with_features(database, terms, (), condition, version.number, now)
    if len(rows) < LEAST_JUDGED:
        return []
    card, window = versions.card_of(database, version), _window(rows, terms)
    unused = {name for x in features[-100:] for name in x} - card.recipe.derived.keys()
    columns = _block_for(card, features, unused).columns
    cells, findings = Columns(columns, len(rows), card), []
    if (savings := choices.savings(card, window, cells)) is None:
        loss = choices.misdirected(card, window, cells)
    else:
        saving = window.scored().mean(savings * len(rows))
        loss = choices.loss_finding(saving)
        if loss and not saving.value < -saving.margin(0.8):  # It may be luck.
            loss = loss._replace(level=NOTE)
    if loss:
        text = f"in the last {len(rows):,} settled rows, {loss.text}"
        findings.append(loss._replace(feature="", text=text))
    if group := groups.worst_group(card, window, columns):
        start, scale = window.times[group.start], terms.recipe.scale
        text = f"since {time_in_words(start, window.times[-1], scale)}, {group.words}"
        feature, since = str(group.features[0]), scale.written(scale.at(start))
        findings.append(Finding("group", feature, text, group.level, since, group.size))
    return findings


def _with_features(
    database: Database,
    terms: StoreTerms,
    cards: Sequence[RuleSet],
    condition: str,
    *values: object,
    most: int = _MOST_ROWS,
) -> tuple[list[_Decision], list[dict[Any, Any]]]:
    """Return the latest decisions that meet a condition in time order, with the cards' cells."""
    query = f"""
        SELECT rows.time, label, label_time, due, forecast, choice, id, x, derived
        FROM decisions JOIN rows USING (number) WHERE {condition}
        ORDER BY decisions.time DESC, number DESC LIMIT {most}"""
    records = list(database.execute(query, values))[::-1]
    rows = [_Decision._make(record[:-2]) for record in records]
    features = [decisions.features_in(x, derived, terms) for *_, x, derived in records]
    times = [row.time for row in rows]
    for card in cards:
        events.complete(database, terms.recipe, events.used_by(card), features, times)
    if (time_column := terms.recipe.time) is not None:
        for x, time in zip(features, times, strict=True):
            x[time_column] = x.get(time_column) or terms.recipe.scale.written(time)
    return rows, features


def diff(database: Database, terms: StoreTerms, version: Version, now: float) -> Diff:
    """Set a card beside the serving one, on the latest decisions."""
    if version.learns or (serving := versions.serving(database)).learns:
        raise InputError("a model that learns has no fixed card to compare")
    old, new = (versions.card_of(database, each) for each in (serving, version))
    rows, features = _with_features(database, terms, (old, new), "1", most=2 * _MOST_ROWS)
    asked, settled = [], None
    if rows:
        blocks = (_block_for(card, features) for card in (old, new))
        asked = [answers_side_by_side(old, new, *blocks)]
        asked[0].insert(0, "id", [row.id for row in rows])
        if places := [n for n, row in enumerate(rows) if row.due is not None and row.due <= now]:
            truths = _window([rows[n] for n in places], terms).outcomes
            settled = asked[0].iloc[places].assign(truth=truths, weight=1.0, rows=1.0)
    return Diff(old, new, Treatment(asked, settled) if rows else None)


def _block_for(card: RuleSet, features: Sequence[Row], more: Iterable[Any] = ()) -> Block:
    """Return stored cells as a card's features, and any `more`. One that no row has is missing."""
    kept = (needed := set(card.features())) | {*more}
    block = block_of([card.recipe.apply(x, kept) for x in features])
    gaps = dict.fromkeys(needed, np.full(len(block), np.nan))
    return replace(block, columns=gaps | block.columns)


def over_time(
    database: Database, terms: StoreTerms, version: Version, now: float
) -> list[dict[str, float]]:
    """Return a version's measures on consecutive parts of a sample of its decisions."""
    rows, n_rows = _sample(database, version, -math.inf, now, 3 * _MOST_ROWS)
    n_parts = min(len(rows) // (WINDOW // 2), _MOST_POINTS)
    ends = np.linspace(0, len(rows), n_parts + 1).astype(int).tolist()
    window = _window(rows, terms)
    return [
        {"labels": stop * n_rows // len(rows), **window.rows(slice(start, stop)).point()}
        for start, stop in itertools.pairwise(ends)
    ]


def compare(database: Database, terms: StoreTerms, version: Version, now: float) -> HeadToHead:
    """Score a card and the serving version on the latest decisions that neither was fitted to."""
    serving = versions.serving(database)
    cards = [versions.card_of(database, each) for each in (version, serving) if not each.learns]
    since = max(fitted_until(card, terms) for card in cards)
    condition = "decisions.time > ? AND due <= ? AND (version = ? OR ?)"
    values = since, now, serving.number, not serving.learns
    rows, features = _with_features(database, terms, cards, condition, *values)
    if len(rows) < 2:
        return HeadToHead(len(rows))
    try:
        blocks = [(card, _block_for(card, features)) for card in cards]
        # A model that learns cannot answer again, so it stands by the forecasts that it made.
        answered = [*(_rescored(card, rows, block, terms) for card, block in blocks), rows]
    except InputError as error:
        raise InputError(f"it cannot score the stored decisions: {error}") from None
    challenger, incumbent = (_window(each, terms) for each in answered[:2])
    ours, theirs = challenger.estimates(), incumbent.estimates()
    measure = next(iter(ours))
    if "log_loss" in ours:  # The ranking alone cannot see a wrong base.
        least, _ = (ours["log_loss"] - theirs["log_loss"]).interval()
        measure = "log_loss" if least > _WORSE_LOSS * theirs["log_loss"].value else measure
    if len(cards) == 2 and cards[0].costs == cards[1].costs is not None:  # Then money decides.
        savings = [
            choices.savings(card, challenger, Columns(block.columns, len(rows), card))
            for card, block in blocks
        ]
        if savings[0] is not None and savings[1] is not None:
            measure = "saving"
            ours[measure], theirs[measure] = (
                challenger.scored().mean(s * len(rows)) for s in savings if s is not None
            )
    own, other = ours[measure], theirs[measure]
    interval = (own - other).interval()
    return HeadToHead(len(rows), measure, own.value, other.value, interval, challenger.values())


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
    card: RuleSet, rows: list[_Decision], block: Block, terms: StoreTerms
) -> list[_Decision]:
    """Put a card's own forecasts in the place of the recorded ones."""
    answers = CardAnswers(card).many(block)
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
    for count in (WINDOW, 3 * WINDOW, _MOST_ROWS):
        if not (rows := _select(database, _LATEST, version.number, now, count)):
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
            value = label if terms.numeric else same_value(as_label(label, [asked]), asked)
            known[key] = float(value)
        return known[key]

    rows = sorted(rows, key=lambda row: row.time)
    times = np.array([row.time for row in rows], float)
    outcomes = np.array([outcome(row) for row in rows])
    forecasts = np.array([row.forecast for row in rows], float)
    seconds = terms.recipe.scale.seconds(times)  # type: ignore[arg-type]
    return Window(seconds, outcomes, forecasts, terms.numeric, terms.positive)  # type: ignore[arg-type]
