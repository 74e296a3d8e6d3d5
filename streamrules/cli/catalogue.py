"""`streamrules list`: the names of learners, generators and evaluators."""

import inspect
import textwrap
from typing import Annotated

import typer

from streamrules import arguments, plugins


def catalogue(
    library: Annotated[
        str | None, typer.Argument(help="Say river for River's learners and data sets.")
    ] = None,
) -> None:
    """Name the installed learners, generators and evaluators."""
    if library is not None:
        arguments.one_of("the library", library, "river")
        _print_river_catalogue()
        return
    for kind in plugins.KINDS:
        print(f"{kind.capitalize()}s")
        for name in plugins.registered(kind):
            print(f"  {name:<20} {_summary(kind, name)}")
    hints = f"{plugins.ELSEWHERE['learner']}. {plugins.ELSEWHERE['generator']}."
    print(f"\n{textwrap.fill(hints, 100)}\nFor all of River's, run: streamrules list river")


def _summary(kind: plugins.Kind, name: str) -> str:
    try:
        plugin = plugins.find(kind, name)
    except (ImportError, AttributeError) as error:  # One broken plugin must not hide the rest.
        return f"(cannot be loaded: {error})"
    return (inspect.getdoc(plugin) or "").partition("\n")[0]


def _print_river_catalogue() -> None:
    from river.datasets.base import RemoteDataset

    data_sets = plugins.river_catalogue("generator")
    remote = [name for name, cls in data_sets.items() if issubclass(cls, RemoteDataset)]
    groups = {
        "Learners": list(plugins.river_catalogue("learner")),
        "Data sets that need no download": [name for name in data_sets if name not in remote],
        "Data sets that River downloads": remote,
    }
    for title, names in groups.items():
        print(title, *(f"  {plugins.RIVER}{name}" for name in names), sep="\n")
