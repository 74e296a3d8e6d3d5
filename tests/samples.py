"""Streams and learners that many tests use."""

import io
import random
import socket
import zipfile

import numpy as np
import pandas as pd

from streamrules import CREA, IDRA, VFDR, Scorecard
from streamrules.base import modelfile

EAGER_LEARNERS = {
    "crea": lambda: CREA(warmup=40, bins=3),
    "idra": lambda: IDRA(warmup=20, check_every=25, bins=3, max_rules=60, fading=0.9),
    "scorecard": lambda: Scorecard(max_rules=8),
    "vfdr": lambda: VFDR(grace_period=30, tie_threshold=1, combination="weighted_sum", max_rules=9),
    "avfdr": lambda: VFDR(grace_period=30, tie_threshold=1, ordered=True, adaptive=True),
}
"""Every rule learner, set to have rules within a few dozen rows."""


def messy_rows(n, seed=0):
    """Ties, gaps, a constant, a drift, and a feature, categories and a class that come late."""
    draw = random.Random(seed)
    rows = []
    for t in range(n):
        late = t > n // 3
        x = {
            "size": round(draw.uniform(0, 10), 1),
            "count": draw.randrange(4),
            "colour": draw.choice(["red", "green", "blue", "teal"][: 4 if late else 2]),
            "flag": draw.random() < 0.5,
            "constant": 1.0,
        }
        if late:
            x["added"] = draw.gauss(0, 1)
        y = "big" if (x["size"] > 5) != (t > 2 * n // 3) else "small"
        if late and x["colour"] == "blue":
            y = "blue"
        if draw.random() < 0.05:
            y = draw.choice(["big", "small"])
        for name in list(x):
            if draw.random() < 0.05:
                x[name] = draw.choice([None, float("nan")])
            elif draw.random() < 0.03:
                del x[name]
        rows.append((x, y))
    return rows


def as_frame(rows):
    return pd.DataFrame([x for x, *_ in rows]), pd.Series([row[1] for row in rows])


def trained(model, rows):
    for x, y in rows:
        model.learn_one(x, y)
    return model


def answers_by_row(model, rows):
    """Test then train, and return every row's probabilities."""
    answers = []
    for x, y in rows:
        answers.append(model.predict_proba_one(x))
        model.learn_one(x, y)
    return answers


def fingerprint(model):
    """Return a digest of everything that a model file would hold."""
    with zipfile.ZipFile(io.BytesIO(modelfile.to_bytes(model))) as archive:
        return tuple(member.CRC for member in archive.infolist())


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def loans(n=6000, seed=0):
    """Applicants, with gaps, whose risk has a step, a slope, categories and an interaction."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "age": random.integers(18, 80, n),
            "debt": random.lognormal(size=n),
            "home": random.choice(["own", "rent"], n),
            "job": random.choice(["clerk", "cook", "nurse", "pilot"], n),
            "noise": random.normal(size=n),
        }
    )
    risk = -1 - 0.04 * (X.age - 40) + 1.5 * (X.debt > 2) + 2.5 * (X.home == "rent") - 2.2
    risk += 0.8 * (X.job == "cook") + 2 * ((X.job == "pilot") & (X.age > 60))
    y = pd.Series(np.where(random.logistic(size=n) < risk, "bad", "good"))
    return X.assign(debt=X.debt.mask(random.random(n) < 0.05)), y


def demand(n=4000, seed=0):
    """Hourly demand with a rush hour on working days, and a slope that only weekends have."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "hour": random.integers(0, 24, n),
            "day": random.choice(["working", "weekend"], n, p=[0.7, 0.3]),
            "temp": random.uniform(0, 30, n).round(1),
        }
    )
    working = X.day == "working"
    y = 190 + 310 * (working & (X.hour == 8)) + 6 * X.temp * ~working + random.normal(0, 15, n)
    return X.assign(temp=X.temp.mask(random.random(n) < 0.002)), y


def rows_of(X, y):
    return list(zip(X.to_dict("records"), y.tolist(), strict=True))
