"""What `streamrules run` prints and plots."""

import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

from evaluators.results.comparison import Comparison
from streamrules.base.inspection import innermost, rules_of
from streamrules.measures.findings import Finding
from streamrules.rules import Points

_LEADING_RULES = 10


def save_plot(results: Comparison, path: Path) -> None:
    """Plot the first measure of the table: accuracy, or for a rare class, AUC."""
    from evaluators.reporting import plots

    first = results.table().iloc[:, 0]
    measure = str(first.name) if first.notna().any() else "accuracy"
    plots.save(results.plot(measure, ax=plots.blank_axes(), baselines=True), path)


def print_findings(findings: Iterable[Finding]) -> None:
    """Print the findings that have not been given as warnings already."""
    for finding in findings:
        if finding.kind in ("shift", "calibration"):
            print("finding:", finding.text, file=sys.stderr)


def print_results(results: Comparison, learners: Mapping[str, object], saved: Path | None) -> None:
    """Print the table of measures, and then each learner's drifts and rules."""
    first = next(iter(results.values()))
    unlabelled = f", {first.unlabelled:,} without a label" if first.unlabelled else ""
    pending = f", {first.pending:,} pending" if first.pending else ""
    print(f"{first.rows:,} rows scored{unlabelled}{pending}\n\n{results}")
    for name, model in learners.items():
        if len(recovery := results[name].recovery):
            print(f"\nDrifts of {name}\n{recovery.round(3).to_string(index=False, na_rep='-')}")
        if (rules := rules_of(model)) is None:
            continue
        is_card = any(isinstance(rule.outcome, Points) for rule in rules)  # It must be whole.
        text = rules.to_text(None if is_card else _LEADING_RULES)
        print(f"\nRules of {name}\n{text}")
        if "\n... and " in text:
            first_step = "" if saved else "add --save MODEL, and "
            print(f"To see them all, {first_step}run: streamrules rules {saved or 'MODEL'}")
        warmup = getattr(innermost(model), "warmup", 0)
        if not len(rules) and first.rows_read < warmup:
            print(f"The stream ended within this learner's warmup of {warmup:,} rows.")
