"""Slow work on a store, which the service leaves to a process of its own.

The arguments are the job, the store and any version. The result is written to standard output.
"""

import contextlib
import math
import os
import signal
import sqlite3
import sys
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

from evaluators import validate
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
_LOG_OPTIONS = ("id", "time", "target", "label_time", "delay", "otherwise")


def report(sql: sqlite3.Connection, path: Path, name: str) -> str:
    """Validate a version on the stored decisions, against the serving card. Return the page."""
    terms, version = schema.terms_of(sql, path), versions.named(sql, name)
    if version is None or version.learns:
        raise InputError("a model that learns has no fixed card to report on; `freeze` it first")
    frame, recipe = frames.latest(sql, terms)
    if frame.empty:
        raise InputError("there is nothing to validate on: no decision is stored yet")
    card, serving = versions.card_of(sql, version), versions.serving(sql)
    rival = None if serving == version or serving.learns else versions.card_of(sql, serving)
    options = {option: getattr(recipe, option) for option in _LOG_OPTIONS}
    given = {key: value for key, value in options.items() if value != getattr(card.recipe, key)}
    expected = Expected.to_validate(card)._replace(since=None)
    stream = TableStream(frame, ReadOptions.from_keywords(**given), expected)
    stream.file_name = path.name
    now = Moment(schema.fact(sql, "state")["now"])
    if (fitted_until := assessing.fitted_until(card, terms)) > -math.inf:
        with contextlib.suppress(InputError):  # With no later rows, the report says they overlap.
            since = Moment(fitted_until + 1)
            return validate(card, stream, since=since, until=now, against=rival).to_html()
    return validate(card, stream, until=now, against=rival).to_html()


def refit(sql: sqlite3.Connection, path: Path) -> str:
    """Fit a card to the decisions whose outcomes are due, on the serving scale. Return its JSON."""
    terms, serving = schema.terms_of(sql, path), versions.serving(sql)
    old = RuleSet() if serving.learns else versions.card_of(sql, serving)
    options: dict[str, Any] = {"lines": max(old.n_lines * old.page, _USUAL_LINES)}
    if isinstance(scale := old.combination, ScaledPoints):
        options["scale"] = scale.score, scale.odds, scale.double
    frame, recipe = frames.latest(sql, terms)
    recipe = replace(recipe, positive=terms.positive)
    text_labels = any(isinstance(label, str) for label in terms.classes)
    stream = TableStream(frame, ReadOptions(), Expected(text_labels=text_labels, recipe=recipe))
    stream.file_name, stream.recipe = path.name, recipe
    card = fit_card(stream, until=Moment(schema.fact(sql, "state")["now"]), **options)
    if not len(card):
        raise InputError("the stored outcomes are too few to support any line")
    return replace(card, recipe=terms.recipe, costs=old.costs).to_json()


def main(job: str, store: str, version: str = "") -> int:
    """Do a job, write its result or why it has none, and return the exit status."""
    if hasattr(os, "nice"):  # Requests come first.
        os.nice(10)
    if hasattr(signal, "SIGPIPE"):  # If the service has been killed, end without a word.
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    warnings.simplefilter("ignore")
    try:
        with database.snapshot(path := Path(store)) as sql:
            result = refit(sql, path) if job == "refit" else report(sql, path, version)
    except InputError as error:
        sys.stdout.buffer.write(str(error).encode())
        return 2
    sys.stdout.buffer.write(result.encode())
    return 0


if __name__ == "__main__":
    raise SystemExit(main(*sys.argv[1:]))
