"""The SQL of each dialect, on its real engine, against the model on every row."""

import contextlib
import sqlite3

import numpy as np
import pandas as pd
import pytest

from streamrules import CREA, VFDR, CostSensitive, Scorecard, ScorecardRegressor

DOSE, KIND = 'dose "mg" `x`', "it's; -- a %s kind"
KINDS = ["plain", "O'Neil", "back\\slash", "${x} 100%", "été", "007"]
TYPES = {DOSE: "REAL", "select": "FLOAT8", KIND: "TEXT", "shop": "BIGINT", "member": "BOOLEAN"}


def table(n, seed):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            DOSE: (random.integers(1, 9, n) / 10).astype(np.float32),
            "select": random.normal(size=n) * 10.0 ** random.choice([0, 0, 0, 0, 0, 4], n),
            KIND: random.choice(KINDS, n),
            "shop": pd.array(random.choice([1, 20, 2**62 + 1, 2**62 + 2], n), "Int64"),
            "member": pd.array(random.random(n) < 0.5, "boolean"),
        }
    )
    signs = [
        X[DOSE] > 0.35,
        X["select"] > 0,
        X[KIND].isin(KINDS[1:4]),
        X.shop == 2**62 + 1,
        X.member,
    ]
    X = X.mask(random.random(X.shape) < 0.06)
    return X, sum(sign.astype(int) for sign in signs) + X[KIND].isna()


@pytest.fixture(scope="module")
def models():
    (X, votes), codes = table(1500, 0), {"nominal_attributes": ["shop"]}
    two = np.where(votes > 2, "it's", "no")
    three = np.select([votes > 2, votes == 2], [3, 2], 1)

    def fitted(model, y):
        model.learn_many(X, y)
        return model

    card, eager = (
        fitted(Scorecard(**codes), two),
        {"grace_period": 100, "tie_threshold": 1, "max_rules": 3, **codes},
    )
    costs = {1: {"ask": 0.3, 2: 1, 3: 1}, 2: {"ask": 0.3, 1: 1, 3: 1}, 3: {"ask": 0.3, 1: 2, 2: 1}}
    return {
        "card": card.rules(),
        "whole points": card.freeze().scaled(),
        "three classes, priced": CostSensitive(
            fitted(Scorecard(max_rules=8, **codes), three), costs
        ).rules(),
        "ordered": fitted(Scorecard(class_order=[1, 2, 3], **codes), three).rules(),
        "number": fitted(
            ScorecardRegressor(max_rules=12, **codes), votes * X[DOSE].fillna(1)
        ).rules(),
        "cells": fitted(CREA(warmup=150, bins=3, max_features=3, **codes), votes > 2).rules(),
        "vote": fitted(VFDR(**eager), two).rules(),
        "surest": fitted(VFDR(combination="weighted_max", **eager), two).rules(),
        "list": fitted(VFDR(ordered=True, **eager), three).rules(),
    }


def in_database(connection, mark, rows):
    columns = ", ".join('"{}" {}'.format(n.replace('"', '""'), kind) for n, kind in TYPES.items())
    cursor = connection.cursor()
    cursor.execute(f'CREATE TABLE loans."new rows" (id INTEGER, {columns})')
    cursor.executemany(f'INSERT INTO loans."new rows" VALUES ({", ".join([mark] * 6)})', rows)

    def run(query):
        cursor.execute(query)
        return pd.DataFrame(cursor.fetchall(), columns=[column[0] for column in cursor.description])

    return run


@contextlib.contextmanager
def engine(dialect, request, rows):
    if dialect == "sqlite":
        with contextlib.closing(sqlite3.connect(":memory:")) as connection:
            connection.execute("ATTACH ':memory:' AS loans")
            yield in_database(connection, "?", rows)
    elif dialect == "spark":
        spark, kinds = (
            request.getfixturevalue("spark"),
            ["float", "double", "string", "long", "boolean"],
        )
        schema = ", ".join(
            f"`{n.replace('`', '``')}` {kind}" for n, kind in zip(TYPES, kinds, strict=True)
        )
        spark.createDataFrame(rows, f"id int, {schema}").createOrReplaceGlobalTempView("`new rows`")
        yield lambda query: pd.DataFrame(
            (selected := spark.sql(query)).collect(), columns=selected.columns
        )
    else:
        is_duck = dialect == "duckdb"
        connection = (
            pytest.importorskip("duckdb").connect() if is_duck else request.getfixturevalue(dialect)
        )
        connection.execute("CREATE SCHEMA loans")
        yield in_database(connection, "?" if is_duck else "%s", rows)


SPARK = pytest.param("spark", marks=pytest.mark.xdist_group("spark"))


@pytest.mark.slow
@pytest.mark.parametrize("dialect", ["sqlite", "duckdb", "postgresql", SPARK])
def test_every_row_gets_the_answer_of_the_model(dialect, models, request):
    X, _ = table(300, 1)
    X.loc[::13, KIND], X.loc[::17, KIND] = "never seen", ""
    cells = X.astype(object).where(X.notna(), None).assign(select=X["select"])  # NaN stays there.
    name = f"{'global_temp' if dialect == 'spark' else 'loans'}.new rows"
    with engine(dialect, request, list(cells.itertuples(name=None))) as run:
        for kind, rules in models.items():
            selected = plain = run(rules.to_sql(name, dialect, scores=True)).sort_values("id")
            if dialect != "spark" or kind == "card":  # Spark takes seconds to plan each query.
                plain = run(rules.to_sql(name, dialect)).sort_values("id")
                assert list(plain) == ["id", *X, "prediction"], kind
            expected = rules.predict_many(X)
            for output in (plain, selected) if rules.classes else ():
                answers = output.prediction.astype(bool) if kind == "cells" else output.prediction
                assert answers.map(str).tolist() == expected.map(str).tolist(), kind
            shares = selected[[f"probability_{label}" for label in rules.classes]].astype(float)
            assert shares.to_numpy() == pytest.approx(
                rules.predict_proba_many(X).to_numpy(), abs=1e-9
            ), kind
            if rules.score_names:
                totals = np.c_[rules.score_many(X)]
                assert selected[rules.score_columns].to_numpy(float) == pytest.approx(
                    totals, abs=1e-9
                ), kind
