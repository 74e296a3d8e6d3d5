"""`fit_card`: a card, with its measures on the rows that were kept back and its design's cost."""

import contextlib
import math
import warnings
from collections.abc import Mapping
from os import PathLike
from typing import Any

from evaluators.validation.holdout import with_holdout
from evaluators.validation.result import Validation
from evaluators.validation.run import validate, with_costs
from streamrules.errors import InputError, option
from streamrules.fitting import USUAL_LINES, CardFit, CardSource
from streamrules.learners.page.fitting import USUAL_SCALE
from streamrules.measures.outcomes import defined
from streamrules.readers.read import stream_of
from streamrules.rules import RuleSet
from streamrules.streams.stream import Stream, as_stream, kept_if_small


def fit_card(
    source: Any,
    *,
    lines: int = USUAL_LINES,
    design: Mapping[str, Any] | str | PathLike[str] | None = None,
    since: Any = None,
    until: Any = None,
    holdout: float = 0,
    scale: tuple[float, float, float] = USUAL_SCALE,
    monotonic_cst: Any = None,
    like: CardSource | None = None,
    costs: Any = None,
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
    design
        The owner's choices, as a dict or a TOML file: cuts, points, policy rules, decisions and
        more. docs/shaping.md lists them.
    since
        The first row that is fitted. Earlier ones still count towards a history.
    until
        Use only the rows that were asked before this time, and whose labels were due by then. If
        the rows have no times, it is a number of rows.
    holdout
        Instead, the share of the last rows to keep back. The card's `validation` has its measures
        on them, and `validate` with the same `holdout` gives all the evidence.
    scale
        A score, the odds against the positive class that it means, and the points that double them.
    monotonic_cst
        1 for a feature with which the outcome must never fall, and -1 for one with which it must
        never rise. The outcome is the target, or the chance of `positive`. If no `positive` is
        stated, it is that of the greater of two numbers or booleans, or of the rarer of two texts.
    like
        A card in whole points, or its file. Its lines, scale and recipe are kept, and only the
        points are fitted. So is its design, unless another is given.
    costs
        `costs[truth][decision]`, or a file of them, for the card to keep.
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
    options = {"monotonic_cst": monotonic_cst, "short_history": short_history}
    fit = CardFit.checked(design, like, lines, scale, **options)
    stream: Any = stream_of(source, fit.expected)
    if holdout or fit.brief.design or monotonic_cst is not None:  # They need several passes.
        stream = kept_if_small(as_stream(fit.reading(stream)[0]))
    if holdout:
        stream, until = kept_back(stream, holdout, since, until)
    card = with_costs(fitted(fit, stream, since, until, is_tested=bool(holdout)), costs)
    if holdout and until is not None:
        return with_figures(card, validate(card, stream, since=until, short_history=True))
    return card


def kept_back(stream: Stream, holdout: object, since: Any, until: Any) -> tuple[Stream, Any]:
    """Return the stream to fit to, and where the rows that are kept back begin."""
    if until is not None:
        names = (option(name).rstrip("=") for name in ("holdout", "until"))
        raise InputError(f"{' and '.join(names)} both say which rows to keep back; give one")
    return with_holdout(stream, holdout, since)


def fitted(fit: CardFit, stream: Any, since: Any, until: Any, is_tested: bool) -> RuleSet:
    """Fit a card, and record what its design costs. If it `is_tested`, that is from `until` on."""
    card = fit.card(stream, since, until)
    if not card.blueprint.limits_the_fit:
        return card
    is_tested &= until is not None
    rows = {"since": until} if is_tested else {"since": since, "until": until}
    with warnings.catch_warnings(action="ignore"), contextlib.suppress(InputError):
        free = fit.free().card(stream, since, until)
        table = validate(card, stream, **rows, against=free, short_history=True).comparison
        measure = "auc" if card.classes else "r2"
        ours, theirs = (round(float(table.loc[measure, name]), 5) for name in ("card", "other"))  # type: ignore[arg-type]
        if math.isfinite(difference := round(theirs - ours, 5)):
            cost = {"measure": measure, "card": ours, "free": theirs, "difference": difference}
            return card.with_record(design_cost=cost | {"kept_back": is_tested})
    return card


def with_figures(card: RuleSet, validation: Validation) -> RuleSet:
    """Return a card that carries the measures of its validation."""
    measures = {"rows": validation.rows, **validation.measures}
    known = {name: float(f"{x:.6g}") for name, x in defined(measures).items()}
    return card.with_record(validation=known)
