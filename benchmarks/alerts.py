"""Whether a service's banner can be believed, on the six real logs.

A card is fitted to the first 60% of each log, and the rest is replayed: untouched, with a broken
feature, and with outcomes that are drawn from the card itself.
"""

import asyncio
import collections
import contextlib
import itertools
import json
import logging
import tempfile
from collections.abc import Iterator
from pathlib import Path

import logs
import numpy as np
import pandas as pd
from common import parser
from sklearn.metrics import roc_auc_score

import streamrules
from streamrules.data.block import columns_of
from streamrules.measures.groups import worst_group
from streamrules.measures.outcomes import Window
from streamrules.readers.options import ReadOptions
from streamrules.serving.engine import ServiceOptions
from streamrules.serving.http.service import Service
from streamrules.serving.starting import open_engine
from streamrules.serving.watching.alerts import ABOUT_INPUTS

FITTED, WITHIN, SEEDS, SERVICE_ROWS = 0.6, 500, 20, 10_000
CYCLIC_NAMES = ("price_per_day", "month_of_week", "season_year")
FAULTS = {"dropped": None, "times 100": 100, "divided by 100": 0.01}


class Log:
    """A real log as its file has it, cut in two."""

    def __init__(self, data: Path, name: str) -> None:
        self.options = json.loads((data / "logs/logs.json").read_text())[name] | {"positive": 1}
        self.table = pd.read_csv(data / f"logs/{name}.csv.gz", low_memory=False)
        self.time, self.cut = self.options["time"], int(FITTED * len(self.table))

    def card(self, history: bool = False, lines: int = 20) -> streamrules.RuleSet:
        options = self.options | ({} if history else {"history": None})
        source, until = streamrules.read(self.table, **options), self.table[self.time][self.cut]
        return streamrules.fit_card(source, until=until, lines=lines)


@contextlib.contextmanager
def serving(card: streamrules.RuleSet, past: pd.DataFrame | None = None) -> Iterator[Service]:
    with tempfile.TemporaryDirectory() as folder:
        if past is not None:
            past.to_csv(path := Path(folder, "past.csv"), index=False)
            past = ReadOptions.from_keywords(past=path)
        options = ServiceOptions(store=Path(folder, "s.db"))
        service = Service(open_engine(Path(folder, "card.json"), card, options, past))
        yield service
        service.close()


async def send(service: Service, rows: pd.DataFrame, size: int) -> list[float]:
    """Ask about rows in lists of this size, send their outcomes, and return their chances."""
    recipe, chances = service.engine.recipe, []
    outcome = {recipe.id: "id", recipe.target: "y", recipe.label_time: "time"}
    for part in (rows[start : start + size] for start in range(0, len(rows), size)):
        cells = json.loads(part.drop(columns=[*outcome][1:]).to_json(orient="records"))
        answers = await service.predict([{"id": x.pop(recipe.id), "x": x} for x in cells])
        chances += [answer["probabilities"][1] for answer in answers]
        await service.outcomes(part[[*outcome]].dropna().rename(columns=outcome).to_dict("records"))
    return chances


async def untouched(log: Log) -> str:
    """Count the days with an input alert.

    The card holds on a day if, in the week around it or the nearest 1,000 rows, its AUC is at most
    0.05 under the whole replay's, and its mean chance is within a third of the true rate.
    """
    card, later = log.card(history=True), log.table[log.cut :]
    days, chances, kinds = later[log.time].str[:10], [], []
    with serving(card, log.table[: log.cut]) as service:
        for _, rows in later.groupby(days):
            chances += await send(service, rows, 250)
            await service.assessment()
            kinds.append({alert.kind for alert in service.engine.served.monitor.alerts})
    known = later.assign(chance=chances, day=pd.to_datetime(days)).dropna(subset=card.recipe.target)
    truths, holds = known[card.recipe.target] == 1, []
    usual = roc_auc_score(truths, known.chance)
    for day in pd.to_datetime(days.unique()):
        distances = abs(known.day - day).dt.days
        near = distances <= max(3, distances.nsmallest(1000).max())
        ratio = known.chance[near].mean() / max(truths[near].mean(), 1e-9)
        is_calibrated = 3 / 4 < ratio < 4 / 3
        holds.append(
            is_calibrated and roc_auc_score(truths[near], known.chance[near]) > usual - 0.05
        )
    alerted, held = np.array([bool(each & {*ABOUT_INPUTS}) for each in kinds]), np.array(holds)
    others = collections.Counter(kind for each in kinds for kind in each - {*ABOUT_INPUTS})
    return (
        f"an input alert on {alerted[held].sum()} of {held.sum()} days on which the card holds, "
        f"and on {alerted[~held].sum()} of the other {(~held).sum()}; others: {dict(others)}"
    )


def chief_features(card: streamrules.RuleSet, log: Log) -> list[str]:
    """Return the three raw features without which the scores change most."""
    rows = log.table[: log.cut].sample(2000, random_state=0)
    raw = [name for name in card.features() if name in rows]
    scores = card.score_many(rows)
    return sorted(raw, key=lambda n: -(scores - card.score_many(rows.assign(**{n: None}))).std())[
        :3
    ]


async def broken(log: Log) -> str:
    """Break each chief feature from the first row, after an approval, and under another name."""
    n_cases, missed = 0, []
    for moment in ("at first", "after an approval", "renamed"):
        if moment == "renamed":
            names = dict(zip(chief_features(log.card(), log), CYCLIC_NAMES, strict=False))
            log.table = log.table.rename(columns=names)
            for option in {"nominal", "calendar"} & log.options.keys():
                log.options[option] = [names.get(name, name) for name in log.options[option]]
        card, first, later = log.card(), log.card(lines=5), log.table[log.cut :]
        for name, (fault, factor) in itertools.product(chief_features(card, log), FAULTS.items()):
            if factor and name not in card.numeric_features():
                continue
            start = 0 if moment == "at first" else 2000
            rows = later[start : start + WITHIN]
            rows = rows.assign(**{name: rows[name] * factor}) if factor else rows.drop(columns=name)
            with serving(first if moment == "after an approval" else card) as service:
                await send(service, later[:start], 250)
                await service.approve(service.upload(card, "owner").version, "owner", "a trial")
                await send(service, rows, 50)
                n_cases += 1
                if name not in [alert.feature for alert in service.engine.served.monitor.alerts]:
                    missed.append(f"{name} {fault} {moment}")
    return f"{n_cases - len(missed)} of {n_cases} named within {WITHIN} rows; missed: {missed}"


def planted(rows: pd.DataFrame, names: list[str], random: np.random.Generator) -> tuple:
    """Draw one or two conditions, and return their features and their last 300 to 600 rows."""
    while True:
        features, holds = random.choice(names, random.integers(1, 3), replace=False), True
        for name in features:
            column = rows[name]
            value = column.dropna().sample(random_state=random).iloc[0]
            is_number = pd.api.types.is_numeric_dtype(column)
            side = (
                (column > value, column <= value)[random.integers(2)]
                if is_number
                else column == value
            )
            holds = holds & side.to_numpy() & (0.05 < side.mean() < 0.6)
        places = np.flatnonzero(holds)
        if len(places) >= 600:
            return {*features}, places[-random.integers(300, 601) :]


async def groups(log: Log) -> str:
    """Draw the outcomes from the card, and search the latest rows as the service does."""
    card, rows = log.card(), log.table[log.cut :][-SERVICE_ROWS:]
    recipe = card.recipe
    features = streamrules.read(rows, **log.options | {"history": None}).to_frame()
    features = features.drop(columns=[recipe.id, recipe.time, recipe.target, "due"])
    columns, chances = (
        columns_of(features.to_dict("records")),
        card.predict_proba_many(rows)[1].to_numpy(),
    )
    times = pd.to_datetime(rows[log.time]).to_numpy("datetime64[s]").astype(float)

    def named(rates: np.ndarray) -> set:
        window = Window(times, 1.0 * (random.random(len(rows)) < rates), chances, False, 1)
        return {*group.features} if (group := worst_group(card, window, columns)) else set()

    n_false = n_named = 0
    for seed in range(SEEDS):
        random = np.random.default_rng(seed)
        n_false += bool(named(chances))
        moved, places = planted(features, card.features(), random)
        rates = chances.copy()
        rates[places] += 0.2 if chances[places].mean() < 0.6 else -0.2
        n_named += moved <= named(rates)
    return (
        f"of {SEEDS} seeds, {n_false} name a group where there is none, and {n_named} a moved one"
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (untouched, broken, groups)}
    options = parser(__doc__)
    options.add_argument("--part", action="append", choices=parts, help="only these")
    options.add_argument("--log", action="append", choices=logs.NAMES, help="only these")
    arguments = options.parse_args()
    logging.disable(logging.WARNING)
    for part, name in itertools.product(arguments.part or parts, arguments.log or logs.NAMES):
        print(f"{name}: {asyncio.run(parts[part](Log(arguments.data, name)))}", flush=True)
