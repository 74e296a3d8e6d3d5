"""`streamrules fit`."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from streamrules import arguments
from streamrules.cli import options, reading
from streamrules.errors import InputError, listing

_HOLDOUT = 0.2


def _direction(words: str) -> Any:
    words = f"A number with which the outcome must never {words}. Repeatable."
    return Annotated[list[str] | None, typer.Option(metavar="COLUMN", help=words)]


_Rising, _Falling = _direction("fall"), _direction("rise")


@reading.flags(reading.FOR_A_LOG)
def fit(
    context: typer.Context,
    source: options.Source,
    output: Annotated[Path, typer.Option(metavar="CARD.json", help="Where to write the card.")],
    lines: Annotated[int, typer.Option(metavar="N", help="The most lines to print.")] = 30,
    holdout: Annotated[
        float | None,
        typer.Option(metavar="SHARE", help="Keep back the last rows; by default 0.2 of them."),
    ] = None,
    until: Annotated[
        str | None, typer.Option(metavar="TIME", help="Instead, keep back the rows from then on.")
    ] = None,
    scale: options.Scale = "600,50,20",
    rising: _Rising = None,  # type: ignore[valid-type]
    falling: _Falling = None,  # type: ignore[valid-type]
    like: Annotated[
        Path | None, typer.Option(metavar="CARD.json", help="Keep its lines, and fit new points.")
    ] = None,
    segment: options.Segment = None,
    against: options.Against = None,
    capacity: options.Capacity = None,
    costs: options.Costs = None,
    report: options.Report = None,
    as_json: options.Json = False,
    **_: Any,
) -> None:
    """Fit a card on one page, and validate it on the rows that were kept back."""
    import evaluators
    from evaluators.validation.decisions import Capacity
    from streamrules import fitting
    from streamrules.cli import models
    from streamrules.cli.sources import open_stream
    from streamrules.readers.expected import NOTHING, Expected
    from streamrules.streams.settled import start_of_last
    from streamrules.streams.stream import is_replayable, kept_if_small

    options.check_outputs(
        output, report, inputs=(source, like, costs, against, *reading.companions(context))
    )
    if holdout is not None and until is not None:
        raise InputError("--holdout and --until both say which rows to keep back; give one")
    share = arguments.number("--holdout", _HOLDOUT if holdout is None else holdout, 0, 0.9)
    numbers, directions = options.scale_in(scale or ""), _directions(rising or [], falling or [])
    given, signed = reading.given(context), fitting.checked_like(like) if like else None
    stream = open_stream(
        source, given, expected=Expected.by_rules(signed) if signed is not None else NOTHING
    )
    if capacity is not None:
        Capacity.parse(capacity)
    # Validating may need a column that is dropped, or the rows of the past.
    anew = stream if is_replayable(stream) and (segment or against) else None
    stream = kept_if_small(stream)
    cut: Any = start_of_last(stream, share) if until is None else until
    card = fitting.fit_card(
        stream, lines=lines, until=cut, scale=numbers, monotonic_cst=directions, like=signed
    )
    card = models.card_with_costs(card, costs, given)
    card.save(output)
    if not as_json:
        print(card, end="\n\n")
    if cut is None and not (report or as_json):
        print("No rows were kept back, so measure the card later, with `streamrules validate`.")
        return
    own: Any = {"since": cut, "segment": segment, "against": against, "capacity": capacity}
    try:
        result = evaluators.validate(card, anew or stream, **own)
    except InputError as error:
        raise InputError(f"{output} is written, but could not be validated: {error}") from None
    show(result, report, as_json)


def _directions(rising: list[str], falling: list[str]) -> dict[str, int] | None:
    if both := [name for name in rising if name in falling]:
        raise InputError(f"{listing(both)} cannot be both --rising and --falling")
    return dict.fromkeys(rising, 1) | dict.fromkeys(falling, -1) or None


def _time(words: str) -> Any:
    return Annotated[str | None, typer.Option(metavar="TIME", help=words)]


_Since, _Until = _time("Use the rows from then on."), _time("Use only what was known by then.")


@reading.flags(reading.FOR_A_LOG)
def validate(
    context: typer.Context,
    card: options.ModelOrCard,
    source: options.Source,
    since: _Since = None,  # type: ignore[valid-type]
    until: _Until = None,  # type: ignore[valid-type]
    segment: options.Segment = None,
    against: options.Against = None,
    capacity: options.Capacity = None,
    costs: options.Costs = None,
    report: options.Report = None,
    as_json: options.Json = False,
    **_: Any,
) -> None:
    """Measure a card on rows whose outcome is settled, and say what to worry about."""
    import evaluators
    from evaluators.validation.reading import open_card
    from streamrules.cli import models
    from streamrules.cli.sources import open_stream
    from streamrules.readers.expected import Expected

    inputs = (card, source, costs, against, *reading.companions(context))
    options.check_outputs(report, inputs=inputs)
    given, rules = reading.given(context), open_card(card)[0]
    stream = open_stream(source, given, expected=Expected.to_validate(rules))
    prices = models.card_with_costs(rules, costs, given).costs if costs else None
    own: Any = {"segment": segment, "against": against, "capacity": capacity, "costs": prices}
    show(evaluators.validate(card, stream, since=since, until=until, **own), report, as_json)


def show(result: Any, report: Path | None, as_json: bool) -> None:
    if report:
        result.report(report)
    print(json.dumps(result.to_dict()) if as_json else result)


def freeze(
    model: options.Model,
    output: Annotated[Path, typer.Option(metavar="CARD.json", help="Where to write the card.")],
    lines: Annotated[
        int | None, typer.Option(metavar="N", help="Fit a one-page card of at most N lines.")
    ] = None,
    scale: options.Scale = None,
    positive: options.Positive = None,
    costs: options.Costs = None,
) -> None:
    """Fit a Scorecard for use without further learning, and write it as a file to review."""
    from streamrules.base.protocols import Freezes, offers
    from streamrules.cli.models import bare, open_model
    from streamrules.logs.recipe import Recipe

    options.check_outputs(output, inputs=(model, costs))
    numbers = options.scale_in(scale) if scale is not None else None
    if positive is not None and not (numbers or lines):
        raise InputError("--positive says which way --scale runs, and so needs it")
    learner, _ = open_model(model, costs)
    if not offers(own := bare(learner), Freezes):
        raise InputError(
            f"only a Scorecard or a page can be frozen; to keep the rules of {own} as they are, "
            f"run streamrules rules {model} --format json"
        )
    had_recipe = bool(own.recipe)
    own.recipe = own.recipe.overridden(Recipe(positive=positive))
    if not (card := learner.freeze(lines=lines, scale=numbers)).has_learned:
        raise InputError(f"{model} has learned nothing yet")
    card = card if had_recipe else replace(card, recipe=Recipe())
    card.save(output)
    print(card)
