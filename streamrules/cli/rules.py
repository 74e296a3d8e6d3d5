"""`streamrules rules`."""

import sys
from typing import Annotated

import typer

from streamrules.cli import options
from streamrules.core import arguments
from streamrules.core.errors import InputError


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
    if format == "csv":
        sys.stdout.buffer.write(found.to_csv().encode())
    elif format == "sql":
        print(f"{found.to_sql(table)};")
    else:
        print(found.to_json() if format == "json" else found)
