"""`fit`, `validate`, `diff`, `freeze` and `predict`: making, measuring and using a card."""

import contextlib
import json
import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from streamrules import arguments
from streamrules.cli import options
from streamrules.cli.options import flag
from streamrules.errors import InputError, listing, option
from streamrules.files import replacing

if TYPE_CHECKING:
    from evaluators import Diff, Validation
    from streamrules.readers.options import ReadOptions
    from streamrules.streams.stream import Stream

_HOLDOUT = 0.2
_NEVER = "A number with which the outcome must never {}. Repeatable."

_Output = Annotated[Path, flag("CARD.json", "Where to write the card.")]
_Segment = Annotated[list[str] | None, flag("COLUMN", "Measure its values apart. Repeatable.")]
_Against = Annotated[str | None, flag("OTHER.json|boosting", "Compare on the same rows.")]
_Capacity = Annotated[str | None, flag("200/1d", "How many rows can be acted on.")]
_NewClasses = Annotated[
    bool, typer.Option("--new-classes", help="Let a history count a class that the card lacks.")
]
_SCALE_HELP = "Whole points: this score at these odds, and so many more for twice the odds."
_Scale = Annotated[str | None, flag("600,50,20", _SCALE_HELP)]


@options.flags(options.FOR_A_LOG)
def fit(
    context: typer.Context,
    source: options.Source,
    output: _Output,
    lines: Annotated[int, flag("N", "The most lines to print.")] = 30,
    design: Annotated[
        Path | None, flag("FILE.toml", "Cuts, rules and decisions to follow.")
    ] = None,
    since: Annotated[str | None, flag("TIME", "Fit no earlier row.")] = None,
    holdout: Annotated[
        float | None, flag("SHARE", "Keep back the last rows; by default 0.2 of them.")
    ] = None,
    until: Annotated[str | None, flag("TIME", "Instead, keep back the rows from then on.")] = None,
    scale: _Scale = "600,50,20",
    rising: Annotated[list[str] | None, flag("COLUMN", _NEVER.format("fall"))] = None,
    falling: Annotated[list[str] | None, flag("COLUMN", _NEVER.format("rise"))] = None,
    like: Annotated[Path | None, flag("CARD.json", "Keep its lines, and fit new points.")] = None,
    short_history: options.ShortHistory = False,
    segment: _Segment = None,
    against: _Against = None,
    capacity: _Capacity = None,
    costs: options.Costs = None,
    report: options.Report = None,
    as_json: options.Json = False,
    **_: object,
) -> None:
    """Fit a card on one page, and validate it on the rows that were kept back."""
    import evaluators
    from evaluators.validation import fit as fitting
    from evaluators.validation.result import about_design_cost
    from streamrules.cli import models, sources
    from streamrules.fitting import CardFit
    from streamrules.rules.design import Capacity
    from streamrules.streams.stream import is_replayable, kept_if_small

    inputs = (source, like, design, costs, against, *options.companions(context))
    options.check_outputs(output, inputs=inputs, kind="card")
    options.check_outputs(report, inputs=(*inputs, output))
    directions, points_scale = _directions(rising or [], falling or []), _parse_scale(scale or "")
    choices = {"monotonic_cst": directions, "short_history": short_history}
    wanted = CardFit.checked(design, like, lines, points_scale, **choices)
    given = options.given(context)
    opened = sources.open_stream(source, given, wanted.expected)
    if capacity is not None:
        Capacity.parse(capacity)

    stream = held = kept_if_small(opened)
    cut: object = until
    if until is None or holdout is not None:
        share = _HOLDOUT if holdout is None else holdout
        stream, cut = fitting.kept_back(held, share, since, until)
    card = fitting.fitted(wanted, stream, since, cut, is_tested=True)
    card = models.card_with_costs(card, costs, given.layout)
    card.save(output)
    if not as_json:
        print(card, end="\n\n")
    if cut is None and not (report or as_json):
        advice = "No rows were kept back, so measure the card later, with `streamrules validate`."
        print(*about_design_cost(card), advice, sep="\n")
        return

    if stream is held and is_replayable(opened) and (segment or against):
        stream = opened  # Validating may need a column that is dropped, or the rows of the past.
    try:
        validation = evaluators.validate(
            card,
            stream,
            since=since if cut is None else cut,
            segment=segment,
            against=against,
            capacity=capacity,
            short_history=True,
        )
    except InputError as error:
        raise InputError(f"{output} is written, but could not be validated: {error}") from None
    if cut is not None:
        fitting.with_figures(card, validation).save(output)
    _show(validation, report, as_json)


@options.flags(options.FOR_A_LOG)
def validate(
    context: typer.Context,
    card: options.ModelOrCard,
    source: options.Source,
    since: Annotated[str | None, flag("TIME", "Use the rows from then on.")] = None,
    until: Annotated[str | None, flag("TIME", "Use only what was known by then.")] = None,
    short_history: options.ShortHistory = False,
    new_classes: _NewClasses = False,
    segment: _Segment = None,
    against: _Against = None,
    capacity: _Capacity = None,
    costs: options.Costs = None,
    report: options.Report = None,
    as_json: options.Json = False,
    **_: object,
) -> None:
    """Measure a card on rows whose outcome is settled, and say what to worry about."""
    import evaluators
    from evaluators.validation.run import rules_and_history
    from streamrules.cli import models

    inputs = (card, source, costs, against, *options.companions(context))
    options.check_outputs(report, inputs=inputs)
    given = options.given(context)
    rules = rules_and_history(card)[0]
    validation = evaluators.validate(
        card,
        _open_for(card, source, given, short_history, new_classes),
        since=since,
        until=until,
        short_history=short_history,
        new_classes=new_classes,
        segment=segment,
        against=against,
        capacity=capacity,
        costs=models.card_with_costs(rules, costs, given.layout).costs if costs else None,
    )
    _show(validation, report, as_json)


@options.flags(options.FOR_A_LOG)
def diff(
    context: typer.Context,
    old: options.ModelOrCard,
    new: options.ModelOrCard,
    source: Annotated[str | None, typer.Argument(help="Rows for both to decide on.")] = None,
    since: Annotated[str | None, flag("TIME", "Use the rows from then on.")] = None,
    short_history: options.ShortHistory = False,
    report: options.Report = None,
    as_json: options.Json = False,
    **_: object,
) -> None:
    """Set two cards side by side, and say who would now be treated otherwise."""
    import evaluators

    options.check_outputs(report, inputs=(old, new, source, *options.companions(context)))
    given = options.given(context)
    if source is None and (stated := [*given.stated(), *["since"] * bool(since)]):
        raise InputError(f"{option(stated[0])} applies to rows, so name a source too")
    stream = source and _open_for(old, source, given, short_history, False)
    result = evaluators.diff(old, new, stream, since=since, short_history=short_history)
    _show(result, report, as_json)


def _open_for(
    card: Path, source: str, given: "ReadOptions", short_history: bool, new_classes: bool
) -> "Stream":
    from evaluators.validation.run import rules_and_history
    from streamrules.cli import sources
    from streamrules.logs.history.needs import Needs
    from streamrules.readers.settling import Expected

    rules = rules_and_history(card)[0]
    needs = Needs.of(rules, short_history, new_classes)
    return sources.open_stream(source, given, Expected.to_validate(rules, needs))


def freeze(
    model: options.Model,
    output: _Output,
    lines: Annotated[int | None, flag("N", "Fit a one-page card of at most N lines.")] = None,
    scale: _Scale = None,
    positive: options.Positive = None,
    costs: options.Costs = None,
) -> None:
    """Fit a Scorecard for use without further learning, and write it as a file to review."""
    from streamrules.base.inspection import Freezes, offers
    from streamrules.cli.models import bare, open_model
    from streamrules.logs.recipe import NO_RECIPE, Recipe, settle

    options.check_outputs(output, inputs=(model, costs), kind="card")
    points_scale = None if scale is None else _parse_scale(scale)
    if positive is not None and not (points_scale or lines):
        raise InputError("--positive says which way --scale runs, and so needs it")
    with_costs, _ = open_model(model, costs)
    learner = bare(with_costs)
    if not offers(learner, Freezes):
        raise InputError(
            f"only a Scorecard or a page can be frozen; to keep the rules of {learner} as they "
            f"are, run streamrules rules {model} --format json"
        )
    had_recipe = bool(learner.recipe)
    learner.recipe = settle(learner.recipe, Recipe(positive=positive))
    card = with_costs.freeze(lines=lines, scale=points_scale)
    if not card.has_learned:
        raise InputError(f"{model} has learned nothing yet")
    card = card if had_recipe else replace(card, recipe=NO_RECIPE)
    card.save(output)
    print(card)


def _parse_scale(text: str) -> tuple[float, float, float]:
    try:
        score, odds, double = map(float, text.split(","))
    except ValueError:
        raise InputError(f"--scale needs three numbers, such as 600,50,20, not {text!r}") from None
    return score, odds, double


def _directions(rising: list[str], falling: list[str]) -> dict[str, int] | None:
    if both := [name for name in rising if name in falling]:
        raise InputError(f"{listing(both)} cannot be both --rising and --falling")
    return dict.fromkeys(rising, 1) | dict.fromkeys(falling, -1) or None


def _show(result: "Validation | Diff", report: Path | None, as_json: bool) -> None:
    if report:
        result.report(report)
    print(json.dumps(result.to_dict()) if as_json else result)


@options.flags(options.FOR_SCORING)
def predict(
    context: typer.Context,
    model: options.ModelOrCard,
    file: Annotated[Path, typer.Argument(help="The rows to score; - for standard input.")],
    explain: Annotated[bool, typer.Option("--explain", help="Add the rules that apply.")] = False,
    reasons: Annotated[int, flag("N", "Add the N features that cost a row the most points.")] = 0,
    short_history: options.ShortHistory = False,
    new_classes: _NewClasses = False,
    costs: options.Costs = None,
    output: Annotated[Path | None, flag("FILE", "Instead of standard output.")] = None,
    **_: object,
) -> None:
    """Write a file's rows as CSV, with a prediction and probabilities added."""
    from streamrules.cli.scoring import Scoring
    from streamrules.data.tables import frame_to_write, to_csv
    from streamrules.readers.scoring import read_for_scoring

    options.check_outputs(output, inputs=(model, file, costs, *options.companions(context)))
    options.check_plain_csv(output)
    given = options.given(context)
    scoring = Scoring(model, costs, given, explain, arguments.whole("--reasons", reasons))
    expected = scoring.expecting(short_history, new_classes)
    chunks = read_for_scoring(file, given, expected, scoring.history)
    with contextlib.ExitStack() as stack:
        out = sys.stdout.buffer
        if output:
            out = stack.enter_context(stack.enter_context(replacing(output)).open("wb"))
        elif expected.needs:  # Only the last row shows whether the history is too short.
            out = stack.enter_context(tempfile.TemporaryFile())
        for number, (original, features) in enumerate(chunks):
            frame = frame_to_write(original)
            for name, values in scoring.columns(features).items():
                while name in frame:  # The user's own column of that name stays.
                    name += "_"
                frame[name] = values
            out.write(to_csv(frame, header=number == 0).encode())
        if expected.needs and not output:
            out.seek(0)
            shutil.copyfileobj(out, sys.stdout.buffer)
