"""Setting a card beside another one, or beside boosting, on the same rows."""

from collections.abc import Container, Mapping
from typing import NamedTuple

import pandas as pd

from evaluators.validation.evidence import Evidence
from streamrules.data.block import Block, Estimates
from streamrules.data.values import FeatureName, Label
from streamrules.errors import InputError, listing
from streamrules.jit.arrays import Floats
from streamrules.logs.batch import Batch
from streamrules.measures import meanings
from streamrules.measures.findings import Finding
from streamrules.measures.scored import Estimate
from streamrules.rules import RuleSet
from streamrules.streams.sampling import Sample

_SAME_FOR_ANY_MODEL = ("positive_rate", "mean_target", "fixed_cost")


class Rival(NamedTuple):
    """Another model's answers to the rows of the evidence."""

    name: str
    answers: Floats
    classes: tuple[Label, ...]


def card_rival(other: RuleSet, sample: Sample, evidence: Evidence) -> Rival:
    """Score another card. `sample` has the rows of the evidence, read as that card needs them."""
    for_other = Evidence(other, sample, evidence.scale)
    if for_other.numeric != evidence.numeric:
        raise InputError("one of the two cards predicts a number, and the other a class")
    if absent := [name for name in other.features() if name not in sample.block.columns]:
        raise InputError(f"the other card needs {listing(absent)}, which these rows lack")
    classes = for_other.classes[: len(other.classes)]  # Asking for them checks the labels.
    return Rival(f"the card {other.fingerprint}", for_other.answers, classes)


def boosting_rival(past: Block, evidence: Evidence, left_out: Container[FeatureName]) -> Rival:
    """Fit boosting to earlier rows, and ask it about those of the evidence."""
    from streamrules.wrappers.boosting import Boosting, BoostingRegressor

    def usable(block: Block) -> Block:
        kept = {name: column for name, column in block.columns.items() if name not in left_out}
        return Block(kept, block.labels, block.weights)

    kind = BoostingRegressor if evidence.numeric else Boosting
    model = kind(warmup=len(past), history=len(past))
    model.run_batch(Batch.to_learn(usable(past)))
    answers = model.run_batch(Batch.to_predict(usable(evidence.sample.block)))
    if isinstance(answers, Estimates):
        return Rival("boosting", answers.values, ())
    return Rival("boosting", answers.probabilities, answers.classes)


def comparison(rival: Rival, evidence: Evidence, measures: Mapping[str, Estimate]) -> pd.DataFrame:
    """Return the card's `measures` beside the rival's, with the interval of each difference."""
    of_rival = evidence.measures(rival.answers, rival.classes)
    lines = {}
    for name, of_card in measures.items():
        if name not in _SAME_FOR_ANY_MODEL:
            gap = of_card - of_rival[name]
            lines[name] = [of_card.value, of_rival[name].value, gap.value, *gap.interval()]
    columns = ["card", "other", "difference", "low", "high"]
    return pd.DataFrame.from_dict(lines, "index", columns=columns).rename_axis("measure")


def is_far_behind(table: pd.DataFrame) -> bool:
    """Tell whether the card is surely over 1% worse than its rival, by the chief measure."""
    chief = table.iloc[0]
    least_gap = chief.low if table.index[0] in meanings.LOWER_IS_BETTER else -chief.high
    return bool(least_gap > 0.01 * abs(chief.other))


def rival_finding(rival: Rival, table: pd.DataFrame) -> Finding | None:
    """Say if a `comparison` shows the card far behind."""
    if not is_far_behind(table):
        return None
    title, chief = meanings.title(table.index[0]), table.iloc[0]
    text = (
        f"{rival.name} does better on the same rows: its {title} is {chief.other:.3g}, against "
        f"{chief.card:.3g}; decide whether this card is worth that gap"
    )
    return Finding("rival", None, text)
