"""`streamrules freeze`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from streamrules.cli import options
from streamrules.errors import InputError


def freeze(
    model: options.Model,
    output: Annotated[Path, typer.Option(metavar="CARD.json", help="Where to write the card.")],
    lines: Annotated[
        int | None, typer.Option(metavar="N", help="Fit a one-page card of at most N lines.")
    ] = None,
    scale: options.Scale = None,
    positive: options.Positive = None,
    costs: options.Costs = None,
) -> None:
    """Fit a Scorecard for use without further learning, and write it as a file to review."""
    from streamrules.base.protocols import Freezes, offers
    from streamrules.cli.models import bare, open_model
    from streamrules.logs.recipe import Recipe

    options.check_outputs(output, inputs=(model, costs))
    numbers = options.scale_in(scale) if scale is not None else None
    if positive is not None and not (numbers or lines):
        raise InputError("--positive says which way --scale runs, and so needs it")
    learner, _ = open_model(model, costs)
    if not offers(own := bare(learner), Freezes):
        raise InputError(
            f"only a Scorecard or a page can be frozen; to keep the rules of {own} as they are, "
            f"run streamrules rules {model} --format json"
        )
    had_recipe = bool(own.recipe)
    own.recipe = own.recipe.overridden(Recipe(positive=positive))
    if not (card := learner.freeze(lines=lines, scale=numbers)).has_learned:
        raise InputError(f"{model} has learned nothing yet")
    card = card if had_recipe else replace(card, recipe=Recipe())
    card.save(output)
    print(card)
