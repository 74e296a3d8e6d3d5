"""What one key does with its micro-batches, without Spark."""

import numpy as np
import pandas as pd
import pytest

from evaluators import prequential
from streamrules import InputError, Scorecard, ScorecardRegressor, read
from streamrules.base import modelfile
from streamrules.spark import key
from streamrules.spark.key import KeyModel, KeyOptions
from tests.spark.samples import (
    FULL,
    LOG,
    as_list,
    as_messages,
    bookings,
    local_answers,
    with_recipe,
)

FEATURES = ["lead_days", "price", "channel", "deposit", "guest"]
DAY = pd.Timedelta(days=1)


class Key:
    """Each `feed` is a micro-batch, between which only the state's bytes last."""

    def __init__(self, model, order="sent", features=FEATURES, **options):
        self.state = modelfile.to_bytes(model)
        self.options = KeyOptions([], order, "y", features, **options)

    def feed(self, rows, size=None):
        answers = []
        for start in range(0, len(rows), size := size or len(rows)):
            model, part = KeyModel(self.state, self.options), rows[start : start + size]
            for _, some in model.answers(part.set_index(self.options.order, drop=False)):
                answers += as_list(some)
            self.state = model.to_bytes()
        return answers

    @property
    def waiting(self):
        return [row.id for row in KeyModel(self.state, self.options)._room.rows.values()]


@pytest.fixture(scope="module")
def log():
    return bookings(400)


@pytest.fixture(scope="module")
def messages(log):
    return as_messages(log)


TIMED = [
    FULL,
    {"label_time": "known"},
    {"label_time": "known", "delay": 30},
    {"label_time": "known", "history": ["guest"], "drop": ["guest"]},
    FULL | {"otherwise": "stayed", "delay": "12h"},
]
UNTIMED = [
    {},
    {"delay": 30},
    {"delay": 30, "otherwise": "stayed"},
    {"delay": "0s", "history": ["guest"]},
    {"delay": 7, "history": ["guest"]},
    {"delay": "5h", "otherwise": "stayed", "history": ["guest"]},
]


@pytest.mark.parametrize("size", [47, None])
@pytest.mark.parametrize("options", TIMED + UNTIMED, ids=str)
def test_rows_that_bring_their_labels_get_a_local_runs_answers(log, options, size):
    log = log if "label_time" in options else log.drop(columns="known")
    answers = Key(with_recipe(log, **options), "time").feed(log, size)
    assert answers == local_answers(log, Scorecard(), **options)


@pytest.mark.parametrize("size", [47, None])
@pytest.mark.parametrize("options", TIMED, ids=str)
def test_labels_that_come_by_id_give_a_local_runs_answers(log, messages, options, size):
    answers = Key(with_recipe(log, **options)).feed(messages, size)
    assert answers == local_answers(log, Scorecard(), **options)


@pytest.mark.parametrize("size", [47, None])
@pytest.mark.parametrize("order", ["sent", "time"])
@pytest.mark.parametrize("options", [{"delay": "6h"}, {"delay": "12h", "otherwise": "stayed"}])
def test_a_label_without_a_time_is_known_when_it_arrives(log, messages, options, order, size):
    options = options | {"history": ["guest"]}
    if order == "time":
        messages = messages.assign(time=messages["sent"])
    else:  # Just after the row before it.
        before = log["time"].to_numpy()[log["time"].searchsorted(log["known"]) - 1]
        log = log.assign(known=pd.Series(before + pd.Timedelta("1us")).where(log["y"].notna()))
    shop = Key(with_recipe(log.drop(columns="known"), **options), order)
    answers = shop.feed(messages.drop(columns="known"), size)
    assert answers == local_answers(log, Scorecard(), label_time="known", **options)


@pytest.mark.parametrize("size", [47, None])
@pytest.mark.parametrize(("delay", "otherwise"), [("0s", None), (40, None), (40, "stayed")])
def test_labels_by_id_wait_for_a_delay_in_rows(log, messages, delay, otherwise, size):
    options, n_rows = {"delay": delay, "otherwise": otherwise}, 0 if delay == "0s" else delay
    shop = Key(with_recipe(log.drop(columns="known"), lambda: Scorecard(horizon=0), **options))
    came = pd.Series(log["time"].searchsorted(log["known"]), dtype=float).where(log["y"].notna())
    numbered = log.assign(time=log.index, known=came)
    options = {"delay": f"{n_rows}.5s", "otherwise": otherwise, "time_format": "s"}
    expected = local_answers(numbered, Scorecard(horizon=0), label_time="known", **options)
    assert shop.feed(messages.drop(columns="known"), size) == expected


@pytest.mark.parametrize("size", [47, None])
def test_repeats_count_once_and_a_label_may_bring_the_features_again(log, messages, size):
    again = log.dropna().assign(sent=log["known"])[::2]
    messages = messages[messages["y"].isna() | ~messages["id"].isin(again["id"])]
    retries = messages[::3].assign(sent=messages["sent"] + 2 * DAY)
    rows = pd.concat([again, messages, messages[::5], retries]).sort_values("sent", kind="stable")
    shop = Key(with_recipe(log, **FULL))
    assert shop.feed(rows, size) == local_answers(log, Scorecard(), **FULL)


def test_a_regressor_goes_on_from_its_training_with_the_weights_of_its_rows(log):
    log = log.assign(y=(log["price"] / 7).where(log["y"].notna()), w=log.index % 3 + 0.5)
    options, model, rest = FULL | {"weight": "w"}, ScorecardRegressor(), log[300:]
    prequential(model, read(log[:300], **LOG, **options))
    with pytest.raises(InputError, match="start before the end of the model's history"):
        Key(model, weight="w").feed(as_messages(log))
    answers = Key(model, weight="w").feed(as_messages(rest), 47)
    assert answers == local_answers(rest, model, **options)


def test_the_recipes_time_overrules_the_order_within_a_micro_batch(log):
    shuffled = log.sample(frac=1, random_state=0).assign(sent=range(len(log)))
    assert Key(with_recipe(log, **FULL)).feed(shuffled) == local_answers(log, Scorecard(), **FULL)


def test_only_the_ids_that_wait_and_the_latest_are_kept(log, messages, monkeypatch):
    monkeypatch.setattr(key, "_IDS_KEPT", 10)
    shop = Key(with_recipe(log, label_time="known"))
    assert shop.feed(messages, 47) == local_answers(log, Scorecard(), label_time="known")
    assert "5" in shop.waiting
    kept = KeyModel(shop.state, shop.options)._ids
    assert kept.keys() == {*shop.waiting, *map(str, log["id"][-10:])}


def one(rows, **changes):
    return rows[-1:].assign(**changes)


SLIPS = {
    "is 9999, which no recent row has.*skip_unknown=True": lambda _, y: one(y, id=9999),
    "has two outcomes": lambda _, y: one(y, y="other"),
    "comes again with other features": lambda x, _: one(x, price=1.5),
    "id 5: the outcome comes before": lambda x, y: one(y, id=5, known=x["time"].min()),
    "id 0: the outcome comes before": lambda x, _: one(x, id=0, y="a", known=x["time"].min()),
    "id 0 has the label 'a' but no label time": lambda x, _: one(x, id=0, y="a"),
    "id 0 has no 'time'": lambda x, _: one(x, id=0, time=pd.NaT),
    "id 0: .* after the latest.*max_step": lambda x, _: one(x, id=0, time=x["time"] + 30 * DAY),
    "id 0 is dated long before": lambda x, _: one(x, id=0, time=x["time"] - 30 * DAY),
    "have a time zone, but those of the recipe": lambda x, _: one(x, time="2025-01-09 10:00Z"),
    "are plain numbers, but those of the recipe": lambda _, y: one(y, known=7),
    "needs the missing column 'guest'": lambda x, _: one(x).drop(columns="guest"),
}


@pytest.mark.parametrize("message", SLIPS)
def test_a_slip_is_refused_with_its_cause(log, messages, message):
    (shop := Key(with_recipe(log, **FULL))).feed(messages)
    is_row = messages["y"].isna()
    with pytest.raises(InputError, match=message):
        shop.feed(SLIPS[message](messages[is_row], messages[~is_row]))


def test_the_ways_out_of_refusals_work():
    messages = as_messages(log := bookings(1500))
    leap = one(messages[messages["y"].isna()], id=0, time=log["time"].max() + 30 * DAY)
    ways = {"skip_unknown": True, "new_classes": True, "max_step": 31 * DAY}
    slips = [one(messages, id=9999), one(messages, id=5, y="stayd"), leap]
    (shop := Key(with_recipe(log, **FULL))).feed(messages)
    for (name, value), rows in zip(ways.items(), slips, strict=True):
        with pytest.raises(InputError, match=name):
            shop.feed(rows)
        shop.options = KeyOptions(**vars(shop.options) | {name: value})
        shop.feed(rows)
    assert "stayd" in KeyModel(shop.state, shop.options).model.classes
    assert "9999" not in shop.waiting


def test_a_keys_first_row_cannot_be_far_in_the_future(log):
    with pytest.raises(InputError, match="max_step"):
        Key(with_recipe(log, **FULL), "time").feed(one(log, time=pd.Timestamp("2205"), known=None))


def test_a_label_that_cannot_be_learned_does_not_get_into_the_state(log):
    log = log.assign(y=log["price"]).drop(columns="known")
    with pytest.raises(InputError, match="inf"):
        Key(with_recipe(log, ScorecardRegressor, delay="1d"), "time").feed(one(log, y=np.inf))


@pytest.mark.parametrize(
    ("options", "message"),
    [({}, "give the recipe a delay"), ({"delay": 7, "history": ["guest"]}, "is a duration")],
)
def test_labels_by_id_are_refused_where_they_could_not_be_right(log, messages, options, message):
    with pytest.raises(InputError, match=message):
        Key(with_recipe(log.drop(columns="known"), **options)).feed(messages.drop(columns="known"))
