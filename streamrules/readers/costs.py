"""Reading a costs file: a table with the columns truth, decision and cost."""

from pathlib import Path

from streamrules.data.values import FeatureName, Label
from streamrules.errors import InputError
from streamrules.readers.options import Layout, ReadOptions
from streamrules.readers.read import TableStream
from streamrules.readers.settling import Expected
from streamrules.readers.sources import open_table
from streamrules.readers.table import Kind

_COLUMNS = ("truth", "decision", "cost")
_EACH_ROW = "each row needs a truth, a decision and a cost"


def read_costs(
    path: Path, text_labels: bool = False, locale: Layout | None = None
) -> dict[Label, dict[Label, float]]:
    """Read a costs file as `costs[truth][decision]`.

    Truths are typed as a target's labels are, and so is a decision that is spelled like one, unless
    `text_labels` keeps them all as text. `locale` gives the encoding and the marks within numbers.
    """
    locale = locale or Layout()
    keywords = {name: getattr(locale, name) for name in ("decimal", "thousands", "encoding")}
    with open_table(path, ReadOptions.from_keywords(**keywords)) as table:
        names = {str(name).lower(): name for name in table.names}
        if absent := [column for column in _COLUMNS if column not in names]:
            raise InputError(f"{_EACH_ROW}; {absent[0]!r} is no column")
    truth_name, decision_name, cost_name = (names[column] for column in _COLUMNS)

    def read(*nominal: FeatureName) -> TableStream:
        options = ReadOptions.from_keywords(**keywords, target=truth_name, nominal=nominal)
        return TableStream(path, options, Expected({cost_name: Kind.NUMBER}))

    rows = list(read(truth_name, decision_name))
    spellings = [truth for _, truth in rows]
    truths = spellings if text_labels else [truth for _, truth in read(decision_name)]
    label_spelled = dict(zip(spellings, truths, strict=True))
    costs: dict[Label, dict[Label, float]] = {}
    for (row, _), truth in zip(rows, truths, strict=True):
        if truth is None or decision_name not in row or cost_name not in row:
            raise InputError(f"{path}: {_EACH_ROW}")
        decision = label_spelled.get(row[decision_name], row[decision_name])
        if decision in costs.setdefault(truth, {}):
            raise InputError(f"{path}: deciding {decision!r} when it is {truth!r} is listed twice")
        costs[truth][decision] = row[cost_name]
    return costs
