"""`diff`: two cards side by side, and the rows that they would treat differently."""

from __future__ import annotations

import functools
import itertools
import math
import os
import textwrap
from collections.abc import Hashable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from evaluators.validation.evidence import Evidence
from evaluators.validation.run import EvidenceReader, rules_and_history
from evaluators.validation.tables import line_prefix
from streamrules.data.block import Block
from streamrules.data.meaning import folded, position_of
from streamrules.data.values import format_measure
from streamrules.drawing import notebook_table
from streamrules.errors import InputError, listing, no_column
from streamrules.files import write_text
from streamrules.fitting import counted_blocks
from streamrules.logs.history.needs import Needs
from streamrules.logs.timing import times_of
from streamrules.measures import meanings
from streamrules.pickling import picklable
from streamrules.readers.read import stream_of
from streamrules.readers.settling import Expected
from streamrules.rules import RuleSet, Total, decisions
from streamrules.rules.card import phrases
from streamrules.rules.card.layout import positive_of
from streamrules.rules.card.lines import CardScorer, Line
from streamrules.rules.combinations import check_card
from streamrules.rules.export import page, plain
from streamrules.rules.scoring import Columns
from streamrules.streams.settled import moment
from streamrules.streams.stream import as_stream, follow_recipe, is_replayable, kept_if_small

_WIDTH, _MOST_LISTED, _ROWS_SHOWN = 100, 100_000, 20
_SWAP = ["old", "new"]


class Treatment(NamedTuple):
    """What two cards do with the same rows.

    `asked` has each row's `id`, `old` and `new` answer, `old_score` and `new_score`. `settled` has
    the answers to rows with an outcome, which is their `truth`, and the `weight` of each.
    """

    asked: Iterable[pd.DataFrame]
    settled: pd.DataFrame | None


@picklable
class Diff:
    """How a new card differs from an old one.

    `lines` has each line's `feature` and words, its `old` and `new` points, and the `change`. With
    rows, `rows` is their number, and `changed` that of those whose decision differs. `swaps` counts
    those by their `old` and `new` decision, with the `true_rate` of the `settled` ones.
    `changed_rows` lists the first 100,000. `sentences` say all that in words.

    `same_kind` is false if the cards have no usual answer in common, as when only one has
    decisions. `changed` then tells nothing, and `answers` counts the rows by their `new` one.

    References
    ----------
    Siddiqi, "Intelligent Credit Scoring", 2017, for swap sets.

    Examples
    --------
    >>> from generators import Bookings
    >>> from streamrules import fit_card
    >>> log = Bookings(length=5000, seed=1)
    >>> old = fit_card(log)
    >>> rule = {"when": [["price", ">", 200]], "decision": "call"}
    >>> diff(old, fit_card(log, design={"rules": [rule]}), log).swaps["new"].tolist()
    ['call']
    """

    def __init__(self, old: RuleSet, new: RuleSet, treatment: Treatment | None = None) -> None:
        _check_comparable(old, new)
        self.old, self.new, self.cards = old.fingerprint, new.fingerprint, (old, new)
        self.lines = _lines_side_by_side(old, new)
        self.rows: int | None = None
        self.changed: int | None = None
        self.swaps = pd.DataFrame(columns=[*_SWAP, "rows", "settled", "true_rate"])
        self.changed_rows, self.answers = pd.DataFrame(), self.swaps.drop(columns="old")
        before, after = ({*map(folded, _usual_answers(card))} for card in self.cards)
        self.same_kind = not new.classes or bool(before & after)
        self.sentences = list(_about_cards(old, new, self.lines))
        if treatment is not None:
            self._count(treatment)
            self.sentences = [*self._about_rows(), *self.sentences]

    def _count(self, treatment: Treatment) -> None:
        self.rows, self.changed, counts, listed = 0, 0, [], []
        by_answer = []
        for asked in treatment.asked:
            by_answer += [] if self.same_kind else [asked.groupby("new", sort=False).size()]
            changed = asked[_differ(asked)]
            listed.append(changed[: max(_MOST_LISTED - self.changed, 0)])
            self.rows, self.changed = self.rows + len(asked), self.changed + len(changed)
            counts.append(self._as_swaps(changed).groupby(_SWAP, sort=False).size())
        if not self.changed:
            return
        self.changed_rows = pd.concat(listed, ignore_index=True)
        settled = treatment.settled
        swapped = None if settled is None else self._as_swaps(settled[_differ(settled)])
        self.swaps = _tally(counts, swapped, _SWAP)
        if by_answer:
            self.answers = _tally(by_answer, settled, ["new"])

    def _as_swaps(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Return rows to be grouped by their answers. A number is only higher or lower."""
        if self.cards[1].classes:
            return rows
        rises = rows.new > rows.old
        return rows.assign(
            old=np.where(rises, "lower", "higher"), new=np.where(rises, "higher", "lower")
        )

    def _about_rows(self) -> Iterator[str]:
        card, what = self.cards[1], "decision" if self.cards[1].classes else "prediction"
        share = f", which is {self.changed / self.rows:.1%}" if self.changed and self.rows else ""
        if self.same_kind:
            yield f"Of {self.rows:,} rows, {self.changed:,} would get another {what}{share}."
        else:
            was, now = (" or ".join(map(phrases.category, _usual_answers(c))) for c in self.cards)
            yield (
                f"The kind of answer changes: the old card gives {was}, and the new one {now}. "
                f"So their answers cannot be compared. The new card answers {self.rows:,} rows."
            )
        event = card.classes and phrases.outcome(card, card.classes[positive_of(card, None)])
        table = self.swaps if self.same_kind else self.answers
        for *old, new, n_rows, n_settled, rate in table.itertuples(index=False):
            way = f"go from {phrases.category(*old)} to" if old else "get"
            way += f" {phrases.category(new)}"
            text = f"{n_rows:,} {way if card.classes else f'get a {new} one'}."
            if not math.isnan(rate):
                fact = f"the mean is {format_measure(rate)}"
                if card.classes:
                    fact, event = f"{rate:.1%} had {event}", "it"
                text += f" Of the {n_settled:,} whose outcome is settled, {fact}."
            yield text

    def exhibits(self) -> dict[str, pd.DataFrame]:
        """Return the tables as a reader sees them, by heading."""
        (old, new), lines = self.cards, self.lines
        names = [
            f"{line_prefix(old if change == 'went' else new, feature)}{words}"
            if feature is not None
            else words
            for feature, words, change in zip(lines.feature, lines.line, lines.change, strict=True)
        ]
        moved = (lines.new - lines.old).map(_signed).where(lines.change == "moved", lines.change)
        figures = {"Old": lines.old.map(_signed), "New": lines.new.map(_signed), "Change": moved}
        tables = {"The lines": pd.DataFrame({"Line": names, **figures})}
        if self.changed and self.same_kind:
            shown = self.changed_rows[:_ROWS_SHOWN].map(
                lambda cell: cell if isinstance(cell, float) else phrases.visible(cell)
            )
            headings = ["Row", "Old answer", "New answer", "Old total", "New total"]
            tables["The first rows that change"] = shown.set_axis(headings, axis="columns")
        return tables

    def report(self, path: str | os.PathLike[str], title: str | None = None) -> None:
        """Write one self-contained HTML page, with a place to sign the new card."""
        write_text(Path(path), self.to_html(title))

    def to_html(self, title: str | None = None) -> str:
        """Return the page that `report` writes."""
        title = title or f"{page.title_of(self.cards[1], 'The card')}: what has changed"
        return page.template("evaluators.validation", "diff.html").render(title=title, diff=self)

    def to_dict(self) -> dict[str, Any]:
        """Return what `streamrules diff --json` prints."""
        document: dict[str, Any] = {"old": self.old, "new": self.new, "sentences": self.sentences}
        document["lines"] = self.lines.to_dict("records")
        if self.rows is not None:
            document |= {"rows": self.rows, "changed": self.changed}
            document["swaps"] = self.swaps.to_dict("records")
            document |= {"same_kind": self.same_kind, "answers": self.answers.to_dict("records")}
        return meanings.without_nan(document)

    def __repr__(self) -> str:
        table = self.exhibits()["The lines"]
        rows = [list(table.columns), *table.to_numpy().tolist()]
        heading = f"From the card {self.old} to the card {self.new}"
        sentences = [textwrap.fill(text, _WIDTH) for text in self.sentences]
        return "\n".join([heading, *sentences, "", *plain.aligned(rows)])

    def _repr_html_(self) -> str:
        lines = self.exhibits()["The lines"]
        return notebook_table(lines, note=" ".join(self.sentences), index=False)


def _usual_answers(card: RuleSet) -> Sequence[Any]:
    """Return what a card can answer where no rule overrules its score."""
    if card.decides_by_costs and card.costs:
        return card.costs.decisions
    return [band.name for band in card.blueprint.decisions] or card.classes


def _tally(counts: list[pd.Series], settled: pd.DataFrame | None, by: list[str]) -> pd.DataFrame:
    """Add up counts of rows by their answers, with the true rate of the settled ones."""
    table: pd.DataFrame = pd.concat(counts).groupby(level=by, sort=False).sum().to_frame("rows")
    table = table.assign(settled=0, true_rate=math.nan)
    if settled is not None:
        settled = settled.assign(hits=settled.truth * settled.weight)
        sums = settled.groupby(by, sort=False)[["hits", "weight", "rows"]].sum()
        sums = sums.reindex(table.index, fill_value=0)
        table["settled"] = np.minimum(sums.rows.round().astype(int), table.rows)
        table["true_rate"] = sums.hits / sums.weight
    return table.sort_values("rows", ascending=False, kind="stable").reset_index()


def _differ(answers: pd.DataFrame) -> pd.Series:
    return answers.old.map(folded) != answers.new.map(folded)


def _signed(points: float) -> str:
    return "" if math.isnan(points) else f"{points:+.6g}" if points else "0"


def _check_comparable(old: RuleSet, new: RuleSet) -> None:
    for card in (old, new):
        check_card(card, "diff")
        if len(card.score_names) > 1:
            raise InputError("diff needs cards with one score; for others, see changes_since")
    has_new_class = any(position_of(label, old.classes) is None for label in new.classes)
    if has_new_class or len(old.classes) != len(new.classes):
        before, after = (listing(card.classes) or "a number" for card in (old, new))
        raise InputError(f"the old card predicts {before}, but the new one {after}")
    if None not in (targets := (old.recipe.target, new.recipe.target)) and len({*targets}) > 1:
        raise InputError(f"the old card predicts {targets[0]!r}, but the new one {targets[1]!r}")


def _lines_side_by_side(old: RuleSet, new: RuleSet) -> pd.DataFrame:
    """Pair the printed lines that cover the same values. A feature's lines stay together."""

    def by_identity(card: RuleSet) -> dict[Hashable, Line]:
        scorer, lines = CardScorer(card), dict[Hashable, Line]()
        for line in (scorer.base, *scorer.lines):
            rule = line.rules[0]
            covered = line.is_rest or (frozenset(rule.conditions), rule.slope)
            effect = line.is_policy and line.words.partition(" THEN ")[2]
            lines[line.feature, covered, effect] = line
        return lines

    before, after, records = by_identity(old), by_identity(new), []
    for key, line in (after | before | after).items():
        was, now = (s[key].rules[0].points[0] if key in s else math.nan for s in (before, after))
        change = "came" if key not in before else "went" if key not in after else "moved"
        records.append([line.feature, line.words, was, now, change if was != now else ""])
    features = list(dict.fromkeys(record[0] for record in records))
    records.sort(key=lambda record: features.index(record[0]))
    table = pd.DataFrame(records, columns=["feature", "line", *_SWAP, "change"], dtype=object)
    return table.astype({"old": float, "new": float})


def _about_cards(old: RuleSet, new: RuleSet, lines: pd.DataFrame) -> Iterator[str]:
    if old.fingerprint == new.fingerprint:
        yield "They are the same card."
        return
    counts = lines.change[1:].value_counts()
    verbs = {"moved": "have other points", "came": "are new", "went": "are gone"}
    parts = [f"{counts[change]} {verb}" for change, verb in verbs.items() if change in counts]
    yield f"Of the lines, {', '.join(parts)}." if parts else "All the lines are as they were."
    if lines.change[0]:
        yield f"The base has moved by {_signed(lines.new[0] - lines.old[0])}."
    is_line = lines.feature.map(lambda feature: not isinstance(feature, tuple | None))
    in_both = lines[is_line & lines.old.notna() & lines.new.notna()]
    for feature, part in in_both.groupby("feature", sort=False):
        if len(part) > 1 and (part.old - part.old.mean()) @ (part.new - part.new.mean()) < 0:
            yield f"The points of {phrases.title(new, feature)} now run the other way."
    before, after = (plain.how_to_read(card) for card in (old, new))
    yield from (f"No longer: {note}" for note in before if note not in after)
    yield from (f"Now: {note}" for note in after if note not in before)
    for name in sorted(old.blueprint.features.keys() | new.blueprint.features.keys()):
        was, now = (card.blueprint.feature(name).direction or "free" for card in (old, new))
        if was != now:
            yield f"The direction of {phrases.title(new, name)} was {was}, and is now {now}."
    for name in ("delay", "otherwise", "history", "weight"):
        was, now = (getattr(card.recipe, name) or "none" for card in (old, new))
        if was != now:
            was, now = (listing(each) if isinstance(each, tuple) else each for each in (was, now))
            yield f"The recipe's {name} was {was}, and is now {now}."


def answers_side_by_side(old: RuleSet, new: RuleSet, *blocks: Block) -> pd.DataFrame:
    """Return what two cards answer, and their totals, each for its own reading of the same rows."""
    answers, totals = {}, {}
    for side, card, block in zip(_SWAP, (old, new), blocks, strict=True):
        if absent := [name for name in card.features() if name not in block.columns]:
            raise no_column(absent)
        columns = Columns(block.columns, len(block), card)
        totals[f"{side}_score"] = columns.totals()[:, 0]
        if isinstance(card.combination, Total):
            answers[side] = card.combination.estimates(columns.totals())
        else:
            answers[side] = np.array(decisions.answers_of(card), object)[columns.answers()[0]]
    return pd.DataFrame(answers | totals)


def diff(
    old: Any,
    new: Any,
    source: Any = None,
    *,
    since: Any = None,
    short_history: bool = False,
    **options: Any,
) -> Diff:
    """Set two cards side by side. With rows, also say who would now be treated otherwise.

    Parameters
    ----------
    old, new
        Cards, models, or their files.
    source, since, short_history, options
        As for `validate`. The rows need no outcomes.

    Examples
    --------
    `Diff` has one.
    """
    (before, history), (after, later_history) = rules_and_history(old), rules_and_history(new)
    if source is None:
        return Diff(before, after)
    _check_comparable(before, after)
    needs_of = functools.partial(Needs.of, short_history=short_history)
    stream = as_stream(stream_of(source, Expected.to_validate(before, needs_of(before)), **options))
    stream, recipe, _ = follow_recipe(
        stream, before.recipe, features=before.features(), needs_outcomes=False
    )
    stream = stream if is_replayable(stream) else kept_if_small(stream)
    reader = EvidenceReader(stream, recipe, not before.classes, history, since, None, [], needs_of)

    def asked() -> Iterator[pd.DataFrame]:
        passes = (
            (stream, reader.counting(recipe, history, needs_of(before))),
            reader.as_needed_by(after, later_history),
        )
        n_rows = 0
        for blocks in _in_step(*itertools.starmap(counted_blocks, passes)):
            stamps, numbers = blocks[0].stamps, np.arange(n_rows, n_rows := n_rows + len(blocks[0]))
            scale = stamps.scale if stamps else None
            table = answers_side_by_side(before, after, *blocks)
            table.insert(0, "id", numbers + 1 if not stamps or stamps.ids is None else stamps.ids)
            if (start := moment("since", since, recipe, scale)) is not None:
                table = table[(times_of(blocks[0]) if scale else numbers) >= start]
            yield table

    def settled() -> pd.DataFrame | None:
        try:
            sample = (evidence := reader.evidence(before)).sample
        except InputError:  # No outcome is settled, or else `asked` meets the same fault.
            return None
        as_new = reader.sample_for(after, later_history, sample)
        scored = Evidence(after, as_new, evidence.scale).scored
        truths = scored.outcomes if len(after.classes) <= 2 else math.nan
        table = answers_side_by_side(before, after, sample.block, as_new.block)
        return table.assign(truth=truths, weight=scored.weights, rows=sample.stands_for)

    return Diff(before, after, Treatment(asked(), None if stream.lacks_target else settled()))


def _in_step(first: Iterator[Block], second: Iterator[Block]) -> Iterator[tuple[Block, Block]]:
    """Pair two readings of the same rows, whose blocks may end at different places."""
    rest = Block.of([])
    for block in first:
        while len(block):
            rest = rest if len(rest) else next(second)
            count = min(len(block), len(rest))
            yield block[:count], rest[:count]
            block, rest = block[count:], rest[count:]
    next(second, None)  # Its history is checked at its end.
