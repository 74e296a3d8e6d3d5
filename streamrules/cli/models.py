"""Opening models for the commands that use them."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from streamrules.core import modelfile
from streamrules.core.learner import RuleLearner
from streamrules.errors import InputError
from streamrules.readers.options import ReadOptions
from streamrules.wrappers.costs import CostSensitive


def bare(model: Any) -> Any:
    """Return the model without its costs."""
    return bare(model.learner) if type(model) is CostSensitive else model


def check_rule_learner(model: Any, name: object) -> None:
    if not issubclass(type(bare(model)), RuleLearner):
        raise InputError(f"{name} is not a rule learner, which this command needs")


def with_costs(
    model: Any, path: Path | None, labels: Iterable[Any] = (), locale: ReadOptions | None = None
) -> Any:
    """Costs from a file take the place of any that the model has. `labels` are some to come."""
    if path is None:
        return model
    from streamrules.readers.costs import read_costs

    learner = bare(model)
    as_text = any(isinstance(label, str) for label in (*getattr(learner, "classes", ()), *labels))
    return CostSensitive(learner, read_costs(path, as_text, locale))


def open_model(
    path: Path, costs: Path | None = None, locale: ReadOptions | None = None
) -> tuple[Any, dict[str, Any]]:
    model, extra = modelfile.read(path)
    check_rule_learner(model, path)
    return with_costs(model, costs, locale=locale), extra
