"""`streamrules rules`."""

import sys
from typing import Annotated

import typer

from streamrules.cli import options
from streamrules.core import arguments


def rules(
    model: options.Model,
    format: Annotated[str, typer.Option(metavar="text|csv|json|sql", help="The form.")] = "text",
    table: Annotated[str, typer.Option(metavar="NAME", help="The table that SQL reads.")] = "data",
    costs: options.Costs = None,
) -> None:
    """Print a saved model's rules."""
    from streamrules.cli.models import open_model

    arguments.one_of("--format", format, "text", "csv", "json", "sql")
    found = open_model(model, costs)[0].rules()
    if format == "csv":
        sys.stdout.buffer.write(found.to_csv().encode())
    elif format == "sql":
        print(f"{found.to_sql(table)};")
    else:
        print(found.to_json() if format == "json" else found)
