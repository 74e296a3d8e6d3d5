"""A made-up log with all that a recipe can hold, and the ways of replaying it."""

import json

import numpy as np
import pandas as pd

OPTIONS = {
    "id": "id",
    "time": "paid",
    "label_time": "known",
    "target": "outcome",
    "calendar": ["paid", "joined"],
    "missing": ["-999", "none"],
    "nominal": ["shop"],
    "drop": ["note"],
}


def payments(n=900, seed=0, gaps=0.15):
    """Rows every hour or so, with ties. Labels come in up to four days, or never."""
    random = np.random.default_rng(seed)
    paid = pd.Timestamp("2025-01-30") + pd.to_timedelta(
        random.integers(0, 5, n).cumsum() * 30, "min"
    )
    amount, shop = random.lognormal(4, 1, n).round(2), random.choice([7, 20, 31, -999], n)
    hidden = random.random(n) < 0.15
    risk = 2 * (paid.hour < 6) + 1.5 * (paid.day_of_week == 5) + 2 * hidden + (shop == 20) - 2.5
    fraud = random.logistic(size=n) < risk + (amount > 100)
    known = paid + pd.to_timedelta(random.integers(0, 96 * 2, n) * 30, "min")
    never = random.random(n) < gaps
    columns = {
        "id": np.arange(n) + 100,
        "paid": paid.astype(str),
        "amount": np.where(hidden, -999, amount),
        "shop": shop,
        "card": random.choice(["debit", "credit", "none"], n),
        "joined": (paid - pd.to_timedelta(random.integers(1, 400, n), "D")).strftime("%Y-%m-%d"),
        "note": [f"n{i}" for i in range(n)],
        "known": pd.Series(known.astype(str)).mask(never),
        "outcome": pd.Series(np.where(fraud, "fraud", "fine")).mask(never),
    }
    return pd.DataFrame(columns).assign(joined=lambda log: log.joined.mask(log.id % 17 == 0))


def flags(**options):
    lists = {name: given if isinstance(given, list) else [given] for name, given in options.items()}
    pairs = [(name, value) for name, values in lists.items() for value in values]
    return [f"--{name.replace('_', '-')}={value}" for name, value in pairs if value is not None]


def rows_of(log):
    return json.loads(log.drop(columns=["known", "outcome"]).to_json(orient="records"))


def stamps(log):
    """Yield the time and the message of each row, and of each label known by the last row."""
    labelled = log.assign(row=range(len(log))).dropna(subset="outcome")
    labels = list(labelled.sort_values(["known", "row"]).itertuples())
    for row, x in enumerate(rows_of(log)):
        for label in [label for label in labels if label.known <= x["paid"] and label.row < row]:
            labels.remove(label)
            yield label.known, {"id": str(label.id), "y": label.outcome, "time": label.known}
        yield x["paid"], {"id": x["id"], "x": x}
