"""`streamrules rules`, which prints the rules of a model or a card in one of several forms."""

import sys
from typing import Annotated

import typer

from streamrules import arguments
from streamrules.cli import options
from streamrules.cli.options import flag
from streamrules.errors import InputError


def rules(
    model: options.ModelOrCard,
    format: Annotated[str, flag("text|csv|json|sql|html|design", "The form.")] = "text",
    table: Annotated[str, flag("NAME", "The table that SQL reads, such as public.loans.")] = "data",
    dialect: Annotated[
        str, flag("sqlite|postgresql|duckdb|spark", "The engine for SQL.")
    ] = "sqlite",
    scores: Annotated[
        bool, typer.Option("--scores", help="Let SQL give the score and probabilities too.")
    ] = False,
    reasons: Annotated[int, flag("N", "Let SQL give N reason codes too.")] = 0,
    column: Annotated[
        list[str] | None, flag("NAME", "A column of the table, whose name SQL must not reuse.")
    ] = None,
    events_table: Annotated[
        list[str] | None, flag("lines=shop.lines", "Where SQL finds events. Repeatable.")
    ] = None,
    costs: options.Costs = None,
) -> None:
    """Print the rules of a saved model or a card."""
    import streamrules
    from streamrules.base.modelfile import is_card
    from streamrules.cli import models
    from streamrules.rules import export

    arguments.one_of("--format", format, *export.MEDIA_TYPES)
    if format != "sql" and (scores or reasons or events_table or dialect != "sqlite"):
        raise InputError("--dialect, --events-table, --reasons and --scores need --format sql")
    if is_card(model):
        rule_set: object = models.open_card(model, costs)
    else:
        rule_set = streamrules.rules_of(models.with_costs(streamrules.load(model), costs))
    if not isinstance(rule_set, streamrules.RuleSet):
        raise InputError(f"{model} holds no rule learner")
    for_sql = {"table": table, "dialect": dialect, "scores": scores, "columns": column or ()}
    places = options.pairs("--events-table", events_table, "lines=shop.lines")
    for_sql["events"] = {name: tables[-1] for name, tables in places.items()}
    text = export.as_file(rule_set, format, title=model.name, reasons=reasons, **for_sql)
    if format == "text":
        print(text, end="")
    else:  # Other programs read these, so they are UTF-8 whatever the terminal is.
        sys.stdout.buffer.write(text.encode())
