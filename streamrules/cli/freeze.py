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
    scale: Annotated[
        str | None,
        typer.Option(
            metavar="600,50,20",
            help="Whole points: this score at these odds, and so many more for twice the odds.",
        ),
    ] = None,
    positive: options.Positive = None,
    costs: options.Costs = None,
) -> None:
    """Fit a Scorecard for use without further learning, and write it as a file to review."""
    from streamrules.cli.models import bare, open_model
    from streamrules.core.protocols import KeepsCard, offers
    from streamrules.recipe import Recipe

    options.check_outputs(output, inputs=(model, costs))
    numbers = _numbers(scale) if scale is not None else None
    if positive is not None and not numbers:
        raise InputError("--positive says which way --scale runs, and so needs it")
    learner, _ = open_model(model, costs)
    if not offers(bare(learner), KeepsCard):
        raise InputError(
            f"only a Scorecard can be frozen; to keep the rules of {bare(learner)} as they are, "
            f"run streamrules rules {model} --format json"
        )
    if not (card := learner.freeze()).has_learned:
        raise InputError(f"{model} has learned nothing yet")
    if card.recipe:
        card = replace(card, recipe=card.recipe.overridden(Recipe(positive=positive)))
    card = card.scaled(*numbers, positive=positive) if numbers else card
    card.save(output)
    print(card)


def _numbers(scale: str) -> tuple[float, float, float]:
    try:
        score, odds, double = map(float, scale.split(","))
    except ValueError:
        raise InputError(f"--scale needs three numbers, such as 600,50,20, not {scale!r}") from None
    return score, odds, double
