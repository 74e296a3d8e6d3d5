"""Setting a card beside another one, or beside boosting, on the same rows."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import pandas as pd

from evaluators.findings import Finding
from evaluators.findings.sample import Sample
from evaluators.validation import decisions
from evaluators.validation.evidence import Evidence
from streamrules.data.block import Block, Estimates
from streamrules.data.values import Label
from streamrules.errors import InputError, listing
from streamrules.jit.arrays import Floats
from streamrules.logs.batch import Batch
from streamrules.measures import meanings
from streamrules.measures.intervals import Estimate
from streamrules.rules import RuleSet

_OF_THE_ROWS = ("positive_rate", "mean_target", "fixed_cost")


class Rival(NamedTuple):
    name: str
    answers: Floats
    classes: tuple[Label, ...]


def card_rival(other: RuleSet, sample: Sample, evidence: Evidence) -> Rival:
    """`sample` has the same rows as the evidence, read as the other card needs them."""
    own = Evidence(other, sample, evidence.scale)
    if own.numeric != evidence.numeric:
        raise InputError("one of the two cards predicts a number, and the other a class")
    if absent := [name for name in other.features() if name not in sample.block.columns]:
        raise InputError(f"the other card needs {listing(absent)}, which these rows lack")
    return Rival(f"the card {other.fingerprint}", own.answers, own.classes[: len(other.classes)])


def boosting_rival(past: Block, evidence: Evidence, left_out: Iterable[Any]) -> Rival:
    from streamrules.wrappers.boosting import Boosting, BoostingRegressor

    def features(block: Block) -> Block:
        kept = {name: own for name, own in block.columns.items() if name not in left_out}
        return Block(kept, block.labels, block.weights)

    model = (BoostingRegressor if evidence.numeric else Boosting)(
        warmup=len(past), history=len(past)
    )
    model.run_batch(Batch.to_learn(features(past)))
    found = model.run_batch(Batch.to_predict(features(evidence.sample.block)))
    if isinstance(found, Estimates):
        return Rival("boosting", found.values, ())
    return Rival("boosting", found.probabilities, found.classes)


def comparison(rival: Rival, evidence: Evidence, ours: Mapping[str, Estimate]) -> pd.DataFrame:
    """Both are judged under our card's costs, if it has any."""
    costs = evidence.card.costs
    theirs = evidence.scored_by(rival.answers, rival.classes, costs).measures()
    theirs |= decisions.money(evidence, rival.answers, rival.classes, costs) if costs else {}
    gaps = {name: own - theirs[name] for name, own in ours.items() if name in theirs}
    lines = {
        name: [own.value, theirs[name].value, gaps[name].value, *gaps[name].interval()]
        for name, own in ours.items()
        if name not in _OF_THE_ROWS
    }
    columns = ["card", "other", "difference", "low", "high"]
    return pd.DataFrame.from_dict(lines, "index", columns=columns).rename_axis("measure")


def is_far_behind(table: pd.DataFrame) -> bool:
    """Tell whether the card is surely over 1% worse than its rival, by the chief measure."""
    own = table.iloc[0]
    least_gap = own.low if table.index[0] in meanings.LOWER_IS_BETTER else -own.high
    return bool(least_gap > 0.01 * abs(own.other))


def concerns(rival: Rival, table: pd.DataFrame) -> Iterator[Finding]:
    name, own = str(table.index[0]), table.iloc[0]
    if is_far_behind(table):
        text = (
            f"{rival.name} does better on the same rows: its {meanings.title(name)} is "
            f"{own.other:.3g}, against {own.card:.3g}; decide whether this card is worth that gap"
        )
        yield Finding("rival", None, text)


of_card, of_boosting = card_rival, boosting_rival
