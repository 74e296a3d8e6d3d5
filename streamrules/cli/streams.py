"""`run`, `features`, `snapshots` and `generate`: the commands that work through a stream."""

import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from streamrules import arguments, plugins
from streamrules.cli import options
from streamrules.cli.options import flag
from streamrules.errors import InputError, option, unknown
from streamrules.files import replacing, sole_writer

if TYPE_CHECKING:
    import pandas as pd

    from evaluators.results import Comparison

_LEADING_RULES = 10
_PLOT_FORMATS = (".png", ".pdf", ".svg", ".jpg", ".jpeg", ".eps", ".tif", ".tiff", ".webp")
_Output = Annotated[Path, flag("FILE", "Its name gives the format.")]


@options.flags(options.ALL)
def run(
    context: typer.Context,
    source: Annotated[
        str, typer.Argument(help="A file, - for standard input, or a generator: sea:noise=0.1.")
    ],
    learner: Annotated[
        list[str] | None, flag("SPEC", "A learner, such as idra:fading=0.7. Repeatable.")
    ] = None,
    window: Annotated[
        Any, flag("N|7d", "Rows or time per point of a curve.", parser=options.length)
    ] = 1000,
    warmup: Annotated[int, flag("N", "Leading rows left unscored.")] = 0,
    label_share: Annotated[float, flag("SHARE", "Learn only this share of the labels.")] = 1.0,
    seed: Annotated[int, flag("N", "For --label-share and --shuffle.")] = 0,
    limit: options.Limit = None,
    as_json: options.Json = False,
    plot: Annotated[Path | None, flag("FILE", "Plot the first measure.")] = None,
    report: options.Report = None,
    rule_history: Annotated[int | None, flag("N", "Record the rules every N rows.")] = None,
    predictions: Annotated[Path | None, flag("FILE", "Write them as CSV.")] = None,
    save: Annotated[Path | None, flag("MODEL", "Save the learner.")] = None,
    resume: Annotated[Path | None, flag("MODEL", "Go on from a saved one.")] = None,
    continues: Annotated[
        bool,
        typer.Option("--continues", help="The log goes on: labels not yet due stay unlearned."),
    ] = False,
    new_classes: options.NewClasses = None,
    max_step: options.MaxStep = None,
    costs: options.Costs = None,
    **_: object,
) -> None:
    """Test and train learners on a stream, then print their results and rules."""
    from evaluators.run import compare
    from streamrules.cli.sources import open_with_learners

    inputs = (source, costs, *options.companions(context))
    options.check_outputs(plot, report, predictions, inputs=(*inputs, resume, save))
    options.check_outputs(save, inputs=inputs, kind="model")
    options.check_plain_csv(predictions)
    if plot and plot.suffix.lower() not in _PLOT_FORMATS:
        raise unknown("plot format", plot.suffix, _PLOT_FORMATS)
    if resume and learner:
        raise InputError("--resume brings its own learner; leave out --learner")
    if not resume and new_classes is False:
        raise InputError("--no-new-classes needs a model that has its classes; give --resume")
    if save:
        context.with_resource(sole_writer(save))
    given = options.given(context)
    chain, step = None, options.duration("--max-step", max_step)
    if resume or save or continues:
        from streamrules.cli.chain import Chain

        chain = Chain(resume, save, continues, new_classes, step)

    learners, stream = open_with_learners(source, given, learner or [], chain, costs)
    writer = None
    if predictions:  # Its rows wait beside it, where there must be room for them anyway.
        from evaluators.reporting.predictions import PredictionWriter

        folder = None if predictions.exists() and not predictions.is_file() else predictions.parent
        writer = PredictionWriter(context.with_resource(tempfile.TemporaryFile(dir=folder)))  # noqa: SIM115
    results = compare(
        learners,
        chain.around(stream) if chain else stream,
        window=window,
        warmup=warmup,
        delay=given.recipe.delay or 0,
        otherwise=given.recipe.otherwise,
        positive=given.recipe.positive,
        drifts=given.drifts or None,
        label_share=label_share,
        seed=seed,
        limit=limit,
        progress=True,
        history=arguments.optional_whole("--rule-history", rule_history, 1) or report is not None,
        on_answers=writer,
    )

    if predictions and writer:
        with replacing(predictions) as draft, draft.open("wb") as file:
            writer.write(file)
    if report:
        results.report(report, title=Path(source).name)
    if plot:
        _save_plot(results, plot)
    if chain:  # It comes last, so that a step that fails can be run again.
        chain.save(next(iter(learners.values())))
    _print_remarks(results, stream)
    if as_json:
        print(json.dumps(results.to_dict()))
    else:
        print_results(results, learners, save)


def _save_plot(results: "Comparison", path: Path) -> None:
    """Plot the first measure of the table: accuracy, or for a rare class, AUC."""
    from evaluators.reporting import plots

    first = results.table().iloc[:, 0]
    measure = str(first.name) if first.notna().any() else "accuracy"
    plots.save(results.plot(measure, ax=plots.blank_axes(), baselines=True), path)


def _print_remarks(results: "Comparison", stream: object) -> None:
    """Say what was read, and give the findings that have not been given as warnings already."""
    from streamrules.readers.read import TableStream

    if isinstance(stream, TableStream):
        print(stream.account(next(iter(results.values())).rows_read), file=sys.stderr)
    warned = next(iter(results.values())).warnings
    for finding in results.findings:
        if finding.kind != "input" and finding.text not in warned:
            print("finding:", finding.text, file=sys.stderr)


def print_results(results: "Comparison", learners: dict[str, Any], saved: Path | None) -> None:
    """Print the table of measures, and then each learner's drifts and rules."""
    from streamrules.base.inspection import innermost, rules_of
    from streamrules.rules import Points

    first = next(iter(results.values()))
    unlabelled = f", {first.unlabelled:,} without a label" if first.unlabelled else ""
    pending = f", {first.pending:,} pending" if first.pending else ""
    print(f"{first.rows:,} rows scored{unlabelled}{pending}\n\n{results}")
    for name, model in learners.items():
        if len(recovery := results[name].recovery):
            print(f"\nDrifts of {name}\n{recovery.round(3).to_string(index=False, na_rep='-')}")
        if (rules := rules_of(model)) is None:
            continue
        is_card = any(isinstance(rule.outcome, Points) for rule in rules)  # It must be whole.
        text = rules.to_text(None if is_card else _LEADING_RULES)
        print(f"\nRules of {name}\n{text}")
        if "\n... and " in text:
            print(f"To see them all, {_way_to_all_rules(model, saved)}")
        warmup = getattr(innermost(model), "warmup", 0)
        if not len(rules) and first.rows_read < warmup:
            print(f"The stream ended within this learner's warmup of {warmup:,} rows.")


def _way_to_all_rules(model: object, saved: Path | None) -> str:
    from streamrules.base.modelfile import check_savable

    if saved:
        return f"run: streamrules rules {saved}"
    try:
        check_savable(model)
    except InputError:
        return "add --report FILE"
    return "add --save MODEL, and run: streamrules rules MODEL"


@options.flags(options.FOR_A_LOG)
def features(
    context: typer.Context,
    source: options.Source,
    output: _Output,
    limit: options.Limit = None,
    **_: object,
) -> None:
    """Write the table that a learner sees, with when each label is due; or a store's decisions."""
    from streamrules.cli.sources import open_stream
    from streamrules.readers.writing import write_frames
    from streamrules.serving import database
    from streamrules.streams import table
    from streamrules.streams.stream import blocks_of

    options.check_outputs(output, inputs=(source, *options.companions(context)))
    given = options.given(context)
    if database.is_database(Path(source)):
        if stated := [*given.stated(), *["limit"] * (limit is not None)]:
            raise InputError(f"{option(stated[0])} does not apply to a store")
        frames = _decisions_in(Path(source))
    else:
        stream = open_stream(source, given, limit=limit)
        frames = table.frames(blocks_of(stream), stream.recipe)
    n_rows = write_frames(frames, output, inert=True)
    print(f"Wrote {n_rows:,} rows to {output}", file=sys.stderr)


@options.flags(options.FOR_A_FILE)
def snapshots(
    context: typer.Context,
    source: Annotated[str, typer.Argument(help="A table of events, such as order lines.")],
    output: _Output,
    key: Annotated[str, flag("COLUMN", "Whose each event is.")],
    time: Annotated[str, flag("COLUMN", "When it happened.")],
    every: Annotated[str, flag("month|14d", "A day, week, month or quarter, or a duration.")],
    active: Annotated[str, flag("180d", "A key gets a row if it has so recent an event.")],
    horizon: Annotated[str, flag("90d", "It has lapsed if it has no event in this time after.")],
    where: Annotated[
        list[str] | None, flag("kind=purchase", "Count only these. Repeatable.")
    ] = None,
    total: Annotated[
        str | None, flag("COLUMN", "Instead, the outcome is this column's sum.")
    ] = None,
    since: Annotated[str | None, flag("TIME", "Make no earlier row.")] = None,
    until: Annotated[str | None, flag("TIME", "Make only the rows before then.")] = None,
    **_: object,
) -> None:
    """Make rows to decide about from a table of events: who was active, and what they did next."""
    from streamrules.readers import snapshots, writing

    options.check_outputs(output, inputs=(source,))
    grid = {"every": every, "active": active, "horizon": horizon, "since": since, "until": until}
    grid |= options.given(context, options.FOR_A_FILE).stated()
    kept = options.pairs("--where", where, "kind=purchase")
    rows = snapshots.snapshots(source, key=key, time=time, where=kept, total=total, **grid)
    writing.write_frames(iter([rows]), output)
    print(f"Wrote {len(rows):,} rows to {output}: {snapshots.summary(rows)}", file=sys.stderr)


def _decisions_in(path: Path) -> Iterator["pd.DataFrame"]:
    from streamrules.serving.database import Database
    from streamrules.serving.store import jobs, schema

    with Database.snapshot(path) as database:
        terms = schema.terms_of(database)
        if not database.first("SELECT 1 FROM decisions"):
            raise InputError(f"{path} holds no decisions")
        yield from jobs.exported(database, terms)


def generate(
    spec: Annotated[str, typer.Argument(help="A generator, such as sea:noise=0.1,seed=1.")],
    output: _Output,
    limit: options.Limit = None,
) -> None:
    """Write a synthetic stream to a file."""
    from streamrules.readers.writing import write
    from streamrules.streams.stream import is_endless, limited

    options.check_outputs(output)
    stream = plugins.build("generator", plugins.Spec.parse(spec))
    if limit is None and is_endless(stream):
        raise InputError(f"{spec} never ends; give --limit")
    n_rows = write(limited(stream, arguments.optional_whole("limit", limit, 1)), output)
    print(f"Wrote {n_rows:,} rows to {output}", file=sys.stderr)
