"""A made-up log with daily and weekly cycles and returning customers, and a card for it."""

import functools
import json

import numpy as np
import pandas as pd

from streamrules import fit_card, read

OPTIONS = {"id": "id", "time": "at", "label_time": "known", "target": "back", "positive": "yes"}
OPTIONS |= {"calendar": ["at"], "history": ["customer"], "drop": ["customer"]}


def orders(days=56, per_day=300, seed=0, start="2025-01-06"):
    random, n = np.random.default_rng(seed), days * per_day
    at = pd.Timestamp(start) + pd.to_timedelta(np.sort(random.integers(0, days * 1440, n)), "min")
    night, weekend, customer = at.hour < 7, at.day_of_week > 4, random.integers(0, 300, n)
    amount = random.lognormal(3.5 + 0.8 * night + 0.7 * weekend, 0.6).round(2)
    channel = np.where(random.random(n) < 0.2 + 0.6 * weekend, "app", "web")
    risk = 1.2 * np.log(amount / 50) + (channel == "app") + 1.5 * (customer % 5 == 0) + 0.8 * night
    columns = {
        "id": [f"o{seed}-{i}" for i in range(n)],
        "at": at.astype(str),
        "customer": customer,
        "amount": amount,
        "channel": channel,
        "weekday": at.day_name(),
        "known": (at + pd.to_timedelta(random.integers(1, 2880, n), "min")).astype(str),
        "back": np.where(random.logistic(size=n) < risk - 2.5, "yes", "no"),
    }
    return pd.DataFrame(columns)


LOG = orders()
PAST, LATER = LOG[:8400], LOG[8400:]


@functools.cache
def card(lines=20, **more):
    return fit_card(read(PAST, **OPTIONS | more), lines=lines)


def asks(log):
    rows = json.loads(log.drop(columns=["known", "back"]).to_json(orient="records"))
    return [{"id": x.pop("id"), "x": x} for x in rows]


def outcomes(log):
    known = log.dropna(subset="back")
    return [{"id": row.id, "y": row.back, "time": row.known} for row in known.itertuples()]


def replay(client, log, size=300, labelled=True):
    """Send rows in lists, each followed by its outcomes, which say when they become known."""
    replies = []
    for start in range(0, len(log), size):
        replies += client.post("/predict", json=asks(part := log[start : start + size])).json()
        if labelled:
            client.post("/outcomes", json=outcomes(part)).raise_for_status()
    return replies


JSON = {"content-type": "application/json"}


def upload(client, version, **more):
    return client.post("/versions", content=version.to_json(), headers=JSON | more)


def approve(client, version, **headers):
    return client.post(
        f"/versions/{version.fingerprint}/approve", json={"note": "why"}, headers=headers
    )


def kinds(client):
    client.get("/status")
    return {alert.kind for alert in client.service.engine.served.monitor.alerts}
