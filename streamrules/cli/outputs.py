"""What `streamrules run` prints."""

import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from evaluators import Comparison
from streamrules.base.inspection import innermost, rules_of
from streamrules.measures.findings import Finding
from streamrules.rules import Points

_LEADING_RULES = 10


def leading(results: Comparison) -> str:
    """Return the first measure of the table: accuracy, or for a rare class, AUC."""
    first = results.table().iloc[:, 0]
    return str(first.name) if first.notna().any() else "accuracy"


def print_findings(findings: Iterable[Finding]) -> None:
    """Print those that have not been given as warnings already."""
    for own in findings:
        if own.kind in ("shift", "calibration"):
            print("finding:", own.text, file=sys.stderr)


def print_results(results: Comparison, learners: Mapping[str, Any], saved: Path | None) -> None:
    first = next(iter(results.values()))
    unlabelled = f", {first.unlabelled:,} without a label" if first.unlabelled else ""
    pending = f", {first.pending:,} pending" if first.pending else ""
    print(f"{first.rows:,} rows scored{unlabelled}{pending}\n\n{results}")
    for name, model in learners.items():
        if len(recovery := results[name].recovery):
            print(f"\nDrifts of {name}\n{recovery.round(3).to_string(index=False, na_rep='-')}")
        if (rules := rules_of(model)) is not None:
            is_card = any(isinstance(rule.outcome, Points) for rule in rules)  # It must be whole.
            text = rules.to_text(None if is_card else _LEADING_RULES)
            print(f"\nRules of {name}\n{text}")
            if "\n... and " in text:
                first_step = "" if saved else "add --save MODEL, and "
                print(f"To see them all, {first_step}run: streamrules rules {saved or 'MODEL'}")
            if not len(rules) and first.rows_read < (
                warmup := getattr(innermost(model), "warmup", 0)
            ):
                print(f"The stream ended within this learner's warmup of {warmup:,} rows.")
