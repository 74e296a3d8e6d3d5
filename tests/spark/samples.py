"""A log with late labels, as Spark gets it and as a local run does."""

import pandas as pd

from evaluators import prequential
from generators import Bookings
from streamrules import Scorecard, read

LOG = {"target": "y", "id": "id", "time": "time"}
FULL = {"label_time": "known", "delay": "1d", "history": ["guest"], "calendar": ["time"]}


def bookings(n_rows, seed=0):
    """Return a log whose outcomes take up to two days. Some never come."""
    log = Bookings(length=n_rows, guests=20, seed=seed).to_frame().rename(columns={"due": "known"})
    wait = ((log["known"] - log["time"]) / 10).dt.floor("min") + pd.Timedelta("1s")
    comes = log.index % 9 != 4
    return log.assign(known=(log["time"] + wait).where(comes), y=log["y"].where(comes))


def as_messages(log):
    """Split a log into rows without labels and labels without rows, in the order of `sent`."""
    asks = log.drop(columns=["y", "known"]).assign(sent=log["time"])
    labels = log[["id", "y", "known"]].assign(sent=log["known"]).dropna()
    return pd.concat([labels, asks]).sort_values("sent", kind="stable", ignore_index=True)


def with_recipe(log, make=Scorecard, **options):
    model = make()
    model.recipe = read(log, **LOG | options).recipe
    return model


def as_list(answers):
    if hasattr(answers, "intervals"):
        return answers.predictions
    lines = (zip(answers.classes, line, strict=True) for line in answers.probabilities.tolist())
    return [{label: share for label, share in line if share} for line in lines]


def local_answers(log, model, **options):
    answers = []

    def note(_, by_learner):
        answers.extend(as_list(*by_learner.values()))

    prequential(model, read(log, **LOG | options), on_answers=note)
    return answers
