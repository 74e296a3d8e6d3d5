"""The owner's pages: that of the service, and that of each version."""

import asyncio
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import pandas as pd

from evaluators.validation.diff import Diff
from streamrules.data.values import format_measure
from streamrules.errors import InputError, listing
from streamrules.measures.findings import Rates
from streamrules.measures.meanings import title
from streamrules.rules import RuleSet, ScaledPoints
from streamrules.rules.card import phrases
from streamrules.rules.export import page
from streamrules.serving import tokens
from streamrules.serving.engine import Engine
from streamrules.serving.http.bodies import FORM_KEY
from streamrules.serving.http.charts import charts_of
from streamrules.serving.http.service import Service
from streamrules.serving.http.status import status_of
from streamrules.serving.store import assessing, decisions, schema, versions
from streamrules.serving.store.schema import real_time
from streamrules.serving.store.versions import Version
from streamrules.serving.tokens import Caller

_RULES_SHOWN, _CHALLENGERS_WEIGHED, _ROUTINE_SHOWN = 50, 3, 20
_MEASURES = {"log_loss": "log loss", "saving": "saving over treating all rows alike"}
_SHARES = {"missing": "Missing", "missing_before": "Missing before", "unseen": "New categories"}


class Weighed(NamedTuple):
    """A version beside the serving one: how it does, in sentences, and how it differs."""

    version: Version
    sentences: list[str]
    diff: Diff | None


async def home(service: Service, caller: Caller, row_id: str) -> str:
    """Return the page of the service, with the account of any decision to look up."""
    engine, assessment = service.engine, await service.assessment()
    status, rules = status_of(engine, assessment), engine.served.answerer.rules()
    monitor, history, store, changes = engine.served.monitor, assessment.history, None, None
    if engine.served.answerer.learner:
        service.review_rules()
        changes = pd.DataFrame(reversed(monitor.changes), columns=["Seen", "Change", "Rule"])
    if service.store.on_record:
        if not engine.served.version.learns:
            history = await service.measured(assessing.over_time, engine.served.version)
        store = await _records(service, row_id)
    parts = _common(engine, caller) | {
        "title": page.title_of(rules, engine.path.name),
        "status": status,
        "findings": [(each, monitor.acknowledgement(each)) for each in monitor.findings],
        "facts": _facts(engine, status, rules),
        "counts": " ".join(_counts(engine, status)),
        "charts": charts_of(history, monitor.scale),
        "store": store,
        "changes": changes,
    }

    def rendered() -> str:
        tables = {"measures": assessment.table(), "stability": _stability(status, rules)}
        template = page.template(__package__, "dashboard.html")
        return template.render(parts | tables, rules=page.section(rules, _RULES_SHOWN, plots=False))

    return await asyncio.to_thread(rendered)


async def of_version(
    service: Service, caller: Caller, version: Version, no_report: str = ""
) -> str:
    """Return the page of a version. With the cause of `no_report`, it stands in for the report."""
    card = None if version.learns else versions.card_of(service.store.database, version)
    return page.template(__package__, "version.html").render(
        _common(service.engine, caller),
        title=version.name or f"Version {version.version}",
        home="../../" if no_report else "../",
        no_report=no_report,
        weighed=await _weighed(service, version),
        rules=None if card is None else page.section(card, _RULES_SHOWN, plots=False),
        audit=_audit(service, "version = ? ORDER BY number DESC", version.version),
    )


def _common(engine: Engine, caller: Caller) -> dict[str, Any]:
    form_key = FORM_KEY if tokens.APPROVER in caller.roles else ""
    drawn = _when(real_time(engine.clock()))
    return {"engine": engine, "who": caller.name, "form_key": form_key, "drawn": drawn, "home": ""}


def _facts(engine: Engine, status: dict[str, Any], rules: RuleSet) -> dict[str, str]:
    kind, name = "a fixed card" if rules.score_names else "fixed rules", status["version"]
    if engine.served.answerer.learner:
        kind = "a model that learns" + ("" if rules.has_learned else " and has learned nothing yet")
    elif engine.store.on_record:
        name = versions.serving(engine.store.database).title
    predicts = phrases.purpose(rules).removeprefix("It predicts ")
    if engine.served.answerer.classes and not isinstance(rules.combination, ScaledPoints):
        predicts = f"{predicts[:-1]}, which is one of {listing(engine.served.answerer.classes)}."
    last_row, scale = _when(status["last_row"]), engine.recipe.scale
    if engine.recipe.time is not None and engine.store.feed.last_row is not None:
        last_row += f", for {scale.written(scale.at(engine.store.feed.last_row)).partition('.')[0]}"
    last_outcome = _when(status["last_outcome"])
    return {
        "It predicts": predicts,
        "Version": f"{name}, {kind}. {phrases.origin(rules)}",
        "Last row": last_row,
        "Last outcome": last_outcome if engine.remembers else "It takes none without --store",
    }


def _counts(engine: Engine, status: dict[str, Any]) -> Iterator[str]:
    """Say what has become of the rows and of their outcomes."""

    def so_many(key: str, noun: str) -> str:
        return f"{status[key]:,} {noun}{'s' * (status[key] != 1)}"

    yield f"It has answered {so_many('asked', 'row')}."
    if not engine.remembers:
        return
    fates = {"waiting": status["waiting"], "expired": status["expired"]}
    if (n_others := status["asked"] - sum(fates.values())) >= 0:  # Some may be from a run.
        fates["settled, or without an id" if engine.learning else "settled"] = n_others
    if parts := [f"{n:,} {'is' if n == 1 else 'are'} {fate}" for fate, n in fates.items() if n]:
        yield f"Of {'those' if n_others >= 0 else 'all its rows'}, {' and '.join(parts)}."
    yield f"It has received {so_many('received', 'outcome')}."
    if status["held"]:
        until = status["held_until"]
        last = f", the last until {until.partition('.')[0]}" if until else ""
        yield f"It holds {status['held']:,} of them until the delay ends{last}."
    if status["timed_out"]:
        assumed = f"so the outcome is assumed to be “{engine.recipe.otherwise}”"
        yield f"For {so_many('timed_out', 'row')} none came in time, {assumed}."
    if engine.learning:
        yield f"It has learned {so_many('learned', 'label')} in all."


def _when(time: str | None) -> str:
    return "None has come" if time is None else f"{time[:16]} UTC"


def _stability(status: dict[str, Any], rules: RuleSet) -> pd.DataFrame:
    lines = [
        [
            phrases.title(rules, feature),
            "" if figures["psi"] is None else f"{figures['psi']:.2f}",
            *(f"{figures[key]:.0%}" for key in _SHARES),
        ]
        for feature, figures in status["stability"].items()
    ]
    return pd.DataFrame(lines, columns=["Feature", "Stability index", *_SHARES.values()])


async def _records(service: Service, row_id: str) -> dict[str, Any]:
    """Return the parts of the service's page that come from the store."""
    store, records = service.store, dict[str, Any](row_id=row_id, accounts=[])
    try:
        if row_id:
            records["accounts"] = decisions.accounts(store.database, store.terms, row_id.strip())
    except InputError as error:
        records["fault"] = str(error)
    others = [v for v in versions.every(store.database)[::-1] if v.state != versions.SERVING]
    served = [each for each in others if each.since and each.state == versions.RETIRED]
    chief = [each for each in others if each.state == versions.CHALLENGER][:_CHALLENGERS_WEIGHED]
    chief += sorted(served, key=lambda version: str(version.since), reverse=True)[:1]
    is_routine = "action IN ('upload', 'correction')"
    return records | {
        "weighed": [await _weighed(service, version) for version in chief],
        "others": [version for version in others if version not in chief],
        "signed": _audit(service, f"NOT {is_routine} ORDER BY number DESC"),
        "routine": _audit(service, f"{is_routine} ORDER BY number DESC LIMIT {_ROUTINE_SHOWN}"),
        "refit_fault": store.state.refit_fault,
    }


def _audit(service: Service, condition: str, *values: object) -> pd.DataFrame:
    database, lines = service.store.database, []
    titles = {version.version: version.title for version in versions.every(database)}
    for entry in schema.audit_trail(database, condition, *values):
        link = "under" if entry["action"] == "acknowledgement" else "of"
        what = f"{entry['action']} {link} {titles.get(entry['version'], entry['id'])}"
        lines.append([_when(entry["time"]), entry["who"], what, entry["note"]])
    return pd.DataFrame(lines, columns=["When", "Who", "What", "Note"])


async def _weighed(service: Service, version: Version) -> Weighed:
    if version.learns or version.state == versions.SERVING:
        return Weighed(version, [], None)
    sentences = list(_in_words(await service.comparison(version)))
    try:
        return Weighed(version, sentences, await service.measured(assessing.diff, version))
    except InputError as error:
        return Weighed(version, [*sentences, f"Its differences cannot be shown: {error}"], None)


def _in_words(comparison: dict[str, Any]) -> Iterator[str]:
    if "error" in comparison:
        yield f"It has no score, as {comparison['error']}"
        return
    if not all(map(math.isfinite, comparison["interval"])):
        yield "It cannot be compared yet: too few decisions since it was fitted have their outcomes"
        return
    measure = _MEASURES.get(comparison["measure"]) or title(comparison["measure"])
    challenger, serving = (format_measure(comparison[side]) for side in ("own", "serving"))
    gap, low, high = (
        "+" * (number > 0) + format_measure(number)
        for number in (comparison["difference"], *comparison["interval"])
    )
    yield (
        f"{comparison['verdict']}. On the same {comparison['rows']:,} decisions, its "
        f"{measure} is {challenger}, against {serving}. The difference is "
        f"{gap}, with a 95% interval of {low} to {high}"
    )
    if "positive_rate" in (measures := comparison["measures"]):
        rates = Rates(measures["mean_probability"], measures["positive_rate"])
        yield "Its chances average {}, and {} came true".format(*rates.written())
