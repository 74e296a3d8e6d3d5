"""`fit_card`: from a log to a card on one page."""

import os
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from streamrules.data import tables
from streamrules.data.meaning import position_of
from streamrules.errors import InputError, option, warn
from streamrules.learners.page import fitting
from streamrules.learners.page.rows import Rows
from streamrules.learners.page.sampling import sample_of
from streamrules.learners.page.units import USUAL_SCALE, checked_scale
from streamrules.logs.recipe import Recipe
from streamrules.readers.expected import NOTHING, Expected
from streamrules.readers.options import ReadOptions
from streamrules.readers.read import TableStream
from streamrules.readers.sources import as_source
from streamrules.rules import RuleSet, ScaledPoints, Total
from streamrules.rules.loading import load_rules
from streamrules.streams.settled import Settled
from streamrules.streams.stream import Stream, blocks_of, is_endless
from streamrules.streams.targets import REGRESSION, peek_task

_USUAL_LINES = 30


def fit_card(
    source: Any,
    *,
    lines: int = _USUAL_LINES,
    until: Any = None,
    scale: tuple[float, float, float] = USUAL_SCALE,
    monotonic_cst: Any = None,
    like: RuleSet | str | os.PathLike[str] | None = None,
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
    lines, scale = fitting.checked_lines(lines), checked_scale(scale)
    signed = None if like is None else checked_like(like)
    stream = as_stream(source, signed)
    recipe = stream.recipe if isinstance(stream, Stream) else Recipe()
    task, blocks = peek_task(stream, blocks_of(stream))
    numeric, positive = task == REGRESSION, recipe.positive
    if signed is not None:
        if lines != _USUAL_LINES and signed.n_lines > lines:
            warn(f"{option('like').rstrip('=')} keeps all of the card's {signed.n_lines} lines")
        recipe, numeric = signed.recipe.overridden(recipe), not signed.classes
    if signed is not None and isinstance(own := signed.combination, ScaledPoints):
        positive = signed.classes[1 - own.favoured]
        scale = (own.score, own.odds, own.double) if scale == USUAL_SCALE else scale
    if (sample := sample_of(Settled(blocks, recipe, numeric, until=until), numeric)) is None:
        stretch = "" if until is None else " by the end of the rows that it may use"
        raise InputError(f"there is nothing to fit a card to: no label is due{stretch}")
    if numeric and positive is not None:
        raise InputError(f"{option('positive')} is for classes, but the target is a number")
    events = sample.block.events
    rows = Rows.of(
        sample.block,
        numeric=numeric,
        positive=positive,
        order=events and events.times,
        kept=sample.kept,
        n_rows=sample.n_rows,
        history=recipe.history,
    )
    ways = fitting.directions_of(monotonic_cst, rows, fitting.rising_class(rows, recipe.positive))
    if signed is None:
        card = fitting.warned_page_of(rows, lines, scale, ways)
    else:
        if any(position_of(label, signed.classes) is None for label in rows.classes):
            raise InputError(f"the card's classes are {signed.classes}, not {rows.classes}")
        card = fitting.refitted(signed, rows, scale, ways)
    assert card.population is not None
    data = stream.file_name if isinstance(stream, Stream) else None
    population = replace(card.population, data=data, period=sample.period)
    return replace(card, recipe=recipe, population=population)


def as_stream(source: Any, card: RuleSet | None = None) -> Iterable[Any]:
    """Return a stream as a card needs it read. A file or a table gets only the card's options."""
    if isinstance(source, str | os.PathLike) or tables.is_table(source):
        expected = NOTHING if card is None else Expected.by_rules(card)
        return TableStream(as_source(source), ReadOptions(), expected)
    if is_endless(source):
        raise InputError(f"{source} never ends; take some of its rows first")
    if card is not None and card.recipe and isinstance(source, Stream):
        return source.following(card.recipe)
    return source  # type: ignore[no-any-return]


def checked_like(like: RuleSet | str | os.PathLike[str]) -> RuleSet:
    card = like if isinstance(like, RuleSet) else load_rules(like)
    if not isinstance(card.combination, ScaledPoints | Total):
        raise InputError(
            f"{option('like').rstrip('=')} needs a card in whole points, or one for a number"
        )
    return card
