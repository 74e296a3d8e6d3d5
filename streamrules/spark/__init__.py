"""One model per key on Spark Structured Streaming. See docs/scaling-out.md."""

import io
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import pandas as pd

from streamrules import arguments
from streamrules.base import modelfile
from streamrules.base.inspection import recipe_of
from streamrules.data.block import Answers, Estimates
from streamrules.data.times import SEVERAL_ZONES, UTC_ZONE, rows_or_duration
from streamrules.errors import InputError, listing, unknown
from streamrules.lazy import require
from streamrules.logs.recipe import Recipe
from streamrules.spark.key import KeyModel, KeyOptions, recipe_columns
from streamrules.streams.targets import REGRESSION, task_of_learner

require("pyspark", "spark")

from pyspark.sql import Column, DataFrame, SparkSession, functions, types  # noqa: E402
from pyspark.sql.streaming.state import GroupState  # noqa: E402

__all__ = ["models_by_key", "predict_by_key"]

_VALUES = (types.NumericType, types.StringType, types.BooleanType)
_ORDERED = (types.NumericType, types.TimestampType, types.TimestampNTZType, types.DateType)
_SINGLE = (*_VALUES, *_ORDERED, types.BinaryType)
_ORDER = "order"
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
    new_classes: bool = False,
    max_step: str | timedelta | None = None,
    skip_unknown: bool = False,
) -> DataFrame:
    """Predict and then learn each row of a streaming DataFrame, with a model for each key.

    The result has the key, order, target and kept columns, then `prediction` and `probabilities`;
    for a regressor, `prediction` and the `low` and `high` ends of its 90% interval.
    Labels are learned when the learner's recipe says that they are due, and may come later, by id.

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
        By default, all columns that no other argument names, and the recipe does not set aside.
    keep
        Further columns for the result, such as an identifier.
    weight
        A column of row weights; by default the recipe's.
    new_classes
        Take a new class even once a key's model has learned 1,000 labels.
    max_step
        The longest gap between the times of a key's rows that is not taken for a misdated row.
    skip_unknown
        Leave out a label whose id no recent row of its key has, which is otherwise refused.
    """
    if not isinstance(rows, DataFrame) or not rows.isStreaming:
        raise InputError("rows must be a streaming Spark DataFrame, such as readStream gives")
    keys, kept = arguments.names("key", key) or [], arguments.names("keep", keep) or []
    shown = list(dict.fromkeys([*keys, order, target, *kept]))
    recipe = recipe_of(learner)
    weight = weight or next((name for name in rows.columns if name == recipe.weight), None)
    others = [name for name in rows.columns if name not in (*shown, weight, *recipe.set_aside)]
    used = others if features is None else arguments.names("features", features) or []
    if not keys or not (used or recipe.derived):
        raise InputError("at least one key column and one feature are needed")
    if target in (*used, *keys, order, weight):
        raise InputError(f"the target {target!r} cannot have another part as well")
    dtypes = {field.name: field.dataType for field in rows.schema}
    _check_types(dtypes, "order", [order], _ORDERED, "numbers or times")
    _check_types(dtypes, "target", [target], _VALUES, "numbers, text or booleans")
    _check_types(dtypes, "key or kept", shown, _SINGLE, "single values")
    _check_types(dtypes, "feature", used, _VALUES, "numbers, text or booleans")
    _check_types(dtypes, "weight", [weight] if weight else [], types.NumericType, "numbers")
    read = recipe_columns(recipe, rows.columns)
    _check_types(dtypes, "recipe's", read, (*_VALUES, *_ORDERED), "single values")
    step = None if max_step is None else rows_or_duration("max_step", max_step, 1)
    if isinstance(step, int):
        raise InputError("max_step must be a duration, such as 30d")
    flags = arguments.flag("new_classes", new_classes), arguments.flag("skip_unknown", skip_unknown)
    options = KeyOptions(keys, order, target, used, weight, step, *flags)
    numeric = task_of_learner(learner) == REGRESSION
    added = _added_columns(numeric, dtypes[target], shown)

    # The executors get aliases, since a user's name may be anything, and play several parts.
    sent = dict.fromkeys([*used, *read, target, *([weight] if weight else [])])
    inputs = {f"input_{i}": name for i, name in enumerate(sent)}
    carried = {f"shown_{i}": name for i, name in enumerate(shown)}
    groups = {f"key_{i}": _column(name) for i, name in enumerate(keys)}
    columns = {
        **groups,
        **{alias: _as_cell(name, dtypes[name], recipe) for alias, name in inputs.items()},
        **{alias: _packed(name, dtypes[name]) for alias, name in carried.items()},
        _ORDER: _unambiguous(order, dtypes[order]),
    }
    whole = [name for name in sent if _is_whole(dtypes[name])]
    instants = [name for name in sent if isinstance(dtypes[name], types.TimestampType)]
    zones = {name: _zone_of(name, recipe) for name in instants if recipe.zoned_times}
    prepared = rows.select(*(column.alias(alias) for alias, column in columns.items()))
    answers = prepared.groupBy(*groups).applyInPandasWithState(
        _KeyUpdate(modelfile.to_bytes(learner), options, inputs, list(carried), whole, zones),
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
    models = {}
    for key, saved in states.select("key", "value.groupState.model").toLocalIterator():
        model, _ = modelfile.from_file(io.BytesIO(saved), f"the state of {key}")
        models[key[0] if len(key) == 1 else tuple(key)] = model
    return models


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


def _zone_of(name: str, recipe: Recipe) -> str:
    """Return the zone in which the recipe's calendar reads a column of instants."""
    if name not in recipe.calendar:
        return UTC_ZONE
    if recipe.zone is None or recipe.zone == SEVERAL_ZONES:
        raise InputError(
            f"a timestamp has lost the zone that the calendar needs; give {name!r} as text"
        )
    return recipe.zone


def _as_cell(name: str, dtype: types.DataType, recipe: Recipe) -> Column:
    """Pass whole numbers as text and others as doubles, and an instant as the recipe has times."""
    if isinstance(dtype, types.TimestampType):
        local = _column(name).cast("timestamp_ntz")
        return _unambiguous(name, dtype) if recipe.zoned_times else local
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


@dataclass(frozen=True)
class _KeyUpdate:
    """What an executor does with one key's rows in a micro-batch. Columns come under aliases."""

    first_model: bytes
    options: KeyOptions
    inputs: dict[str, str]  # The user's name for each.
    carried: list[str]
    whole: list[str]  # These come as text, since beside a null pandas would round them to floats.
    zones: dict[str, str]  # These come as microseconds, and are read in a zone.

    def __call__(
        self, key: tuple[Any, ...], parts: Iterable[pd.DataFrame], state: GroupState
    ) -> Iterator[pd.DataFrame]:
        rows = pd.concat(parts, ignore_index=True).sort_values(_ORDER, kind="stable")
        try:
            model = KeyModel(state.get[0] if state.exists else self.first_model, self.options)
            answered = list(model.answers(cells := self._cells(rows)))
        except InputError as error:
            raise InputError(
                f"key {', '.join(map(str, key))}: {error}. Nothing of this micro-batch is kept, "
                "so you can also filter the row out, and restart the query"
            ) from None
        if model.waits or cells[self.options.target].notna().any():
            state.update((model.to_bytes(),))
        carried = rows[self.carried]
        for places, answers in answered:
            yield carried.iloc[places].assign(**_as_columns(answers)).reset_index(drop=True)

    def _cells(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Return the inputs under the user's names, indexed by the order."""
        if rows[_ORDER].isna().any():
            raise InputError("a row has no value in the order column")
        cells = rows[list(self.inputs)].rename(columns=self.inputs)
        for name in self.whole:
            cells[name] = _whole_numbers(cells[name])
        for name, zone in self.zones.items():
            cells[name] = pd.to_datetime(cells[name], unit="us", utc=True).dt.tz_convert(zone)
        return cells.set_index(rows[_ORDER])


def _whole_numbers(texts: pd.Series) -> pd.Series:
    return pd.Series([None if pd.isna(text) else int(text) for text in texts], texts.index, object)


def _as_columns(answers: Answers | Estimates) -> dict[str, Any]:
    """Write the classes as text, which Spark casts back. pandas would make floats of some."""
    if isinstance(answers, Estimates):
        return dict(zip(_ESTIMATE, [answers.values, *answers.intervals.T], strict=True))
    names = [str(label) for label in answers.classes]
    return {
        _PREDICTION: [names[code] if code >= 0 else None for code in answers.choices.tolist()],
        _PROBABILITIES: [
            {name: share for name, share in zip(names, line, strict=True) if share > 0}
            for line in answers.probabilities.tolist()
        ],
    }
