"""Seeded rows and events, with ties, gaps, missing keys and dates without times."""

import numpy as np
import pandas as pd

from streamrules import RuleSet, read
from streamrules.rules import Condition, Operator, Points, Rule, Total

ROLES = {"id": "id", "time": "time", "key": "user"}


def _times(random, n, step):
    hours = step * random.integers(0, 120 * 24 // step, n)  # On a coarse grid, so that they tie.
    return pd.Series(pd.Timestamp("2024-01-01") + pd.to_timedelta(hours, "h")).dt.strftime(
        "%Y-%m-%d %H:%M:%S"
    )


def untidy(seed, n_rows=60, n_events=500):
    random = np.random.default_rng(seed)
    lines = pd.DataFrame(
        {
            "user": pd.array(random.integers(1, 7, n_events), "Int64"),
            "time": _times(random, n_events, 12),
            "amount": random.choice([0.1, 0.2, 0.7, -0.3, 19.99, 1234.56], n_events),
            "items": random.integers(1, 4, n_events).astype(float),
            "kind": random.choice(["sale", "refund", "it's a gift"], n_events, p=[0.8, 0.15, 0.05]),
            "ticket": [f"T{n}" for n in range(n_events)],
        }
    )
    lines["time"] = lines.time.where(random.random(n_events) < 0.8, lines.time.str[:10])
    for column in ("user", "amount", "kind"):
        lines[column] = lines[column].mask(random.random(n_events) < 0.08)
    users = pd.Series(random.integers(1, 9, n_rows), dtype="Int64")
    rows = pd.DataFrame(
        {
            "id": np.arange(n_rows),
            "time": sorted(_times(random, n_rows, 24)),
            "user": users.mask(random.random(n_rows) < 0.1),
            "y": random.choice(["stayed", "left"], n_rows),
        }
    )
    return rows, lines


def card_of_all(rows, events, every=1, **options):
    """A card on which each feature moves the total, cut at a value that some rows have exactly."""
    stream = read(rows, **ROLES, events=events, **options)
    table, rules = stream.to_frame(), []
    for number, name in enumerate(list(stream.recipe.event_features)[::every], 1):
        cut = float(table[name].quantile(0.5, "lower")) if table[name].notna().any() else 0.0
        rules.append(Rule((Condition(name, Operator.AT_LEAST, cut),), Points((number,))))
        rules.append(Rule((Condition(name, Operator.MISSING),), Points((1000 * number,))))
    card = RuleSet(tuple(rules), Rule((), Points((0,))), (), Total(), recipe=stream.recipe)
    return card, card.predict_many(table).tolist()
