"""A study's table as LaTeX, for the package booktabs."""

from typing import Any

import pandas as pd

_ESCAPES = str.maketrans(
    {
        **{mark: "\\" + mark for mark in "&%$#_{}"},
        **{mark: f"{{{mark}}}" for mark in "[]*"},  # After \\ they would be read as its arguments.
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "\n": " ",
        "\r": " ",
    }
)


def escaped(name: object) -> str:
    return str(name).translate(_ESCAPES)


def tabular(
    means: pd.DataFrame,
    deviations: pd.DataFrame,
    ranks: "pd.Series[float] | None",
    higher_is_better: bool | None,
    digits: int,
) -> str:
    """Write streams by learners. With `higher_is_better` None, nothing is in bold."""
    lines = []
    for (name, own), (_, spread) in zip(means.iterrows(), deviations.iterrows(), strict=True):
        lines.append(_line(name, _cells(own, spread, higher_is_better, digits)))
    if ranks is not None:
        ranks = ranks.reindex(means.columns)
        lines += [r"\midrule", _line("Mean rank", _cells(ranks, ranks * float("nan"), False, 2))]
    return _framed("l" + "r" * means.shape[1], ["Stream", *means], lines)


def plain(table: pd.DataFrame) -> str:
    """Write any table as it is, with its fractions to three digits."""
    sides = "".join("r" if kind.kind in "if" else "l" for kind in table.dtypes)
    titles = ["p" if name == "p" else str(name).replace("_", " ").capitalize() for name in table]
    lines = [
        _line(first, [f"{own:.3g}" if isinstance(own, float) else escaped(own) for own in rest])
        for first, *rest in table.itertuples(index=False)
    ]
    return _framed(sides, titles, lines)


def _framed(sides: str, titles: list[Any], lines: list[str]) -> str:
    head = _line(titles[0], [escaped(title) for title in titles[1:]])
    top = [rf"\begin{{tabular}}{{{sides}}}", r"\toprule", head, r"\midrule"]
    return "\n".join([*top, *lines, r"\bottomrule", r"\end{tabular}", ""])


def _line(name: object, cells: list[str]) -> str:
    return " & ".join([escaped(name), *cells]) + r" \\"


def _cells(
    means: "pd.Series[float]", spread: "pd.Series[float]", higher: bool | None, digits: int
) -> list[str]:
    """Means that print alike are alike: a reader could not tell why only one was bold."""
    best = None if higher is None else _number(means.max() if higher else means.min(), digits)
    cells = []
    for mean, deviation in zip(means, spread, strict=True):
        text = "--" if pd.isna(mean) else _number(mean, digits)
        text = rf"\textbf{{{text}}}" if text == best else text
        cells.append(text if pd.isna(deviation) else rf"{text} $\pm$ {_number(deviation, digits)}")
    return cells


def _number(value: float, digits: int) -> str:
    return f"{value:z,.{digits}f}".replace("-", "$-$")
