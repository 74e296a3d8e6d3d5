"""Matching the names in a header to those that a model or an option has for the same columns."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, TypeVar, cast

from streamrules.data.values import FeatureName, Row

if TYPE_CHECKING:
    import pandas as pd

_Cells = TypeVar("_Cells", bound="Row | pd.DataFrame")


def matching_names(
    columns: Iterable[FeatureName], wanted: Iterable[FeatureName]
) -> dict[FeatureName, FeatureName]:
    """Map each column that is a wanted name in another spelling to that name.

    Spellings may differ in case, and in the spaces, hyphens and underscores between words. An
    exact match wins, and otherwise only one column and one name may fit each other.

    >>> matching_names(["Label Time", "age", "AGE"], ["label_time", "age"])
    {'Label Time': 'label_time'}
    """
    present, names = set(columns), set(wanted) - {None}
    if names <= present:
        return {}
    spare, absent = _by_words(present - names), _by_words(names - present)
    return {
        spare[words][0]: alike[0]
        for words, alike in absent.items()
        if len(alike) == len(spare[words]) == 1
    }


def renamed(cells: _Cells, wanted: Iterable[FeatureName]) -> _Cells:
    """Return a row or a DataFrame with its `matching_names` spelled as they are wanted."""
    if not (new := matching_names(cells, wanted)):
        return cells
    if isinstance(cells, Mapping):
        return cast(_Cells, {new.get(name, name): cell for name, cell in cells.items()})
    return cast(_Cells, cells.rename(columns=new))


def _by_words(names: Iterable[FeatureName]) -> defaultdict[str, list[FeatureName]]:
    groups = defaultdict(list)
    for name in names:
        text = unicodedata.normalize("NFC", str(name)).strip().casefold()
        groups[re.sub(r"(?<=[^\W_])[\s_-]+(?=[^\W_])", "_", text)].append(name)
    return groups
