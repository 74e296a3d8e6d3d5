"""One model per key on Spark Structured Streaming. See docs/scaling-out.md."""

import io
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd

from streamrules import arguments
from streamrules.base import modelfile
from streamrules.base.inspection import recipe_of
from streamrules.base.routes import Route
from streamrules.data import tables
from streamrules.data.block import Answers, Estimates
from streamrules.errors import InputError, listing, unknown, warn
from streamrules.extras import require
from streamrules.logs.batch import Batch
from streamrules.streams.targets import REGRESSION, task_of_learner

require("pyspark", "spark")

from pyspark.sql import Column, DataFrame, SparkSession, functions, types  # noqa: E402

__all__ = ["models_by_key", "predict_by_key"]

_VALUES = (types.NumericType, types.StringType, types.BooleanType)
_TIMES = (types.TimestampType, types.TimestampNTZType, types.DateType)
_SIMPLE = (*_VALUES, *_TIMES, types.BinaryType)


def predict_by_key(
    rows: DataFrame,
    learner: Any,
    *,
    key: str | Iterable[str],
    order: str,
    target: str,
    features: Iterable[str] | None = None,
    keep: Iterable[str] = (),
    weight: str | None = None,
) -> DataFrame:
    """Predict and then learn each row of a streaming DataFrame, with a model for each key.

    The result has the key, order, target and kept columns, then `prediction` and `probabilities`;
    for a regressor, `prediction` and the `low` and `high` ends of its 90% interval.
    A row whose target is null is only predicted.

    Parameters
    ----------
    learner
        Any model that `streamrules.save` takes. Each key starts from a copy of it, as it is now.
    key
        The column, or columns, whose values each have a model.
    order
        Within a micro-batch, a key's rows are taken in rising order of this column. Micro-batches
        are taken as they come.
    features
        By default, all columns that no other argument names.
    keep
        Further columns for the result, such as an identifier.
    weight
        A column of row weights.
    """
    if not isinstance(rows, DataFrame) or not rows.isStreaming:
        raise InputError("rows must be a streaming Spark DataFrame, such as readStream gives")
    keys, kept = arguments.names("key", key) or [], arguments.names("keep", keep) or []
    shown = list(dict.fromkeys([*keys, order, target, *kept]))
    others = [name for name in rows.columns if name not in (*shown, weight)]
    used = others if features is None else arguments.names("features", features) or []
    kinds = _checked_kinds(rows, keys, order, target, used, shown, weight)
    if recipe_of(learner).history:
        raise InputError("models by key cannot count a history; score the log with the card's SQL")
    if (delay := recipe_of(learner).delay) is not None:
        warn(f"the model was trained with delay={delay!r}, but here each label is learned at once")
    numeric = task_of_learner(learner) == REGRESSION
    added = _added_columns(numeric, kinds[target], shown)

    inputs = {f"feature_{i}": name for i, name in enumerate(used)}
    carried = {f"shown_{i}": name for i, name in enumerate(shown)}
    groups = {f"key_{i}": _column(name) for i, name in enumerate(keys)}
    columns = {
        **groups,
        **{own: _as_cell(name, kinds[name]) for own, name in inputs.items()},
        **{own: _packed(name, kinds[name]) for own, name in carried.items()},
        **({WEIGHT: _column(weight).cast("double")} if weight else {}),
        ORDER: _unambiguous(order, kinds[order]),
        LABEL: _as_cell(target, kinds[target]),
    }
    sent = {**inputs, LABEL: target}
    whole = [own for own, name in sent.items() if _is_whole(kinds[name])]
    prepared = rows.select(*(column.alias(own) for own, column in columns.items()))
    answers = prepared.groupBy(*groups).applyInPandasWithState(
        KeyUpdate(modelfile.to_bytes(learner), inputs, list(carried), whole),
        types.StructType([*(prepared.schema[own] for own in carried), *added]),
        "model binary",
        "append",
        "NoTimeout",
    )
    own_columns = [
        _unpacked(answers[own], kinds[name]).alias(name) for own, name in carried.items()
    ]
    if numeric:
        return answers.select(*own_columns, *(field.name for field in added))
    by_class = functions.transform_keys(PROBABILITIES, lambda label, _: label.cast(kinds[target]))
    prediction = answers[PREDICTION].cast(kinds[target])
    return answers.select(*own_columns, prediction, by_class.alias(PROBABILITIES))


def models_by_key(spark: SparkSession, checkpoint: str | os.PathLike[str]) -> dict[Any, Any]:
    """Return the models in a query's checkpoint, as of its last finished micro-batch.

    With several key columns, a key is a tuple. All the models are brought to the driver.
    """
    states = spark.read.format("statestore").load(os.fspath(checkpoint))
    return {
        key[0] if len(key) == 1 else tuple(key): opened(model, tuple(key))
        for key, model in states.select("key", "value.groupState.model").toLocalIterator()
    }


def _added_columns(
    numeric: bool, target: types.DataType, shown: list[str]
) -> list[types.StructField]:
    """Return the answers' columns as the executors write them: classes as text."""
    added: dict[str, types.DataType] = {
        PREDICTION: types.StringType(),
        PROBABILITIES: types.MapType(types.StringType(), types.DoubleType()),
    }
    if numeric:
        added = dict.fromkeys(ESTIMATE, types.DoubleType())
        if not isinstance(target, types.NumericType):
            raise InputError(f"a regressor's target must hold numbers, not {target.simpleString()}")
    if taken := [name for name in shown if name.lower() in added]:
        raise InputError(f"the result has a column {listing(taken)} of its own; rename yours")
    return [types.StructField(name, kind) for name, kind in added.items()]


def _column(name: str) -> Column:
    return functions.col("`" + name.replace("`", "``") + "`")


def _is_whole(kind: types.DataType) -> bool:
    return isinstance(kind, types.IntegralType) or getattr(kind, "scale", None) == 0


def _as_cell(name: str, kind: types.DataType) -> Column:
    """Pass whole numbers as text and others as doubles. Text and booleans stay as they are."""
    if not isinstance(kind, types.NumericType):
        return _column(name)
    return _column(name).cast("string" if _is_whole(kind) else "double")


def _unambiguous(name: str, kind: types.DataType) -> Column:
    """Pass a time as microseconds. pandas would get local times, which repeat in autumn."""
    column = _column(name)
    return functions.unix_micros(column) if isinstance(kind, types.TimestampType) else column


def _packed(name: str, kind: types.DataType) -> Column:
    """Pass a number as text, since pandas would round it and take NaN for null."""
    column = _unambiguous(name, kind)
    return (
        column.cast("string")
        if isinstance(kind, types.NumericType | types.TimestampType)
        else column
    )


def _unpacked(column: Column, kind: types.DataType) -> Column:
    if isinstance(kind, types.TimestampType):
        return functions.timestamp_micros(column.cast("long"))
    return column.cast(kind)


def _checked_kinds(
    rows: DataFrame,
    keys: list[str],
    order: str,
    target: str,
    features: list[str],
    shown: list[str],
    weight: str | None,
) -> dict[str, types.DataType]:
    kinds = {field.name: field.dataType for field in rows.schema}
    if not keys or not features:
        raise InputError("at least one key column and one feature are needed")
    if target in (*features, *keys, order, weight):
        raise InputError(f"the target {target!r} cannot have another part as well")
    for part, names, allowed, wording in (
        ("order", [order], (types.NumericType, *_TIMES), "numbers or times"),
        ("target", [target], _VALUES, "numbers, text or booleans"),
        ("key or kept", shown, _SIMPLE, "single values"),
        ("feature", features, _VALUES, "numbers, text or booleans"),
        ("weight", [weight] if weight else [], types.NumericType, "numbers"),
    ):
        for name in names:
            if name not in kinds:
                raise unknown("column", name, kinds)
            if not isinstance(kinds[name], allowed):
                found = kinds[name].simpleString()
                raise InputError(f"the {part} column {name!r} must hold {wording}, not {found}")
    return kinds


ORDER, LABEL, WEIGHT = "order", "label", "weight"
PREDICTION, PROBABILITIES = "prediction", "probabilities"
ESTIMATE = (PREDICTION, "low", "high")


def opened(state: bytes, key: Any) -> Any:
    return modelfile.from_file(io.BytesIO(state), f"the state of key {key!r}")[0]


@dataclass(frozen=True)
class KeyUpdate:
    """The function that Spark calls for each key. Columns come under safe names of our own."""

    first_model: bytes
    features: dict[str, str]  # the user's name for each
    carried: list[str]
    whole: list[str]  # These come as text, since beside a null pandas would round them to floats.

    def __call__(
        self, key: tuple[Any, ...], parts: Iterable[pd.DataFrame], state: Any
    ) -> Iterator[pd.DataFrame]:
        rows = pd.concat(parts, ignore_index=True).sort_values(ORDER, kind="stable")
        model = opened(state.get[0] if state.exists else self.first_model, key)
        try:
            answers = self._test_then_train(model, rows)
        except InputError as error:
            raise InputError(f"key {', '.join(map(str, key))}: {error}") from None
        if rows[LABEL].notna().any():
            state.update((modelfile.to_bytes(model),))
        yield rows[self.carried].assign(**_as_columns(answers)).reset_index(drop=True)

    def _test_then_train(self, model: Any, rows: pd.DataFrame) -> Any:
        if rows[ORDER].isna().any():
            raise InputError("a row has no value in the order column")
        rows = rows.assign(**{name: _whole_numbers(rows[name]) for name in self.whole})
        X, labels = rows[list(self.features)].rename(columns=self.features), rows[LABEL]
        weights = rows[WEIGHT].where(rows[LABEL].notna(), 0.0) if WEIGHT in rows else None
        block = tables.block_from(recipe_of(model).apply(X), labels, weights)
        return Route(model).run_batch(Batch.test_then_train(block))


def _whole_numbers(texts: pd.Series) -> pd.Series:
    return pd.Series([None if pd.isna(text) else int(text) for text in texts], texts.index, object)


def _as_columns(answers: Answers | Estimates) -> dict[str, Any]:
    """Write the classes as text, which Spark casts back. pandas would make floats of some."""
    if isinstance(answers, Estimates):
        return dict(zip(ESTIMATE, [answers.values, *answers.intervals.T], strict=True))
    names = [str(label) for label in answers.classes]
    return {
        PREDICTION: [names[choice] if choice >= 0 else None for choice in answers.choices.tolist()],
        PROBABILITIES: [
            {name: share for name, share in zip(names, line, strict=True) if share > 0}
            for line in answers.probabilities.tolist()
        ],
    }
