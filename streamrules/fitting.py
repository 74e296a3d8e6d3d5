"""`fit_card`: from a log to a card on one page."""

import os
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from streamrules.data.block import Block
from streamrules.errors import InputError, option, warn
from streamrules.learners.page import fitting
from streamrules.logs.counting import Counting
from streamrules.logs.history.needs import Needs
from streamrules.logs.recipe import NO_RECIPE
from streamrules.readers.read import TableStream, stream_of
from streamrules.readers.settling import NOTHING, Expected
from streamrules.rules import RuleSet, ScaledPoints, Total
from streamrules.rules.loading import load_rules
from streamrules.streams.settled import Moment, Settled
from streamrules.streams.stream import Stream, blocks_of, follow_recipe
from streamrules.streams.targets import REGRESSION, peek_task

_USUAL_LINES = 30


def fit_card(
    source: Any,
    *,
    lines: int = _USUAL_LINES,
    until: Any = None,
    scale: tuple[float, float, float] = fitting.USUAL_SCALE,
    monotonic_cst: Any = None,
    like: RuleSet | str | os.PathLike[str] | None = None,
    short_history: bool = False,
) -> RuleSet:
    """Fit a card that prints on one page: ranges and groups of categories, in whole points.

    Parameters
    ----------
    source
        A stream, such as `read` gives, whose recipe the card keeps. A file or a table is read with
        no options. The target has two classes, or is a number.
    lines
        The most lines that the card may print.
    until
        Use only the rows that were asked before this time, and whose labels were due by then. If
        the rows have no times, it is a number of rows.
    scale
        A score, the odds against the positive class that it means, and the points that double them.
    monotonic_cst
        1 for a feature with which the outcome must never fall, and -1 for one with which it must
        never rise. The outcome is the target, or the chance of `positive`. If no `positive` is
        stated, it is that of the greater of two numbers or booleans, or of the rarer of two texts.
    like
        A card in whole points, or its file. Its lines, scale and recipe are kept, and only the
        points are fitted.
    short_history
        Allow the rows to hold clearly less history than the card `like` was fitted with.

    References
    ----------
    The method is this project's own; docs/page.md sets it out. The scale is that of Siddiqi,
    "Intelligent Credit Scoring", 2017.

    Examples
    --------
    >>> from generators import Bookings
    >>> card = fit_card(Bookings(length=5000, seed=1), lines=6)
    >>> card.n_lines <= 6, card.features()[0]
    (True, 'deposit')
    """
    lines = fitting.checked_lines(lines)
    scale = fitting.checked_scale(scale)
    template = None if like is None else checked_like(like)
    stream = stream_of(source, expected := expected_by(template, short_history))
    if template is not None and lines != _USUAL_LINES and template.n_lines > lines:
        raise InputError(
            f"{option('like').rstrip('=')} keeps all of the card's {template.n_lines} lines, so "
            f"leave out one of it and {option('lines', lines)}"
        )
    remembered = NO_RECIPE if template is None else template.recipe
    features = () if template is None else template.features()
    stream, recipe, _ = follow_recipe(stream, remembered, features=features)

    counting = Counting(recipe, needs=expected.needs)
    task, blocks = peek_task(stream, counted_blocks(stream, counting))
    numeric = task == REGRESSION if template is None else not template.classes
    settled = Settled(blocks, recipe, numeric, until=until)
    labelled = fitting.page_sample(settled, numeric)
    counting.check()  # With `until`, the pass does not come to its end.
    if labelled is not None and isinstance(until, Moment) and settled.is_mostly_open(labelled):
        # A short log's holdout would leave only the quick outcomes, though the rest are known.
        settled = Settled(blocks_of(stream), recipe, numeric, until=until, due_by_then=False)
        labelled = fitting.page_sample(settled, numeric)
    if labelled is None:
        stretch = "" if until is None else " by the end of the rows that it may use"
        raise InputError(f"there is nothing to fit a card to: no label is due{stretch}")
    sample = settled.closed(labelled)
    if until is None and (n_open := labelled.n_rows - sample.n_rows):
        warn(
            f"{n_open:,} labelled rows after {sample.period[-1]} are left out: outcomes were "
            "still coming in then, and the quick ones are no fair sample"
        )
    if numeric and recipe.positive is not None:
        raise InputError(f"{option('positive')} is for classes, but the target is a number")

    card = fitting.fit_page(
        sample, recipe, lines=lines, scale=scale, monotonic_cst=monotonic_cst, like=template
    )
    assert card.population is not None
    file_name = stream.file_name if isinstance(stream, Stream) else None
    return replace(card, recipe=recipe, population=replace(card.population, data=file_name))


def counted_blocks(stream: Any, counting: Counting) -> Iterator[Block]:
    """Return a stream's blocks, with their history from this pass if they can be read anew."""
    can_count = counting.recipe.history and isinstance(stream, TableStream)
    return stream.counted(counting, None) if can_count else blocks_of(stream)


def expected_by(like: RuleSet | None, short_history: bool) -> Expected:
    """Return what a card whose lines are to be kept, if any, expects of the rows."""
    if like is None:
        return NOTHING
    return Expected.by_rules(like, Needs.of(like, short_history, new_classes=True))


def checked_like(like: RuleSet | str | os.PathLike[str]) -> RuleSet:
    """Return the card whose lines are to be kept, if new points can be fitted to them."""
    card = like if isinstance(like, RuleSet) else load_rules(like)
    if not isinstance(card.combination, ScaledPoints | Total):
        raise InputError(
            f"{option('like').rstrip('=')} needs a card in whole points, or one for a number"
        )
    return card
