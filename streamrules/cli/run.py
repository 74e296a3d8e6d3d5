"""`streamrules run`."""

import json
import sys
import tempfile
from pathlib import Path
from typing import Annotated, Any

import typer

from streamrules import plugins
from streamrules.cli import options, reading
from streamrules.errors import InputError, unknown
from streamrules.files import replacing, sole_writer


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
    from evaluators import compare
    from evaluators.reporting.predictions import PredictionWriter
    from streamrules.base.inspection import recipe_of
    from streamrules.cli import models, outputs
    from streamrules.cli.chain import Chain
    from streamrules.cli.sources import open_source
    from streamrules.readers.expected import Expected
    from streamrules.readers.read import TableStream
    from streamrules.streams.targets import REGRESSION, task_of_learner, task_of_stream

    inputs = (source, costs, *reading.companions(context))
    options.check_outputs(plot, report, predictions, inputs=(*inputs, resume, save))
    options.check_outputs(save, inputs=inputs)
    options.check_plain_csv(predictions)
    _check_plot(plot)
    if resume and learner:
        raise InputError("--resume brings its own learner; leave out --learner")
    if save:
        context.with_resource(sole_writer(save))
    given, chain = reading.given(context), Chain(resume, save, continues)
    if chain.model is not None:
        learners = {type(models.bare(chain.model)).__name__.lower(): chain.model}
        stream = open_source(source, given, chain.expected())
    else:
        learners = _learners(learner, given.task, saving=save is not None)
        numeric = REGRESSION in map(task_of_learner, learners.values())
        stream = open_source(source, given, Expected(task=REGRESSION if numeric else None))
        if task_of_stream(stream) == REGRESSION:
            learners = _learners(learner, REGRESSION, saving=save is not None)
    if given.past and not (given.history or recipe_of(chain.model).history):
        raise InputError("--past counts only towards a history; name its key with --history")
    labels = stream.leading_labels if isinstance(stream, TableStream) else ()
    learners = {n: models.with_costs(each, costs, labels, given) for n, each in learners.items()}
    writer = None
    if predictions:  # Its rows wait beside it, where there must be room for them anyway.
        folder = None if predictions.exists() and not predictions.is_file() else predictions.parent
        writer = PredictionWriter(context.with_resource(tempfile.TemporaryFile(dir=folder)))  # noqa: SIM115
    results = compare(
        learners,
        chain.around(stream),
        window=window,
        warmup=warmup,
        delay=given.delay or 0,
        otherwise=given.otherwise,
        positive=given.positive,
        label_share=label_share,
        seed=seed,
        limit=limit,
        progress=True,
        history=report is not None,
        on_answers=writer,
    )
    chain.save(next(iter(learners.values())))
    if predictions and writer:
        with replacing(predictions) as draft, draft.open("wb") as file:
            writer.write(file)
    if report:
        results.report(report, title=Path(source).name)
    if plot:
        from evaluators.reporting import plots

        plots.save(
            results.plot(outputs.leading(results), ax=plots.blank_axes(), baselines=True), plot
        )
    if isinstance(stream, TableStream):
        print(stream.account(next(iter(results.values())).rows_read), file=sys.stderr)
    outputs.print_findings(results.findings)
    if as_json:
        print(json.dumps(results.to_dict()))
    else:
        outputs.print_results(results, learners, save)


def _learners(specs: list[str] | None, task: str | None, saving: bool) -> dict[str, Any]:
    from streamrules.base import modelfile

    specs = specs or [options.DEFAULT_LEARNER]
    if len(set(specs)) < len(specs):
        raise InputError(f"the learner {max(specs, key=specs.count)!r} is named twice")
    built = [
        plugins.build("learner", plugins.for_task(plugins.Spec.parse(spec), task)) for spec in specs
    ]
    if saving:
        if len(specs) > 1:
            raise InputError("--save needs a single --learner")
        modelfile.check_savable(built[0])
    return dict(zip(specs, built, strict=True))


def _check_plot(path: Path | None) -> None:
    formats = (".png", ".pdf", ".svg", ".jpg", ".jpeg", ".eps", ".tif", ".tiff", ".webp")
    if path and path.suffix.lower() not in formats:
        raise unknown("plot format", path.suffix, formats)
