"""Starting `streamrules serve` with a store."""

import contextlib
import math
import warnings
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import Any

from streamrules.data import durations
from streamrules.errors import InputError, warn
from streamrules.readers.options import ReadOptions
from streamrules.rules import RuleSet
from streamrules.serving.clock import SteadyClock
from streamrules.serving.engine import Policy
from streamrules.serving.http.service import RecordingService
from streamrules.serving.store import assessing, schema, versions
from streamrules.serving.store.engine import RecordingEngine
from streamrules.serving.watching.monitor import log
from streamrules.streams.settled import Moment


def checked_upkeep(store: Path | None, given: ReadOptions, **spans: str | None) -> dict[str, Any]:
    """Return `keep` and `refit` as durations, and refuse options that lack what they need."""
    stated = {name: own for name, own in spans.items() if own is not None}
    if store is None and (needy := [*stated, *given.given()]):
        raise InputError(f"--{needy[0].replace('_', '-')} needs --store")
    if given.past is None and (needy := given.given()):
        raise InputError(f"--{needy[0].replace('_', '-')} goes with --past")
    found = {name: durations.rows_or_duration(f"--{name}", own) for name, own in stated.items()}
    for name in (name for name, own in found.items() if not (own and isinstance(own, timedelta))):
        raise InputError(f"--{name} must be a duration, such as 30d")
    return found


def service(
    source: Any,
    named: Path,
    store: Path,
    policy: Policy,
    given: ReadOptions,
    every: int,
    upkeep: Any,
) -> RecordingService:
    engine = RecordingEngine(source, policy, store, named, SteadyClock())
    if engine.first.state != versions.SERVING:
        own = engine.serving.version, named, engine.first.version, engine.first.state
        log.info("the approved version %s serves; %s is version %s, with the state %s", *own)
    wait = engine.recipe.wait
    if isinstance(wait, timedelta) and upkeep.get("keep", wait) < wait:
        warn("--keep is shorter than the delay, so decisions go before their outcomes count")
    if given.past is not None and not isinstance(source, RuleSet):
        warn("a model that learns keeps its own history, so --past is not used; `run --resume` it")
    elif given.past is not None:
        read_past(engine, source, given)
    elif engine.recipe.history and not (engine.session or engine.store.has_rows):
        warn("every key of the history starts as a new one; give the earlier rows with --past")
    return RecordingService(named.name, engine, every, **upkeep)


def read_past(engine: RecordingEngine, card: RuleSet, given: ReadOptions) -> None:
    """Count the past's history, and validate the card on the part that it was not fitted to."""
    paths = [Path(own) for own in (given.past, given.outcomes) if own]
    stamp = [card.fingerprint, *([str(p), p.stat().st_size, p.stat().st_mtime_ns] for p in paths)]
    if (
        all(map(Path.is_file, paths))
        and schema.fact(engine.store.sql, "past").get("stamp") == stamp
    ):
        return
    from evaluators.validation.run import expected_by, validate
    from streamrules.readers.read import TableStream

    store, expected = engine.store, expected_by(card)._replace(since=None)
    if store.terms.recipe.history:
        rows = TableStream(paths[0], given, expected._replace(recipe=store.terms.recipe)).past()
        log.info(
            "%s new rows of the past count towards the history", f"{store.add_past(rows or ()):,}"
        )
    measures, after = None, assessing.fitted_until(card, store.terms)
    stream = TableStream(paths[0], replace(given, past=None), expected)
    with contextlib.suppress(InputError), warnings.catch_warnings(action="ignore"):
        if after > -math.inf:
            measures = validate(card, stream, since=Moment(after + 1)).measures
    with store.database.writing() as sql:
        schema.set_fact(sql, "past", schema.fact(sql, "past") | {"stamp": stamp})
        if measures:
            versions.set_validation(
                sql, card.fingerprint, {n: v for n, v in measures.items() if v == v}
            )
    engine.serving = versions.serving(store.sql)
