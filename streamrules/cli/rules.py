"""`streamrules rules`."""

import sys
from typing import Annotated

import typer

from streamrules import arguments
from streamrules.cli import options
from streamrules.errors import InputError


def rules(
    model: options.Model,
    format: Annotated[str, typer.Option(metavar="text|csv|json|sql", help="The form.")] = "text",
    table: Annotated[str, typer.Option(metavar="NAME", help="The table that SQL reads.")] = "data",
    costs: options.Costs = None,
) -> None:
    """Print a saved model's rules."""
    from streamrules import RuleSet, load, rules_of
    from streamrules.cli.models import with_costs

    arguments.one_of("--format", format, "text", "csv", "json", "sql")
    found = rules_of(with_costs(load(model), costs))
    if not isinstance(found, RuleSet):
        raise InputError(f"{model} holds no rule learner")
    if format == "text":
        print(found)
        return
    # Other programs read these, so they are UTF-8 whatever the terminal is.
    if format == "csv":
        text = found.to_csv()
    else:
        text = f"{found.to_sql(table)};\n" if format == "sql" else f"{found.to_json()}\n"
    sys.stdout.buffer.write(text.encode())
