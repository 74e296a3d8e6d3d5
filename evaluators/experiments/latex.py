"""A study's table as LaTeX, for the package booktabs."""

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
    lines = [rf"\begin{{tabular}}{{l{'r' * means.shape[1]}}}", r"\toprule"]
    lines += [_line("Stream", [escaped(name) for name in means]), r"\midrule"]
    for (name, own), (_, spread) in zip(means.iterrows(), deviations.iterrows(), strict=True):
        lines.append(_line(name, _cells(own, spread, higher_is_better, digits)))
    if ranks is not None:
        ranks = ranks.reindex(means.columns)
        lines += [r"\midrule", _line("Mean rank", _cells(ranks, ranks * float("nan"), False, 2))]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])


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
