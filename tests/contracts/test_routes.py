"""A table means the same by every route into a model, and out of it."""

import io
import json
import sqlite3
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

import streamrules
from evaluators import prequential
from streamrules import IDRA, VFDR, Scorecard, read

CODES = ["shop", "account", "zip"]
LEARNERS = {
    "scorecard": lambda: Scorecard(nominal_attributes=CODES),
    "idra": lambda: IDRA(
        warmup=150, bins=4, features=["shop", "account", "dose", "member"], nominal_attributes=CODES
    ),
    "vfdr": lambda: VFDR(grace_period=40, tie_threshold=1.0, nominal_attributes=CODES),
}


def drawn(seed, n=400):
    """Codes, long ids, booleans, gaps, float32 and text that looks like numbers, all with a say."""
    random = np.random.default_rng(seed)
    first = int(random.integers(2**60, 2**62))
    ids = [first + step for step in range(3)]  # As floats, these would be one number.
    table = pd.DataFrame(
        {
            "shop": pd.array(random.choice([0, 1, 20, 30_000_000], n), "Int64"),
            "account": pd.array(random.choice(ids, n), "Int64"),
            "zip": pd.array(random.choice(["007", "7", "1e3", "1.10", "1.1"], n), object),
            "member": pd.array(random.random(n) < 0.5, "boolean"),
            "dose": (random.integers(1, 9, n) / 10).astype(np.float32),
            "level": random.normal(size=n).astype(np.float32),
        }
    )
    signs = [table.shop == 20, table.account == ids[1], table.zip == "007", table.member]
    votes = sum(sign.astype(int) for sign in (*signs, table.dose > 0.35, table.level > 0))
    table = table.mask(random.random(table.shape) < 0.04)
    return table.assign(y=np.select([votes > 2, votes == 2], [1, 2], 3))


def records(table):
    """Rows as Python values, in which a float32 has become a long decimal."""
    cells = table.astype(object).where(table.notna(), None)
    return cells.to_dict("records")


def as_text(table):
    """Rows as a CSV has them."""
    text = table.to_csv(index=False)
    return pd.read_csv(io.StringIO(text), dtype=str, keep_default_na=False).to_dict("records")


def with_float_codes(table):
    """The table as pandas reads it back: a gap has made floats of the shops."""
    return table.astype({"shop": float})


def in_sqlite(table, rows=records):
    connection = sqlite3.connect(":memory:")
    connection.execute(f"CREATE TABLE data ({', '.join(table)})")
    marks = ", ".join("?" * table.shape[1])
    connection.executemany(
        f"INSERT INTO data VALUES ({marks})", [list(r.values()) for r in rows(table)]
    )
    return connection


def json_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def other_tables(table):
    pyarrow, polars = pytest.importorskip("pyarrow"), pytest.importorskip("polars")
    arrow = pyarrow.Table.from_pandas(table, preserve_index=False)
    return {"arrow": arrow, "polars": polars.from_arrow(arrow)}


def files(table, folder):
    table.to_csv(folder / "plain.csv", index=False)
    with_float_codes(table).to_csv(folder / "floats.csv", index=False)
    (folder / "rows.jsonl").write_text(json_lines(records(table)))
    table.to_parquet(folder / "rows.parquet")
    return [folder / name for name in ("plain.csv", "floats.csv", "rows.jsonl", "rows.parquet")]


def live(cli, monkeypatch, path, messages):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(json_lines(messages).encode())))
    return [json.loads(line) for line in cli("live", path).splitlines()]


def trained(new, table, folder, cli, monkeypatch):
    """Yield a model for each way of teaching it the table."""
    X, y = table.drop(columns="y"), table.y
    sources = {path.name: {"source": path} for path in files(table, folder)}
    sources |= {name: {"source": t} for name, t in {"pandas": table, **other_tables(table)}.items()}
    sources["query"] = {"source": "SELECT * FROM data", "connection": in_sqlite(table)}
    for name, source in sources.items():
        prequential(model := new(), read(**source, nominal=CODES))
        yield f"read {name}", model
    categories = X.astype(dict.fromkeys(CODES, "category"))
    for name, features in {"pandas": X, "category": categories, **other_tables(X)}.items():
        (model := new()).learn_many(features, y)
        yield f"learn_many {name}", model
    model = new()
    for x, label in zip(records(X), y, strict=True):
        model.learn_one(x, label)
    yield "dicts", model
    (model := new()).learn_many(
        X[:100].astype({"dose": str, "level": str}).astype({"dose": float, "level": float}), y[:100]
    )
    model.save(folder / "half.model")
    with_float_codes(table)[100:].to_csv(folder / "rest.csv", index=False)
    cli(
        "run",
        folder / "rest.csv",
        "--resume",
        folder / "half.model",
        "--save",
        folder / "whole.model",
    )
    yield "resumed", streamrules.load(folder / "whole.model")
    lines = zip(as_text(X[100:]), y[100:], strict=True)
    live(cli, monkeypatch, folder / "half.model", [{"x": x, "y": str(label)} for x, label in lines])
    yield "live", streamrules.load(folder / "half.model")


def answers(model, X, paths, cli, monkeypatch):
    """Yield the probability of class 1 for each way of asking a model."""
    rules, saved = model.rules(), paths[0].with_name("asked.model")
    for name, table in {"pandas": X, "floats": with_float_codes(X), **other_tables(X)}.items():
        yield name, model.predict_proba_many(table)[1]
    for name, rows in {"dicts": records(X), "text": as_text(X)}.items():
        yield name, [model.predict_proba_one(x)[1] for x in rows]
        yield f"rules of {name}", [rules.predict_proba_one(x)[1] for x in rows]
    for rows in (records, as_text):
        query = rules.to_sql("data", scores=True)
        yield f"SQL on {rows.__name__}", pd.read_sql(query, in_sqlite(X, rows))["probability_1"]
    model.save(saved)
    for path in paths:
        yield path.name, pd.read_csv(io.StringIO(cli("predict", saved, path)))["P(1)"]
    replies = live(cli, monkeypatch, saved, [{"id": i, "x": x} for i, x in enumerate(as_text(X))])
    yield "live", [reply["probabilities"]["1"] for reply in replies]


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "learner"), list(enumerate(LEARNERS)))
def test_every_pair_of_routes_gives_the_same_answers(seed, learner, tmp_path, cli, monkeypatch):
    table, expected = drawn(seed), None
    (tmp_path / "asked").mkdir()
    X = table.drop(columns="y")[:60]
    paths = files(X, tmp_path / "asked")
    for taught, model in trained(LEARNERS[learner], table, tmp_path, cli, monkeypatch):
        assert sorted(model.classes) == [1, 2, 3], taught
        assert len(model.schema.categories[model.schema.names["account"]]) == 3, taught
        chances = model.predict_proba_many(X)[1].to_numpy()
        assert len(np.unique(chances)) > 3
        for asked, answered in answers(model, X, paths, cli, monkeypatch):
            assert list(answered) == pytest.approx(chances, abs=1e-5), (taught, asked)
        if taught != "read query":  # SQLite has no booleans, so `member` is a number there.
            expected = chances if expected is None else expected
            assert chances == pytest.approx(expected, abs=1e-4), taught


@pytest.mark.parametrize(
    "cell", [20, 20.0, "20", "20.0", np.int8(20), np.float32(20), Decimal("20.00")]
)
def test_any_spelling_of_a_code_fires_its_rule(cell):
    model = IDRA(warmup=20)
    prequential(
        model, read(pd.DataFrame({"shop": [10, 10, 20] * 9, "y": [*"aab"] * 9}), nominal=["shop"])
    )
    assert model.predict_one({"shop": cell}) == model.rules().predict_one({"shop": cell}) == "b"
