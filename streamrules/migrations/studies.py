"""Studies of releases 1 to 3, which kept a grid's points only within names."""

import re
from typing import Any

_Record = dict[str, Any]


def with_points(record: _Record) -> _Record:
    """Give a cell its `learner_point` and `setting_point`, read back from its names.

    >>> with_points({"learner": "IDRA (bins=5, model=vfdr(tau=1, n=2))"})["learner_point"]
    {'bins': '5', 'model': 'vfdr(tau=1, n=2)'}
    """
    ending = re.search(r" \(([\w.]+=.*)\)$", record["learner"])
    learner_point = _point(ending[1]) if ending else {}
    setting_point = _point(record["setting"]) if record.get("setting") else {}
    return {"learner_point": learner_point, "setting_point": setting_point} | record


def _point(words: str) -> dict[str, str]:
    pairs: list[str] = []
    for piece in re.split(r", (?=[\w.]+=)", words):
        if pairs and pairs[-1].count("(") != pairs[-1].count(")"):  # It is within a nested spec.
            pairs[-1] += f", {piece}"
        else:
            pairs.append(piece)
    return dict(pair.partition("=")[::2] for pair in pairs)


def upgraded_pickle(_study: object, attributes: dict[str, Any]) -> dict[str, Any]:
    """Return today's attributes for a pickled `Study`."""
    return attributes | {"_records": list(map(with_points, attributes["_records"]))}
