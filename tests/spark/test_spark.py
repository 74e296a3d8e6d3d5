"""A model per key, on a local Spark with a file source."""

import json
import math
import random
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pandas as pd
import pytest
from river.tree import HoeffdingTreeClassifier

from streamrules import (
    IDRA,
    VFDR,
    CostSensitive,
    Discretizer,
    InputError,
    Recipe,
    Scorecard,
    ScorecardRegressor,
)
from streamrules.spark import models_by_key, predict_by_key
from tests.formats import record_spark
from tests.samples import messy_rows, trained
from tests.spark.samples import FULL, as_list, as_messages, bookings, local_answers, with_recipe

pytestmark = pytest.mark.xdist_group("spark")
CLOCKS_GO_BACK = datetime(2025, 10, 26, 1, 0, 0, 7, UTC)  # In the time zone of the tests.
SHOPS = "shop string, t long, size double, colour string, y string"


BOOKINGS = (
    "shop int, id long, time timestamp, known {}, sent long, lead_days double, price double, "
    "channel string, deposit string, guest string, y string"
)


class Query:
    """Each `feed` starts the query from its checkpoint, gives it more files, and stops it."""

    def __init__(self, spark, folder, schema, learner, **columns):
        self.spark, self.folder, self.schema = spark, folder, schema
        self.learner, self.columns = learner, columns
        (folder / "in").mkdir()

    def feed(self, rows):
        frame = self.spark.createDataFrame(rows, self.schema)
        frame.write.mode("append").parquet(str(self.folder / "in"))
        self.run(self.spark.readStream.schema(self.schema).parquet(str(self.folder / "in")))

    def run(self, source):
        writer = predict_by_key(source, self.learner, **self.columns).writeStream
        writer.trigger(availableNow=True).start(
            str(self.folder / "out"), "parquet", checkpointLocation=str(self.folder / "state")
        ).awaitTermination()

    def results(self):
        return self.spark.read.parquet(str(self.folder / "out")).collect()


def test_fifty_keys_give_the_predictions_of_fifty_local_models_across_a_restart(spark, tmp_path):
    draw, rows, expected, models = random.Random(0), [], {}, {}
    for number in range(50):
        shop, model = f"shop {number}", Scorecard()
        for t, (x, y) in enumerate(messy_rows(100 + number, seed=number)):
            x = {
                "size": x.get("size"),
                "colour": x["colour"] if type(x.get("colour")) is str else None,
            }
            y = y if draw.random() < 0.8 else None
            rows.append((shop, t, *x.values(), y))
            shares = {label: p for label, p in model.predict_proba_one(x).items() if p}
            expected[shop, t] = (y, model.predict_one(x), shares)
            if y is not None:
                model.learn_one(x, y)
        models[shop] = model
    draw.shuffle(rows)

    query = Query(spark, tmp_path, SHOPS, Scorecard(), key="shop", order="t", target="y")
    query.feed([row for row in rows if row[1] < 60])
    query.feed([row for row in rows if row[1] >= 60])
    results = query.results()
    assert len(results) == len(rows)
    assert {(r.shop, r.t): (r.y, r.prediction, r.probabilities) for r in results} == expected
    saved = models_by_key(spark, tmp_path / "state")
    assert {shop: model.rules() for shop, model in saved.items()} == {
        shop: model.rules() for shop, model in models.items()
    }


@pytest.mark.parametrize(
    ("kind", "labels", "make"),
    [
        ("long", (10**17 + 1, -1), lambda: Discretizer(warmup=4, bins=2) | VFDR()),
        (
            "boolean",
            (True, False),
            lambda: CostSensitive(IDRA(), {True: {False: 9}, False: {True: 1}}),
        ),
        (
            "double",
            (0.5, 1.0),
            lambda: trained(IDRA(warmup=2), [({"a.b `c`": n}, n / 2) for n in (1, 2)]),
        ),
    ],
)
def test_odd_columns_come_through_unchanged(spark, tmp_path, kind, labels, make):
    schema = f"site int, line string, t timestamp, id long, `a.b ``c``` int, w float, y {kind}"
    rows, expected, model = [], [], make()
    for t in range(12):
        x, y = None if t == 5 else t % 2 + 1, None if t % 4 == 3 else labels[t % 2]
        time, identifier = (
            CLOCKS_GO_BACK + timedelta(minutes=7 * t - 40),
            None if t == 1 else 2**62 + t,
        )
        rows.append((3, None, time, identifier, x, None if y is None else 1.0 + t, y))
        expected.append(
            (3, None, time.timestamp(), y, identifier, model.predict_one({"a.b `c`": x}))
        )
        if y is not None:
            model.learn_one({"a.b `c`": x}, y, w=1.0 + t)
    columns = {"key": ["site", "line"], "order": "t", "target": "y", "keep": ["id"], "weight": "w"}
    query = Query(spark, tmp_path, schema, make(), **columns)
    query.feed(rows[::-1])
    assert [(*row[:2], row.t.timestamp(), *row[3:-1]) for row in query.results()] == expected
    assert list(models_by_key(spark, tmp_path / "state")) == [(3, None)]


def test_a_regressor_per_key_keeps_long_codes_and_gives_intervals(spark, tmp_path):
    model, rows, expected = ScorecardRegressor(nominal_attributes=["code"]), [], []
    for t in range(90):
        code, y = None if t % 9 == 0 else 2**62 + t % 2, 100 * (t % 2) + t % 5
        rows.append(("north", t, code, y))
        low, _ = model.predict_interval_one({"code": code})
        expected.append((model.predict_one({"code": code}), low if t >= 30 else None))
        model.learn_one({"code": code}, y)
    schema, columns = "shop string, t long, code long, y int", {"order": "t", "target": "y"}
    query = Query(spark, tmp_path, schema, model.clone(), key="shop", **columns)
    query.feed(rows)
    assert [(row.prediction, row.low) for row in query.results()] == [
        pytest.approx(e) for e in expected
    ]
    assert model.n_rules > 0


def feed_bookings(query, messages):
    """Write them as JSON, whose times Spark reads for itself."""
    times = messages.select_dtypes(["datetime", "datetimetz"]).astype(str)
    messages = messages.assign(**times.where(times != "NaT"))
    messages.to_json(
        query.folder / "in" / f"{messages.index[0]}.json",
        orient="records",
        lines=True,
        double_precision=15,
    )
    query.run(query.spark.readStream.schema(query.schema).json(str(query.folder / "in")))


def test_late_labels_give_each_key_the_answers_of_a_local_run_across_a_restart(spark, tmp_path):
    options, logs = FULL | {"otherwise": "stayed", "drop": ["guest"]}, {}
    for shop in range(3):
        log = bookings(400, seed=shop)
        shift = CLOCKS_GO_BACK.replace(tzinfo=None) - log["time"][200]
        zoned = {name: (log[name] + shift).dt.tz_localize("+05:00") for name in ("time", "known")}
        logs[shop] = log.assign(**zoned)
    messages = pd.concat(as_messages(log).assign(shop=shop) for shop, log in logs.items())
    messages = messages.assign(sent=messages.index).sort_values("sent", ignore_index=True)
    learner, schema = with_recipe(logs[0], **options), BOOKINGS.format("timestamp")
    query = Query(spark, tmp_path, schema, learner, key="shop", order="sent", target="y", keep="id")
    for part in (messages[:1200], messages[1200:]):
        feed_bookings(query, part.sample(frac=1, random_state=0))
    results = sorted(query.results(), key=lambda row: row.id)
    for shop, log in logs.items():
        answers = [row.probabilities for row in results if row.shop == shop]
        assert answers == local_answers(log, Scorecard(), **options)


def test_times_without_a_zone_are_read_as_the_session_shows_them(spark, tmp_path):
    log = bookings(400)
    log = log.assign(price=log["price"].round(), day=log["time"].dt.strftime("%Y-%m-%d"))
    log = log.assign(y=log["y"].mask(log["y"].notna() & (log["time"].dt.hour < 6), "cancelled"))
    options = FULL | {"delay": "1h", "calendar": ["time", "day"]}
    messages = as_messages(log).assign(time=lambda rows: rows["sent"]).drop(columns="sent")
    schema = BOOKINGS.format("timestamp_ntz").replace("sent long", "day date")
    columns = {"key": "shop", "order": "time", "target": "y"}
    feed_bookings(
        query := Query(spark, tmp_path, schema, with_recipe(log, **options), **columns), messages
    )
    answers = [row.probabilities for row in query.results()]
    assert answers == local_answers(log, Scorecard(), **options)


def test_a_checkpoint_of_release_4_goes_on(spark, tmp_path):
    folder = Path(__file__).parents[1] / "formats" / "4" / "spark"
    shutil.unpack_archive(folder / "checkpoint.zip", tmp_path)
    answers = record_spark.next_answers(spark, tmp_path, record_spark.delayed())
    assert answers == json.loads((folder / "answers.json").read_text())


def test_a_checkpoint_of_release_3_goes_on_and_now_honours_a_delay(spark, tmp_path):
    folder = Path(__file__).parents[1] / "formats" / "3" / "spark"
    shutil.unpack_archive(folder / "checkpoint.zip", tmp_path)
    answers = record_spark.next_answers(spark, tmp_path, Scorecard())
    recorded = json.loads((folder / "answers.json").read_text())
    assert [row for row in answers if row["shop"] == "prompt"] == [
        row for row in recorded if row["shop"] == "prompt"
    ]
    rows = spark.range(180).selectExpr("id as value").selectExpr(*record_spark.COLUMNS)
    late = pd.DataFrame(rows.where("shop = 'late'").collect(), columns=rows.columns)
    X, y, model = late[["size", "colour"]], late["y"], record_spark.delayed()
    model.predict_then_learn(X[:30], y[:30])
    expected = as_list(model.predict_then_learn(X[30:], y[30:], delay=5))
    assert [row["probabilities"] for row in answers if row["shop"] == "late"] == expected
    assert [row["probabilities"] for row in recorded if row["shop"] == "late"] != expected


def test_a_bad_row_stops_the_query_and_names_its_key(spark, tmp_path):
    query = Query(spark, tmp_path, SHOPS, IDRA(), key="shop", order="t", target="y")
    with pytest.raises(Exception, match="key north: feature 'size' is infinite"):
        query.feed([("north", 1, math.inf, "red", "big")])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"target": "why"}, "unknown column 'why'"),
        ({"order": "colour"}, "order column 'colour' must hold numbers or times, not string"),
        ({"features": None}, "feature column 'day' must hold numbers, text or booleans, not date"),
        ({"features": ["size", "y"]}, "target 'y' cannot have another part"),
        ({"keep": ["Prediction"]}, "rename yours"),
        ({"key": []}, "at least one key"),
        ({"learner": HoeffdingTreeClassifier()}, "cannot be saved"),
        ({"recipe": Recipe(time="asked", delay="1d")}, "needs the missing column 'asked'"),
        ({"recipe": Recipe(id="n", delay=9, otherwise="a")}, "needs the missing column 'n'"),
        ({"recipe": Recipe(delay="1d")}, "recipe needs time="),
        ({"recipe": Recipe(calendar=["at"], zoned_times=True, zone="several")}, "lost the zone"),
        ({"max_step": 30}, "max_step must be a duration"),
    ],
)
def test_mistakes_are_named_before_the_query_starts(spark, tmp_path, changes, message):
    source = spark.readStream.schema(SHOPS + ", day date, at timestamp, Prediction int")
    usual = {"learner": IDRA(), "key": "shop", "order": "t", "target": "y", "features": ["size"]}
    arguments = usual | changes
    usual["learner"].recipe = arguments.pop("recipe", Recipe())
    with pytest.raises(InputError, match=message):
        predict_by_key(source.parquet(str(tmp_path)), **arguments)
