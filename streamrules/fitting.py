"""From a log to a card on one page: which rows are fitted, and by what design."""

import json
import os
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from streamrules.data.block import Block
from streamrules.errors import InputError, as_flags, listing, option, unknown, warn
from streamrules.learners.page import fitting
from streamrules.learners.page.rows import with_keys
from streamrules.learners.page.shaping import Brief
from streamrules.logs.counting import Counting
from streamrules.logs.events.tables import ALL, Aggregate, EventFeature, EventTable
from streamrules.logs.history.needs import Needs
from streamrules.logs.recipe import NO_RECIPE, Recipe
from streamrules.logs.timing import times_of
from streamrules.measures.findings import KINDS, OF_A_FEATURE
from streamrules.readers.read import TableStream
from streamrules.readers.settling import NOTHING, Expected
from streamrules.rules import RuleSet, ScaledPoints, Total
from streamrules.rules.card.layout import lay_out, with_added_lines_as_policy
from streamrules.rules.design import Capacity, Design, place
from streamrules.rules.loading import load_rules
from streamrules.rules.scoring import Columns
from streamrules.streams.sampling import Sample
from streamrules.streams.settled import Moment, Settled, moment
from streamrules.streams.stream import Stream, blocks_of, follow_recipe
from streamrules.streams.targets import REGRESSION, peek_task

USUAL_LINES = 30
_FEW_WITHOUT_EVENTS = 0.02
CardSource = RuleSet | str | os.PathLike[str]


class CardFit(NamedTuple):
    """The checked options of `fit_card` that say what kind of card is wanted."""

    brief: Brief
    lines: int = USUAL_LINES
    scale: tuple[float, float, float] = fitting.USUAL_SCALE
    monotonic_cst: Any = None
    short_history: bool = False

    @classmethod
    def checked(
        cls, design: Any, like: CardSource | None, lines: object, scale: Any, **options: Any
    ) -> "CardFit":
        """Check the options, and open any files that they name."""
        budget, brief = fitting.checked_lines(lines), Brief({})
        if like is not None:
            brief = brief_of(like if isinstance(like, RuleSet) else load_rules(like), True)
            assert brief.earlier is not None
            if budget != USUAL_LINES and (n_lines := brief.earlier.n_lines) > budget:
                raise InputError(
                    f"{option('like').rstrip('=')} keeps all of the card's {n_lines} lines, so "
                    f"leave out one of it and {option('lines', budget)}"
                )
        if design is not None:
            name = os.fspath(design) if _is_file(design) else "the design"
            with place(name):
                brief = brief._replace(design=read_design(design), name=name, is_inherited=False)
        brief = brief._replace(may_grow=budget == USUAL_LINES)
        return cls(brief, budget, fitting.checked_scale(scale), **options)

    @property
    def expected(self) -> Expected:
        """What such a card expects of the rows."""
        if (like := self.brief.like) is None:
            return NOTHING
        return Expected.by_rules(like, Needs.of(like, self.short_history, True))

    def free(self) -> "CardFit":
        """Return the same fit without its design."""
        return self._replace(brief=self.brief._replace(design={}), monotonic_cst=None)

    def reading(self, stream: Any) -> tuple[Any, Recipe]:
        """Return a stream as this fit needs it read, and the recipe that then holds."""
        if (like := self.brief.like) is None:
            return follow_recipe(stream, NO_RECIPE)[:2]
        return follow_recipe(stream, like.recipe, features=like.features())[:2]

    def card(self, stream: Any, since: object = None, until: object = None) -> RuleSet:
        """Fit a card to the rows from `since` on, whose labels were due by `until`."""
        stream, recipe = self.reading(stream)
        sample = self._sample(stream, recipe, since, until)
        if sample.numeric and recipe.positive is not None:
            raise InputError(f"{option('positive')} is for classes, but the target is a number")
        event_tables = tuple(_matched(table, sample) for table in recipe.event_tables)
        recipe = replace(recipe, event_tables=event_tables)
        options = {"lines": self.lines, "scale": self.scale, "monotonic_cst": self.monotonic_cst}
        card = fitting.fit_page(sample, recipe, **options, brief=self.brief)
        assert card.population is not None
        file_name = stream.file_name if isinstance(stream, Stream) else None
        card = replace(card, recipe=recipe, population=replace(card.population, data=file_name))
        with place(self.brief.name):
            card = replace(card, cutoffs=_cutoffs(card, sample, stream, until))
            if card.cutoffs and not self.brief.is_inherited:
                _check_cutoffs(card, sample, self.brief.name)
        return card

    def _sample(self, stream: Any, recipe: Recipe, since: object, until: object) -> Sample:
        counting = Counting(recipe, needs=self.expected.needs)
        task, blocks = peek_task(stream, counted_blocks(stream, counting))
        numeric = task == REGRESSION if self.brief.like is None else not self.brief.like.classes

        def drawn(settled: Settled) -> Sample | None:
            return fitting.page_sample((with_keys(block, recipe) for block in settled), numeric)

        labelled = drawn(settled := Settled(blocks, recipe, numeric, since, until))
        counting.check()  # With `until`, the pass does not come to its end.
        if labelled is not None and isinstance(until, Moment) and settled.is_mostly_open(labelled):
            # A short log's holdout would leave only the quick outcomes, though the rest are known.
            settled = Settled(blocks_of(stream), recipe, numeric, since, until, due_by_then=False)
            labelled = drawn(settled)
        if labelled is None:
            stretch = "" if until is None else " by the end of the rows that it may use"
            stretch += "" if since is None else f", from {option('since', since)} on"
            kept_back = Settled(blocks_of(stream), recipe, numeric, since=until)
            if isinstance(until, Moment) and any(map(len, kept_back)):
                stretch += f"; to use the rows that are kept back too, say {option('holdout', 0)}"
            raise InputError(f"there is nothing to fit a card to: no label is due{stretch}")
        sample = settled.closed(labelled)
        if until is None and (n_open := labelled.n_rows - sample.n_rows):
            warn(
                f"{n_open:,} labelled rows after {sample.period[-1]} are left out: outcomes were "
                "still coming in then, and the quick ones are no fair sample"
            )
        return sample


def brief_of(earlier: RuleSet, keeps_lines: bool) -> Brief:
    """Return what the successor of a card must follow."""
    if keeps_lines and not isinstance(earlier.combination, ScaledPoints | Total):
        raise InputError(
            f"{option('like').rstrip('=')} needs a card in whole points, or one for a number; to "
            f"get one, freeze a Scorecard of two classes with "
            f"{option('scale', '600,50,20' if as_flags() else fitting.USUAL_SCALE)}"
        )
    earlier = with_added_lines_as_policy(earlier)
    return Brief(earlier.design, "the card's design", earlier, keeps_lines, True, True)


def _is_file(design: object) -> bool:
    return not (isinstance(design, Mapping) or (isinstance(design, str) and "\n" in design))


def read_design(design: Mapping[str, Any] | str | os.PathLike[str]) -> dict[str, Any]:
    """Return a design as plain data, from a dict, TOML or its file, if it is sound by itself."""
    if not isinstance(design, Mapping):
        try:
            design = tomllib.loads(
                Path(design).read_text("utf-8-sig") if _is_file(design) else str(design)
            )
        except ValueError as error:
            raise InputError(f"this is not TOML in UTF-8: {error}") from None
    written: dict[str, Any] = json.loads(
        json.dumps(dict(design), default=lambda v: v.tolist() if hasattr(v, "tolist") else str(v))
    )
    for number, answer in enumerate(Design.of(written).accepted):
        if answer.kind not in KINDS:
            raise InputError(f"accepted[{number}]: {unknown('kind', answer.kind, KINDS)}")
        if answer.feature is None and answer.kind in OF_A_FEATURE:
            raise InputError(f"accepted[{number}] needs the feature that the finding is about")
    return written


def counted_blocks(stream: Any, counting: Counting) -> Iterator[Block]:
    """Return a stream's blocks, with their history from this pass if they can be read anew."""
    can_count = (counting.recipe.history or counting.recipe.key) and isinstance(stream, TableStream)
    return stream.counted(counting, None) if can_count else blocks_of(stream)


def _matched(table: EventTable, sample: Sample) -> EventTable:
    """Note whether nearly every row has events in a table, and refuse one in which none has."""
    names = (EventFeature(key, table.name, Aggregate.COUNT, ALL).name for key in table.keys)
    counts = [np.asarray(sample.block.columns[n]) for n in names if n in sample.block.columns]
    if not counts:
        return table
    if not (np.array(counts) > 0).any():
        raise InputError(
            f"{table.name!r} matches no row: none of the rows has an earlier event there; "
            f"check that {listing(table.keys)} and the times are written alike in both"
        )
    return replace(table, is_everyones=bool((np.array(counts) == 0).mean() < _FEW_WITHOUT_EVENTS))


def _cutoffs(card: RuleSet, sample: Sample, stream: Any, until: object) -> tuple[float, ...]:
    """Return the score up to which each decision holds. A capacity goes by the later rows."""
    cutoffs = list[float]()
    for number, decision in enumerate(card.blueprint.decisions[:-1]):
        with place(f"decisions[{number}]"):
            cutoff, lower = decision.up_to, max(cutoffs, default=-np.inf)
            if cutoff is None:
                share = _share_within(Capacity.parse(decision.capacity), stream, card.recipe, until)
                cutoff = _highest_score(card, sample, decision.name, lower, share)
            if cutoff <= lower:
                raise InputError(
                    f"the decision before it goes up to {lower:g}, so it has no scores"
                )
            cutoffs.append(cutoff)
    return tuple(cutoffs)


def _check_cutoffs(card: RuleSet, sample: Sample, design_name: str) -> None:
    """Refuse a limit that parts none of the card's scores, and warn of a decision without rows."""
    base, tables, others = lay_out(card)
    choices = [[0, *(part.points[0] for part in table.ranges)] for table in tables]
    choices += [[0, rule.points[0]] for rule in (*others, *(card[n] for n in card.policy))]
    least, most = (base[0] + sum(map(end, choices)) for end in (min, max))
    scores = Columns(sample.block.columns, len(sample.block), card).totals()[:, 0]
    seen = f"the rows that are fitted score from {scores.min():g} to {scores.max():g}"
    bands = card.blueprint.decisions
    for number, band in enumerate(bands):
        if band.up_to is not None and not least <= band.up_to < most:
            raise InputError(
                f"decisions[{number}].up_to must be a score, but all that the card can give are "
                f"{'above' if band.up_to < least else 'at most'} {band.up_to:g}; {seen}"
            )
    for empty in np.setdiff1d(range(len(bands)), np.searchsorted(card.cutoffs, scores)):
        warn(f"{design_name}: decisions[{empty}]: no score gets {bands[empty].name!r}; {seen}")


def _share_within(capacity: Capacity, stream: Any, recipe: Recipe, until: object) -> float:
    """Return the share of rows that a capacity can take, at the pace of the latest quarter."""
    if isinstance(capacity.per, int):
        return capacity.n_rows / capacity.per
    parts, scale = [], None
    for block in blocks_of(stream):
        if (scale := block.stamps.scale if block.stamps else None) is None:
            break
        parts.append(times_of(block))
    if scale is None:
        raise InputError(f"a capacity of {capacity.written} needs {option('time')}")
    times, end = np.concatenate(parts), moment("until", until, recipe, scale)
    times = times if end is None else times[times < end]
    if not (earlier := times[times < times[-1]]).size:
        raise InputError(f"a capacity of {capacity.written} needs rows of more than one moment")
    start = earlier[3 * len(earlier) // 4]
    n_periods = (times[-1] - start) / scale.span(capacity.per)
    return float(capacity.n_rows * n_periods / (times > start).sum())


def _highest_score(card: RuleSet, sample: Sample, name: str, lower: float, share: float) -> float:
    """Return the highest cut-off at which a decision gets no more than this share of the rows."""
    later = slice(len(sample.block) // 2 if sample.period else 0, None)
    block, weights = sample.block[later], sample.stands_for[later]
    columns = Columns(block.columns, len(block), card)
    is_open = np.ones(len(block), np.bool_)
    ruled, takers = 0.0, list[str]()
    for number, (position, stated) in enumerate(card.policy.items()):
        overruled = is_open & columns.covered(card[position]) & (stated.decision is not None)
        is_open &= ~overruled
        if stated.decision == name and overruled.any():
            ruled, takers = ruled + weights[overruled].sum(), [*takers, f"rules[{number}]"]
    if (room := share * weights.sum() - ruled) < 0:
        raise InputError(
            f"{ruled / weights.sum():.2%} of the later rows get {name!r} from "
            f"{' and '.join(takers)} alone, but the capacity is {share:.2%} of them"
        )
    totals = columns.totals()[:, 0]
    is_open &= totals > lower
    scores, groups = np.unique(totals[is_open], return_inverse=True)
    if not (n_taken := int((np.bincount(groups, weights[is_open]).cumsum() <= room).sum())):
        raise InputError(f"even the lowest score has more rows than the capacity of {name!r}")
    return int(np.ceil(scores[n_taken - 1]))
