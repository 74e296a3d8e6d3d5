"""`streamrules validate`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from streamrules.cli import options, reading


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
