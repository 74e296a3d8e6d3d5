"""A model per key, on a local Spark with a file source."""

import math
import random
from datetime import UTC, datetime, timedelta

import pytest
from river.tree import HoeffdingTreeClassifier

from streamrules import (
    IDRA,
    VFDR,
    CostSensitive,
    Discretizer,
    InputError,
    Scorecard,
    ScorecardRegressor,
)
from streamrules.spark import models_by_key, predict_by_key
from tests.samples import messy_rows, trained

pytestmark = pytest.mark.xdist_group("spark")
CLOCKS_GO_BACK = datetime(2025, 10, 26, 1, 0, 0, 7, UTC)  # In the time zone of the tests.
SHOPS = "shop string, t long, size double, colour string, y string"


class Query:
    """Each `feed` starts the query from its checkpoint, gives it more files, and stops it."""

    def __init__(self, spark, folder, schema, learner, **columns):
        self.spark, self.folder, self.schema = spark, folder, schema
        self.learner, self.columns = learner, columns
        (folder / "in").mkdir()

    def feed(self, rows):
        frame = self.spark.createDataFrame(rows, self.schema)
        frame.write.mode("append").parquet(str(self.folder / "in"))
        source = self.spark.readStream.schema(self.schema).parquet(str(self.folder / "in"))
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
    ],
)
def test_mistakes_are_named_before_the_query_starts(spark, tmp_path, changes, message):
    source = spark.readStream.schema(SHOPS + ", day date, Prediction int").parquet(str(tmp_path))
    usual = {"learner": IDRA(), "key": "shop", "order": "t", "target": "y", "features": ["size"]}
    with pytest.raises(InputError, match=message):
        predict_by_key(source, **usual | changes)
