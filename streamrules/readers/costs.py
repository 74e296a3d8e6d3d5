"""A costs file: a table with the columns truth, decision and cost."""

from pathlib import Path
from typing import Any

from streamrules.core.errors import InputError
from streamrules.readers.options import ReadOptions
from streamrules.readers.read import TableStream
from streamrules.readers.table import Kind
from streamrules.rules.values import Label


def read_costs(
    path: Path, text_labels: bool = False, locale: ReadOptions | None = None
) -> dict[Label, dict[Label, float]]:
    """Truths are typed as a target's labels are, and so is a decision that is spelled like one.

    `locale` gives the encoding and the marks within numbers.
    """
    kinds: dict[Any, Kind] = {"cost": Kind.NUMBER}
    like = locale or ReadOptions()
    shared: dict[str, Any] = {
        "decimal": like.decimal,
        "thousands": like.thousands,
        "encoding": like.encoding,
    }
    as_text = TableStream(
        path, ReadOptions("truth", nominal=["truth", "decision"], **shared), kinds
    )
    typed = as_text
    if not text_labels:
        typed = TableStream(path, ReadOptions("truth", nominal=["decision"], **shared), kinds)
    rows = [(x, text, label) for (x, text), (_, label) in zip(as_text, typed, strict=True)]
    labels = {text: label for _, text, label in rows}
    costs: dict[Label, dict[Label, float]] = {}
    for x, _, truth in rows:
        if truth is None or not {"decision", "cost"} <= set(x):
            raise InputError(f"{path}: each row needs a truth, a decision and a cost")
        decision, line = labels.get(x["decision"], x["decision"]), costs.setdefault(truth, {})
        if decision in line:
            raise InputError(f"{path}: deciding {decision!r} when it is {truth!r} is listed twice")
        line[decision] = x["cost"]
    return costs
