"""Finding the header of a file or a sheet below a title and lines of notes."""

from collections import Counter
from collections.abc import Iterable, Sequence

from streamrules.data.meaning import is_blank, is_gap
from streamrules.errors import InputError, listing, option

TOP_ROWS = 50
"""The rows among which a header is looked for."""
_MOST_ROWS = 0.8
"""Not all rows need fit their header, so that a damaged one is refused under its own number."""
_Cells = Sequence[object]


def count_title_rows(readings: Iterable[Sequence[_Cells]], header: bool | None = None) -> int:
    """Count the rows above the header, given the top rows from each possible start in turn.

    The header is the first row that spans those below it. To take the first row's place, it must
    also hold nothing but names, or else a row of data could pass for it. Names below it too are
    refused, unless the user has said that there is a `header`.

    >>> rows = [["Sales", "", ""], ["May", "2024", ""], ["shop", "sum", "y"], ["a", "1", "no"]]
    >>> count_title_rows(rows[start:] for start in range(4))
    2
    """
    most_above = 1
    for count, (row, *below) in enumerate(readings):
        if not below:  # On a day without rows, the header is the last.
            return count if len(_filled(row)) >= 2 * most_above and _holds_names(row, below) else 0
        most_above = max(most_above, len(_filled(row)))
        if _spans(row, below):
            if header is None and _is_second_header(below[0], below[1:]):
                raise InputError(
                    f"the row {listing(_filled(below[0]).values())} looks like names, below the "
                    f"header {listing(_filled(row).values())}; pass over a title with "
                    f"{option('skip')}, leave out a row of units with {option('skip_lines')}, or "
                    f"say {option('header', True)} if it is data"
                )
            return count if _holds_names(row, below) else 0
    return 0


def _spans(row: _Cells, below: Sequence[_Cells]) -> bool:
    """Tell whether a row is as wide as the next and most others, and not mostly empty."""
    width = _width(row)
    fit = [_width(cells) <= width <= len(cells) for cells in below]
    is_full = 2 * len(_filled(row)) >= len(_filled(below[0]))
    return is_full and fit[0] and sum(fit) >= _MOST_ROWS * len(fit)


def _holds_names(row: _Cells, below: Sequence[_Cells]) -> bool:
    """Tell whether each of a row's cells has a letter, and is not among the values below it."""
    names = _filled(row)
    are_words = all(isinstance(n, str) and any(map(str.isalpha, n)) for n in names.values())
    return are_words and not any(names.items() & enumerate(cells) for cells in below)


def _is_second_header(row: _Cells, below: Sequence[_Cells]) -> bool:
    """Tell whether a row has new words in two columns whose other cells are numbers or repeat."""

    def is_regular(place: int) -> bool:
        counts = Counter(str(cells[place]) for cells in below if place < len(cells))
        n_rare = sum(n == 1 and any(map(str.isalpha, cell)) for cell, n in counts.items())
        return len(counts) > 1 and 10 * n_rare < len(below)

    names = _filled(row)
    if len({*names.values()}) < len(names) or any(map(is_gap, names.values())):
        return False
    return _holds_names(row, below) and sum(map(is_regular, names)) > 1


def _filled(cells: _Cells) -> dict[int, object]:
    return {place: cell for place, cell in enumerate(cells) if not is_blank(cell)}


def _width(cells: _Cells) -> int:
    """Return the number of cells up to the last that is not empty."""
    return next((n for n in range(len(cells), 0, -1) if not is_blank(cells[n - 1])), 0)
