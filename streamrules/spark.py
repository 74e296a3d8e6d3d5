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
from streamrules.base.routes import BatchRunner
from streamrules.data import tables
from streamrules.data.block import Answers, Estimates
from streamrules.errors import InputError, listing, unknown, warn
from streamrules.lazy import require
from streamrules.logs.schedule import Batch
from streamrules.streams.targets import REGRESSION, task_of_learner

require("pyspark", "spark")

from pyspark.sql import Column, DataFrame, SparkSession, functions, types  # noqa: E402
from pyspark.sql.streaming.state import GroupState  # noqa: E402

__all__ = ["models_by_key", "predict_by_key"]

_VALUES = (types.NumericType, types.StringType, types.BooleanType)
_ORDERED = (types.NumericType, types.TimestampType, types.TimestampNTZType, types.DateType)
_SINGLE = (*_VALUES, *_ORDERED, types.BinaryType)
_ORDER, _LABEL, _WEIGHT = "order", "label", "weight"
_PREDICTION, _PROBABILITIES = "prediction", "probabilities"
_ESTIMATE = (_PREDICTION, "low", "high")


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
    if not keys or not used:
        raise InputError("at least one key column and one feature are needed")
    if target in (*used, *keys, order, weight):
        raise InputError(f"the target {target!r} cannot have another part as well")
    dtypes = {field.name: field.dataType for field in rows.schema}
    _check_types(dtypes, "order", [order], _ORDERED, "numbers or times")
    _check_types(dtypes, "target", [target], _VALUES, "numbers, text or booleans")
    _check_types(dtypes, "key or kept", shown, _SINGLE, "single values")
    _check_types(dtypes, "feature", used, _VALUES, "numbers, text or booleans")
    _check_types(dtypes, "weight", [weight] if weight else [], types.NumericType, "numbers")
    if recipe_of(learner).history:
        raise InputError("models by key cannot count a history; score the log with the card's SQL")
    if (delay := recipe_of(learner).delay) is not None:
        warn(f"the model was trained with delay={delay!r}, but here each label is learned at once")
    numeric = task_of_learner(learner) == REGRESSION
    added = _added_columns(numeric, dtypes[target], shown)

    # The executors get aliases, since a user's name may be anything, and play several parts.
    inputs = {f"feature_{i}": name for i, name in enumerate(used)}
    carried = {f"shown_{i}": name for i, name in enumerate(shown)}
    groups = {f"key_{i}": _column(name) for i, name in enumerate(keys)}
    columns = {
        **groups,
        **{alias: _as_cell(name, dtypes[name]) for alias, name in inputs.items()},
        **{alias: _packed(name, dtypes[name]) for alias, name in carried.items()},
        **({_WEIGHT: _column(weight).cast("double")} if weight else {}),
        _ORDER: _unambiguous(order, dtypes[order]),
        _LABEL: _as_cell(target, dtypes[target]),
    }
    sent = {**inputs, _LABEL: target}
    whole = [alias for alias, name in sent.items() if _is_whole(dtypes[name])]
    prepared = rows.select(*(column.alias(alias) for alias, column in columns.items()))
    answers = prepared.groupBy(*groups).applyInPandasWithState(
        _KeyUpdate(modelfile.to_bytes(learner), inputs, list(carried), whole),
        types.StructType([*(prepared.schema[alias] for alias in carried), *added]),
        "model binary",
        "append",
        "NoTimeout",
    )
    shown_columns = [
        _unpacked(answers[alias], dtypes[name]).alias(name) for alias, name in carried.items()
    ]
    if numeric:
        return answers.select(*shown_columns, *(field.name for field in added))
    by_class = functions.transform_keys(_PROBABILITIES, lambda label, _: label.cast(dtypes[target]))
    prediction = answers[_PREDICTION].cast(dtypes[target])
    return answers.select(*shown_columns, prediction, by_class.alias(_PROBABILITIES))


def models_by_key(spark: SparkSession, checkpoint: str | os.PathLike[str]) -> dict[Any, Any]:
    """Return the models in a query's checkpoint, as of its last finished micro-batch.

    With several key columns, a key is a tuple. All the models are brought to the driver.
    """
    states = spark.read.format("statestore").load(os.fspath(checkpoint))
    return {
        key[0] if len(key) == 1 else tuple(key): _load_model(model, tuple(key))
        for key, model in states.select("key", "value.groupState.model").toLocalIterator()
    }


def _added_columns(
    numeric: bool, target: types.DataType, shown: list[str]
) -> list[types.StructField]:
    """Return the answers' columns as the executors write them: classes as text."""
    added: dict[str, types.DataType] = {
        _PREDICTION: types.StringType(),
        _PROBABILITIES: types.MapType(types.StringType(), types.DoubleType()),
    }
    if numeric:
        added = dict.fromkeys(_ESTIMATE, types.DoubleType())
        if not isinstance(target, types.NumericType):
            raise InputError(f"a regressor's target must hold numbers, not {target.simpleString()}")
    if taken := [name for name in shown if name.lower() in added]:
        raise InputError(f"the result has a column {listing(taken)} of its own; rename yours")
    return [types.StructField(name, dtype) for name, dtype in added.items()]


def _column(name: str) -> Column:
    return functions.col("`" + name.replace("`", "``") + "`")


def _is_whole(dtype: types.DataType) -> bool:
    return isinstance(dtype, types.IntegralType) or getattr(dtype, "scale", None) == 0


def _as_cell(name: str, dtype: types.DataType) -> Column:
    """Pass whole numbers as text and others as doubles. Text and booleans stay as they are."""
    if not isinstance(dtype, types.NumericType):
        return _column(name)
    return _column(name).cast("string" if _is_whole(dtype) else "double")


def _unambiguous(name: str, dtype: types.DataType) -> Column:
    """Pass a time as microseconds. pandas would get local times, which repeat in autumn."""
    column = _column(name)
    return functions.unix_micros(column) if isinstance(dtype, types.TimestampType) else column


def _packed(name: str, dtype: types.DataType) -> Column:
    """Pass a number as text, since pandas would round it and take NaN for null."""
    column = _unambiguous(name, dtype)
    is_number = isinstance(dtype, types.NumericType | types.TimestampType)
    return column.cast("string") if is_number else column


def _unpacked(column: Column, dtype: types.DataType) -> Column:
    if isinstance(dtype, types.TimestampType):
        return functions.timestamp_micros(column.cast("long"))
    return column.cast(dtype)


def _check_types(
    dtypes: dict[str, types.DataType], part: str, names: list[str], allowed: Any, wanted: str
) -> None:
    """Refuse a column that is absent, or whose type does not suit the part that it plays."""
    for name in names:
        if name not in dtypes:
            raise unknown("column", name, dtypes)
        if not isinstance(dtypes[name], allowed):
            actual = dtypes[name].simpleString()
            raise InputError(f"the {part} column {name!r} must hold {wanted}, not {actual}")


def _load_model(state: bytes, key: object) -> Any:
    return modelfile.from_file(io.BytesIO(state), f"the state of key {key!r}")[0]


@dataclass(frozen=True)
class _KeyUpdate:
    """What an executor does with one key's rows in a micro-batch. Columns come under aliases."""

    first_model: bytes
    features: dict[str, str]  # The user's name for each.
    carried: list[str]
    whole: list[str]  # These come as text, since beside a null pandas would round them to floats.

    def __call__(
        self, key: tuple[Any, ...], parts: Iterable[pd.DataFrame], state: GroupState
    ) -> Iterator[pd.DataFrame]:
        rows = pd.concat(parts, ignore_index=True).sort_values(_ORDER, kind="stable")
        model = _load_model(state.get[0] if state.exists else self.first_model, key)
        try:
            answers = self._test_then_train(model, rows)
        except InputError as error:
            raise InputError(f"key {', '.join(map(str, key))}: {error}") from None
        if rows[_LABEL].notna().any():
            state.update((modelfile.to_bytes(model),))
        yield rows[self.carried].assign(**_as_columns(answers)).reset_index(drop=True)

    def _test_then_train(self, model: Any, rows: pd.DataFrame) -> Answers | Estimates:
        if rows[_ORDER].isna().any():
            raise InputError("a row has no value in the order column")
        rows = rows.assign(**{name: _whole_numbers(rows[name]) for name in self.whole})
        X = rows[list(self.features)].rename(columns=self.features)
        weights = rows[_WEIGHT].where(rows[_LABEL].notna(), 0.0) if _WEIGHT in rows else None
        block = tables.block_from(recipe_of(model).apply(X), rows[_LABEL], weights)
        answers: Answers | Estimates = BatchRunner(model).run_batch(Batch.test_then_train(block))
        return answers


def _whole_numbers(texts: pd.Series) -> pd.Series:
    return pd.Series([None if pd.isna(text) else int(text) for text in texts], texts.index, object)


def _as_columns(answers: Answers | Estimates) -> dict[str, Any]:
    """Write the classes as text, which Spark casts back. pandas would make floats of some."""
    if isinstance(answers, Estimates):
        return dict(zip(_ESTIMATE, [answers.values, *answers.intervals.T], strict=True))
    names = [str(label) for label in answers.classes]
    return {
        _PREDICTION: [
            names[choice] if choice >= 0 else None for choice in answers.choices.tolist()
        ],
        _PROBABILITIES: [
            {name: share for name, share in zip(names, line, strict=True) if share > 0}
            for line in answers.probabilities.tolist()
        ],
    }
