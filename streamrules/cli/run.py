"""`streamrules run`."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from streamrules.cli import options
from streamrules.core import plugins
from streamrules.core.errors import InputError, unknown

DEFAULT_LEARNER = "scorecard"
_LEADING_RULES = 10


def run(
    context: typer.Context,
    source: Annotated[
        str, typer.Argument(help="A file, - for standard input, or a generator: sea:noise=0.1.")
    ],
    learner: Annotated[
        list[str] | None,
        typer.Option(metavar="SPEC", help="A learner, such as idra:fading=0.7. Repeatable."),
    ] = None,
    window: Annotated[int, typer.Option(metavar="N", help="Rows per point of a curve.")] = 1000,
    warmup: Annotated[int, typer.Option(metavar="N", help="Leading rows left unscored.")] = 0,
    delay: Annotated[int, typer.Option(metavar="N", help="Labels arrive N rows late.")] = 0,
    limit: options.Limit = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the results as JSON.")] = False,
    plot: Annotated[Path | None, typer.Option(metavar="FILE", help="Plot accuracy.")] = None,
    target: options.Target = None,
    drop: options.Drop = None,
    weight: options.Weight = None,
    nominal: options.Nominal = None,
    missing: options.Missing = None,
    format: options.Format = None,
    separator: options.Separator = None,
    decimal: options.Decimal = ".",
    thousands: options.Thousands = None,
    encoding: options.Encoding = "utf-8",
    skip: options.Skip = 0,
    skip_lines: options.SkipLines = None,
    header: options.Header = None,
) -> None:
    """Test and train learners on a stream, then print their results and rules."""
    from evaluators import compare
    from streamrules.readers.sources import open_source

    options.check_outputs(plot, inputs=(source,))
    _check_plot(plot)
    learners = _learners(learner or [DEFAULT_LEARNER])
    stream = open_source(source, options.read_options(context))
    results = compare(
        learners, stream, window=window, warmup=warmup, delay=delay, limit=limit, progress=True
    )
    first = next(iter(results.values()))
    if hasattr(stream, "account"):
        print(stream.account(first.rows_read), file=sys.stderr)
    if as_json:
        print(json.dumps(results.to_dict()))
    else:
        unlabelled = f", {first.unlabelled:,} without a label" if first.unlabelled else ""
        print(f"{first.rows:,} rows scored{unlabelled}\n\n{results}")
        for name, model in learners.items():
            if len(recovery := results[name].recovery):
                print(f"\nDrifts of {name}\n{recovery.round(3).to_string(index=False, na_rep='-')}")
            _print_rules(name, model, first.rows_read)
    if plot:
        from evaluators import plots

        ax = plots.blank_axes()
        results.plot(ax=ax, baselines=True)
        plots.save(ax, plot)


def _learners(specs: list[str]) -> dict[str, Any]:
    if len(set(specs)) < len(specs):
        raise InputError(f"the learner {max(specs, key=specs.count)!r} is named twice")
    return {spec: plugins.build("learner", plugins.Spec.parse(spec)) for spec in specs}


def _check_plot(path: Path | None) -> None:
    formats = (".png", ".pdf", ".svg", ".jpg", ".jpeg", ".eps", ".tif", ".tiff", ".webp")
    if path and path.suffix.lower() not in formats:
        raise unknown("plot format", path.suffix, formats)


def _print_rules(name: str, model: Any, rows: int) -> None:
    from streamrules import RuleLearner

    if not isinstance(model, RuleLearner):
        return
    rules = model.rules()
    # A card is only right when it is whole.
    print(f"\nRules of {name}\n{rules.to_text(None if rules.score_names else _LEADING_RULES)}")
    if rows < (warmup := getattr(model, "warmup", 0)):
        print(f"The stream ended within this learner's warmup of {warmup:,} rows.")
