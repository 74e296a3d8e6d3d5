"""`streamrules run`: testing and training learners on a stream."""

import json
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from streamrules import plugins
from streamrules.cli import options, reading
from streamrules.errors import InputError, unknown
from streamrules.files import replacing, sole_writer

if TYPE_CHECKING:
    from evaluators.reporting.predictions import PredictionWriter
    from streamrules.cli.chain import Chain
    from streamrules.readers.options import ReadOptions


@reading.flags(reading.ALL)
def run(
    context: typer.Context,
    source: Annotated[
        str, typer.Argument(help="A file, - for standard input, or a generator: sea:noise=0.1.")
    ],
    learner: Annotated[
        list[str] | None,
        typer.Option(metavar="SPEC", help="A learner, such as idra:fading=0.7. Repeatable."),
    ] = None,
    window: Annotated[
        Any,
        typer.Option(
            metavar="N|7d", parser=reading.length, help="Rows or time per point of a curve."
        ),
    ] = 1000,
    warmup: Annotated[int, typer.Option(metavar="N", help="Leading rows left unscored.")] = 0,
    label_share: Annotated[
        float, typer.Option(metavar="SHARE", help="Learn only this share of the labels.")
    ] = 1.0,
    seed: Annotated[int, typer.Option(metavar="N", help="For --label-share and --shuffle.")] = 0,
    limit: options.Limit = None,
    as_json: options.Json = False,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Plot the first measure.")
    ] = None,
    report: options.Report = None,
    predictions: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write them as CSV.")
    ] = None,
    save: Annotated[Path | None, typer.Option(metavar="MODEL", help="Save the learner.")] = None,
    resume: Annotated[
        Path | None, typer.Option(metavar="MODEL", help="Go on from a saved one.")
    ] = None,
    continues: Annotated[
        bool,
        typer.Option("--continues", help="The log goes on: labels not yet due stay unlearned."),
    ] = False,
    costs: options.Costs = None,
    **_: Any,
) -> None:
    """Test and train learners on a stream, then print their results and rules."""
    from evaluators.run import compare
    from streamrules.cli import outputs
    from streamrules.readers.read import TableStream

    inputs = (source, costs, *reading.companions(context))
    options.check_outputs(plot, report, predictions, inputs=(*inputs, resume, save))
    options.check_outputs(save, inputs=inputs)
    options.check_plain_csv(predictions)
    _check_plot(plot)
    if resume and learner:
        raise InputError("--resume brings its own learner; leave out --learner")
    if save:
        context.with_resource(sole_writer(save))
    given = reading.given(context)
    chain = None
    if resume or save or continues:
        from streamrules.cli.chain import Chain

        chain = Chain(resume, save, continues)

    learners, stream = _open(source, given, learner, chain, costs)
    writer = _prediction_writer(context, predictions) if predictions else None
    results = compare(
        learners,
        chain.around(stream) if chain else stream,
        window=window,
        warmup=warmup,
        delay=given.recipe.delay or 0,
        otherwise=given.recipe.otherwise,
        positive=given.recipe.positive,
        label_share=label_share,
        seed=seed,
        limit=limit,
        progress=True,
        history=report is not None,
        on_answers=writer,
    )

    if chain:
        chain.save(next(iter(learners.values())))
    if predictions and writer:
        with replacing(predictions) as draft, draft.open("wb") as file:
            writer.write(file)
    if report:
        results.report(report, title=Path(source).name)
    if plot:
        outputs.save_plot(results, plot)
    if isinstance(stream, TableStream):
        print(stream.account(next(iter(results.values())).rows_read), file=sys.stderr)
    outputs.print_findings(results.findings)
    if as_json:
        print(json.dumps(results.to_dict()))
    else:
        outputs.print_results(results, learners, save)


def _open(
    source: str,
    given: "ReadOptions",
    specs: list[str] | None,
    chain: "Chain | None",
    costs: Path | None,
) -> tuple[dict[str, Any], Iterable[Any]]:
    """Return the learners by name, and the stream. Either may settle the other's task."""
    from streamrules.base.inspection import recipe_of
    from streamrules.cli import models
    from streamrules.cli.sources import open_source
    from streamrules.readers.expected import Expected
    from streamrules.readers.read import TableStream
    from streamrules.streams.targets import REGRESSION, task_of_learner, task_of_stream

    resumed = chain.model if chain else None
    if chain and resumed is not None:
        learners = {type(models.bare(resumed)).__name__.lower(): resumed}
        stream = open_source(source, given, chain.expected())
    else:
        learners = _new_learners(specs, given.recipe.task, saving=chain is not None)
        numeric = REGRESSION in map(task_of_learner, learners.values())
        stream = open_source(source, given, Expected(task=REGRESSION if numeric else None))
        if task_of_stream(stream) == REGRESSION:
            learners = _new_learners(specs, REGRESSION, saving=chain is not None)
    if given.past and not (given.recipe.history or recipe_of(resumed).history):
        raise InputError("--past counts only towards a history; name its key with --history")
    labels = stream.leading_labels if isinstance(stream, TableStream) else ()
    for name, model in learners.items():
        learners[name] = models.with_costs(model, costs, labels, given.layout)
    return learners, stream


def _new_learners(specs: list[str] | None, task: str | None, saving: bool) -> dict[str, Any]:
    from streamrules.base import modelfile

    specs = specs or [options.DEFAULT_LEARNER]
    if len(set(specs)) < len(specs):
        raise InputError(f"the learner {max(specs, key=specs.count)!r} is named twice")
    learners = {
        spec: plugins.build("learner", plugins.for_task(plugins.Spec.parse(spec), task))
        for spec in specs
    }
    if saving:
        if len(specs) > 1:
            raise InputError("--save needs a single --learner")
        modelfile.check_savable(learners[specs[0]])
    return learners


def _prediction_writer(context: typer.Context, path: Path) -> "PredictionWriter":
    """Return a writer whose rows wait beside their file, where there must be room for them."""
    from evaluators.reporting.predictions import PredictionWriter

    folder = None if path.exists() and not path.is_file() else path.parent
    return PredictionWriter(context.with_resource(tempfile.TemporaryFile(dir=folder)))


def _check_plot(path: Path | None) -> None:
    formats = (".png", ".pdf", ".svg", ".jpg", ".jpeg", ".eps", ".tif", ".tiff", ".webp")
    if path and path.suffix.lower() not in formats:
        raise unknown("plot format", path.suffix, formats)
