"""Preparing a sample for the fit: its columns, outcomes, weights and periods, as arrays."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from streamrules.base.readable import ReadableLearner
from streamrules.data import meaning
from streamrules.data.block import Block, Categorical, Column, as_categorical
from streamrules.data.schema import Schema
from streamrules.data.values import FeatureName, Label, display_order
from streamrules.data.vocabulary import Meanings
from streamrules.errors import InputError, listing, option, unknown
from streamrules.jit.arrays import Floats, Ints
from streamrules.learners.page import constants as c
from streamrules.logs.recipe import Recipe
from streamrules.rules import RuleSet
from streamrules.rules.population import ANY_OTHER
from streamrules.streams.sampling import Sample
from streamrules.streams.targets import numbers_of


class TrainingRows(NamedTuple):
    """The labelled rows that a page is fitted to."""

    columns: dict[FeatureName, Column]
    outcomes: Floats  # The target, or 1 for the positive class and 0 for the other.
    weights: Floats  # How many rows' evidence each is.
    shares: Floats  # The share of all rows that each stands for.
    periods: Ints
    stretches: Ints  # Finer than the periods.
    keys: dict[FeatureName, Ints]  # Each row's code, for each key that has many values,
    owners: dict[FeatureName, Ints]  # and for every key.
    weights_are_counts: bool  # A weight is so many rows, and not relative to the others.
    is_sample: bool  # The log has more rows than these.
    classes: tuple[Label, ...] = ()
    positive: int = 0  # Its place among the classes.
    tilt: float = 0.0  # The log odds by which the sample favours the positive class.


def training_rows(
    sample: Sample, positive: Label, weights_are_counts: bool, recipe: Recipe, like: RuleSet | None
) -> TrainingRows:
    """Prepare a sample. Unless it is stated, the positive class is the rarer.

    Categories are spelled as on the card that the new one is to be `like`.
    """
    block, rates, weights = sample.block, sample.rates, sample.block.row_weights()
    relative = weights / weights.max()
    shares = relative / rates / (relative / rates).sum()
    if not weights_are_counts:  # Kish's effective sample size.
        weights = relative * relative.sum() / (relative**2).sum()
    columns, keys, owners = {}, dict[FeatureName, Ints](), {}
    for name, column in block.columns.items():
        if isinstance(name, KeyOf) and isinstance(column, np.ndarray):
            keys |= _individuals(name.key, column, is_feature=name.key in block.columns)
            owners[name.key] = pd.factorize(column, use_na_sentinel=False)[0]
            continue
        known = (like.categories(name) if like else None) or Meanings()
        exact = known.exact or name in (*recipe.nominal, *recipe.history)
        columns[name] = _as_feature(name, column, Meanings(known, exact))
    in_time = _parts_in_time(sample, c.PERIODS), _parts_in_time(sample, c.STRETCHES)
    fields = weights, shares, *in_time, keys, owners, weights_are_counts, sample.n_rows > len(block)
    if sample.numeric:
        return TrainingRows(columns, numbers_of(block), *fields)
    classes, codes = _two_classes(block.labels)
    place: int | None = int(shares @ codes <= 0.5)
    if positive is not None:
        place = meaning.position_of(meaning.as_label(positive, classes), classes)
    if place is None:
        raise unknown("positive class", positive, classes)
    is_positive = codes == place
    tilt = math.log(rates[is_positive].mean() / rates[~is_positive].mean())
    return TrainingRows(columns, is_positive.astype(float), *fields, classes, place, tilt)


def _individuals(key: FeatureName, hashes: Floats, is_feature: bool) -> dict[FeatureName, Ints]:
    """Return a key's codes, if it stands for individuals. A row without it is one by itself."""
    codes, _ = pd.factorize(hashes)
    sizes = np.bincount(codes + 1)[1:]
    if sizes.sum() ** 2 <= (c.MANY_IF_A_FEATURE if is_feature else c.MANY_KEYS) * (sizes @ sizes):
        return {}
    return {key: np.where(codes < 0, len(sizes) + np.arange(len(codes)), codes)}


def _parts_in_time(sample: Sample, count: int) -> Ints:
    """Cut the rows into so many equal parts in time. Rows of one moment stay together."""
    starts = np.sort(sample.places)[np.arange(count) * len(sample.block) // count]
    return np.asarray(np.unique(starts).searchsorted(sample.places, "right") - 1)


class KeyOf(NamedTuple):
    """Names a column that is no feature, but carries a key through a sampler."""

    key: FeatureName


def with_keys(block: Block, recipe: Recipe) -> Block:
    """Give a block a column of hashes for each key of its history and of its events."""
    if (stamps := block.stamps) is None:
        return block
    hashes = {
        KeyOf(name): np.where(pd.isna(cells), np.nan, pd.util.hash_array(cells) >> 11)
        for names, keys in ((recipe.history, stamps.keys), (recipe.key, stamps.event_keys))
        for name, cells in zip(names, () if keys is None else keys.T, strict=False)
    }
    return replace(block, columns=block.columns | hashes)


def decoded(schema: Schema, rows: Floats) -> dict[FeatureName, Column]:
    """Return the columns that a learner's encoded rows stand for."""
    columns: dict[FeatureName, Column] = {}
    for name, cells in zip(schema.names.by_code, rows.T, strict=False):
        columns[name] = cells
        if schema.names[name] in schema.categories:
            places, known = schema.renumbered(schema.names[name], cells)
            # Numbers that are codes become text, and unknown categories become one.
            values = (*map(meaning.as_code, known), ANY_OTHER)
            codes = np.nan_to_num(places, nan=-1).astype(np.int64)
            columns[name] = Categorical(codes, values)
    return columns


def held_sample(learner: ReadableLearner, records: Floats, numeric: bool) -> Sample:
    """Return as a sample a learner's rows, each as its outcome, weight and encoded features.

    Their order stands in for their times, which a learner does not keep, if they ever had any.
    """
    schema = learner.schema
    outcomes, classes = records[:, 0], tuple(schema.classes)
    labels = as_categorical(outcomes) if numeric else Categorical(outcomes.astype(int), classes)
    block = Block(decoded(schema, records[:, 2:]), labels, records[:, 1])
    timed = learner.recipe.time is not None or learner.period
    places = np.arange(len(block)) if timed else np.zeros(len(block), np.int64)
    return Sample(block, numeric, places, np.ones(len(block)), len(block))


def check_two_classes(classes: Sequence[Label]) -> None:
    """Refuse more classes than a page can take."""
    if len(classes) > 2:
        raise InputError(
            f"Only binary classification is supported on one page, but the classes include "
            f"{listing(classes[:5])}; for more classes, learn a Scorecard and `freeze` it whole, "
            f"and for a number to predict, say {option('task', 'regression')}"
        )


def _two_classes(labels: Categorical) -> tuple[tuple[Label, ...], Ints]:
    """Return the two classes in the order in which they are shown, and each row's place in it."""
    met = Meanings()
    for _, label in labels.first_rows():
        met.add(meaning.as_builtin(label, "a label"))
    check_two_classes(met.by_code)
    if len(met) < 2:
        raise InputError(
            f"a card needs rows of two classes, but these have only the one class {listing(met)}"
            f"; if no news is the other, give {option('otherwise')} and a {option('delay')}"
        )
    classes = Meanings(met.by_code[place] for place in display_order(met.by_code))
    codes = labels.mapped([classes.get(label, -1) for label in labels.values], -1, np.int64)
    return tuple(classes), codes


def _as_feature(name: FeatureName, column: Column, known: Meanings) -> Column:
    """Return numbers as doubles, and categories with one code for all spellings of each."""
    what = f"feature {name!r}"
    if isinstance(column, Categorical):
        values = [
            None if meaning.is_blank(v) else meaning.as_builtin(v, what) for v in column.values
        ]
        if any(isinstance(value, str | bool) for value in values):
            known.exact |= ANY_OTHER in values  # A learner's schema has matched them already.
            sizes = np.bincount(column.codes + 1, minlength=len(values) + 1)[1:]
            for code in np.argsort(-sizes, kind="stable").tolist():  # The usual spelling stays.
                values[code] = None if values[code] is None else known.spelling(values[code])
            return column.recoded(values)
        numbers = [math.nan if v is None else meaning.quantity(v, what) for v in values]
        return column.mapped(numbers, math.nan, np.float64)
    if np.isinf(column).any():
        raise meaning.infinite(what)
    return np.ascontiguousarray(column, np.float64)
