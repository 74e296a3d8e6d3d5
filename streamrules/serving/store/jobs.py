"""Slow work on a store, which the service leaves to a process of its own.

The arguments are the job, the store and a version. The result is written to standard output.
"""

import contextlib
import os
import signal
import sqlite3
import sys
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

from evaluators import validate
from evaluators.validation.run import expected_by
from streamrules.errors import InputError
from streamrules.fitting import fit_card
from streamrules.readers.expected import Expected
from streamrules.readers.options import ReadOptions
from streamrules.readers.read import TableStream
from streamrules.rules import RuleSet, ScaledPoints
from streamrules.serving import database
from streamrules.serving.store import assessing, frames, schema, versions
from streamrules.streams.settled import Moment

_USUAL_LINES = 30


def report(sql: sqlite3.Connection, path: Path, name: str) -> str:
    """Validate a version on the stored decisions, against the serving card."""
    terms, version, serving = (
        schema.terms_of(sql, path),
        versions.named(sql, name),
        versions.serving(sql),
    )
    if version is None or version.learns:
        raise InputError("a model that learns has no fixed card to report on; `freeze` it first")
    card, (frame, recipe) = versions.card_of(sql, version), frames.latest(sql, terms)
    if frame.empty:
        raise InputError("there is nothing to validate on: no decision is stored yet")
    other = None if serving == version or serving.learns else versions.card_of(sql, serving)
    roles = ("id", "time", "target", "label_time", "delay", "otherwise")
    given = {n: own for n in roles if (own := getattr(recipe, n)) != getattr(card.recipe, n)}
    stream = TableStream(frame, ReadOptions(**given), expected_by(card)._replace(since=None))
    stream.file_name = path.name
    after, now = assessing.fitted_until(card, terms), Moment(schema.fact(sql, "state")["now"])
    with contextlib.suppress(InputError):  # With no later rows, the report says that they overlap.
        if after > -float("inf"):
            return validate(
                card, stream, since=Moment(after + 1), until=now, against=other
            ).to_html()
    return validate(card, stream, until=now, against=other).to_html()


def refit(sql: sqlite3.Connection, path: Path, name: str) -> str:
    """Fit a card to the stored decisions whose outcomes are due, on the serving card's scale."""
    terms, serving = schema.terms_of(sql, path), versions.serving(sql)
    old = RuleSet() if serving.learns else versions.card_of(sql, serving)
    frame, recipe = frames.latest(sql, terms)
    options: dict[str, Any] = {"lines": max(old.n_lines * old.page, _USUAL_LINES)}
    if isinstance(scale := old.combination, ScaledPoints):
        options["scale"] = scale.score, scale.odds, scale.double
    as_text = any(isinstance(label, str) for label in terms.classes)
    read_by = replace(recipe, positive=terms.positive)
    stream = TableStream(frame, ReadOptions(), Expected(text_labels=as_text, recipe=read_by))
    stream.file_name, stream.recipe = path.name, read_by
    card = fit_card(stream, until=Moment(schema.fact(sql, "state")["now"]), **options)
    if not len(card):
        raise InputError("the stored outcomes are too few to support any line")
    return replace(card, recipe=terms.recipe, costs=old.costs).to_json()


def main(job: str, store: str, version: str) -> int:
    if hasattr(os, "nice"):  # Requests come first.
        os.nice(10)
    if hasattr(signal, "SIGPIPE"):  # If the service has been killed, end without a word.
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    warnings.simplefilter("ignore")
    try:
        with database.snapshot(Path(store)) as sql:
            result = {"report": report, "refit": refit}[job](sql, Path(store), version)
    except InputError as error:
        sys.stdout.buffer.write(str(error).encode())
        return 2
    sys.stdout.buffer.write(result.encode())
    return 0


if __name__ == "__main__":
    raise SystemExit(main(*sys.argv[1:]))
