"""Opening the learners of model formats 1 to 3. See docs/model-files.md."""

from typing import Any

import numpy as np

from streamrules.jit.arrays import Records
from streamrules.learners.idra import arrays as idra
from streamrules.learners.scorecard import arrays, sample
from streamrules.learners.vfdr import arrays as vfdr


def restored(kind: Any, saved: dict[str, Any], version: int) -> Any:
    """Return the model of this class that a document of an earlier format holds."""
    name = kind.__name__
    if version == 1 and name in ("CREA", "IDRA", "VFDR", "Scorecard"):
        state = saved["state"].get("card", saved["state"])
        state["counters"] = state.pop("clock")
    if version == 1 and name == "VFDR":
        saved["state"].setdefault("unit", np.ones(1))
    if name == "VFDR":
        _number_rules(saved["state"])
    if name in ("CREA", "IDRA"):
        _widen_table(saved["state"])
    if name == "IDRA":
        saved["arguments"]["fallback"] = "majority"
    if version <= 2 and name in ("Scorecard", "ScorecardRegressor"):
        _widen_scorecard(saved["state"], _blank_state(kind, saved))
    model = kind._from_saved(saved)
    if version == 1 and name == "Scorecard":
        model._state = _with_lasting_member(model._state)
    return model


def _widen_table(state: dict[str, Any]) -> None:
    """Give the arrays of CREA or IDRA today's fields, with no general rules and no window."""
    n_rules, n_classes = state["counts"].shape
    state["counters"] = _widened(state["counters"], idra.COUNTERS)
    state["counters"]["next_id"] = n_rules
    state["rules"] = _widened(state["rules"], idra.RULE)
    state["origins"] = np.column_stack([np.arange(n_rules), np.zeros(n_rules, np.int64)])
    state["leading"] = np.zeros(0, np.int64)
    state["earlier_counts"] = np.zeros((n_rules, 0, n_classes))
    state["earlier_class_counts"] = np.zeros((0, n_classes))


def _number_rules(state: dict[str, Any]) -> None:
    """Give each of VFDR's rules an id."""
    state["counters"] = _widened(state["counters"], vfdr.COUNTERS)
    info = state["rules"]["info"] = _widened(state["rules"]["info"], vfdr.RULE)
    info["id"], state["counters"]["last_id"] = np.arange(len(info)), len(info)


def _blank_state(kind: Any, saved: dict[str, Any]) -> Any:
    """Return the arrays of an untrained Scorecard with the saved one's features and classes."""
    model = kind(**saved["arguments"])
    model._restore_schema(saved)
    return model._with_features(model._allowed_width(len(saved["state"]["bins"]["features"])))


def _widen_scorecard(state: dict[str, Any], blank: Any) -> None:
    """Give a Scorecard's arrays today's fields and shapes. Zeros leave it answering as it did."""
    card, filters = state["card"], state["card"]["filters"]
    card["counters"] = _widened(card["counters"], arrays.COUNTERS)
    snapshots = [state["blend"][name] for name in ("older", "newer")] if "blend" in state else []
    for part in (card, *snapshots):
        part["terms"]["info"] = _widened(part["terms"]["info"], arrays.TERM)
    if snapshots:
        state["blend"]["given"] = blank.blend.given
        return
    # Format 1 has no lasting member, sample or blend. `_with_lasting_member` fills these in.
    filters["weights"] = np.concatenate([filters["weights"], np.zeros_like(filters["weights"][:1])])
    card["recent"].update(targets=blank.card.recent.targets, forecasts=blank.card.recent.forecasts)
    state.update(sample=blank.sample.to_saved(), blend=blank.blend.to_saved())


def _widened(records: Records, dtype: np.dtype) -> Records:
    wider = np.zeros(records.shape, dtype)
    for name in records.dtype.names or ():
        wider[name] = records[name]
    return wider


def _with_lasting_member(state: Any) -> Any:
    """Start the sample from the recent rows, and give the leading filter the whole blend."""
    card, blend = state.card, arrays.first_blend(state.card)
    if card.counters["rows"][0]:
        blend.shares[:] = np.arange(len(blend.shares)) == card.counters["leader"][0]
    if len(card.ranked):
        cutoffs = slice(len(card.ranked))
        card.filters.weights[-1, :, cutoffs] = card.filters.weights[0, :, cutoffs]
    state = sample.restarted(state.replace(blend=blend))
    labels = state.sample.labels[: sample.size(state)]
    state.sample.seen[:] = np.bincount(labels, minlength=len(state.sample.seen))
    return state
