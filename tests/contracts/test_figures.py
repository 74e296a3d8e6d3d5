"""The README's headline figures are those of the pages that say how they were measured."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
README = " ".join((ROOT / "README.md").read_text().split())
MEASURED = "".join((ROOT / "docs" / name).read_text() for name in ("benchmarks.md", "studies.md"))
NUMBER = r"\d+(?:[.,]\d+)*"


def cell(line, column):
    """Return a figure from the first table line that starts with these words."""
    row = next(text for text in MEASURED.splitlines() if text.startswith(f"| {line} |"))
    return float(row.strip("|").split("|")[column].strip(" *"))


def test_every_figure_among_the_headlines_was_measured():
    figures = re.findall(NUMBER, README.partition("## Headlines")[2].partition("## ")[0])
    assert figures
    assert set(figures) <= set(re.findall(NUMBER, MEASURED))


@pytest.mark.parametrize(
    ("words", "line", "column"),
    [
        ("a page of {:.0f} printed lines", "Page", -1),
        ("a mean AUC of {}%", "Page", 7),
        ("where LightGBM has {}%", "LightGBM", 7),
        ("a page of {:.0f} lines", "Page with history", -1),
        ("lines has {}%", "Page with history", 7),
        ("and LightGBM {}%", "LightGBM with history", 7),
        ("raw events reaches {}%", "Page with events", 5),
        ("the same features {}%", "LightGBM with events", 5),
        ("averages {}%", "Scorecard", 1),
        ("of ten trees {}%", "MOA forest", 1),
        ("learns {:.0f} times", "Scorecard, MOA forest", -1),
        ("or {:.0f} times in River's", "Scorecard by rows, MOA forest", -1),
        ("or {} and", "IDRA by rows, MOA rules", -1),
        ("and {} times in River's", "VFDR as MOA by rows, MOA rules", -1),
        ("are {:.0f} and", "IDRA, MOA rules", -1),
        ("and {:.0f} times as fast", "VFDR as MOA, MOA rules", -1),
    ],
)
def test_a_headline_has_the_figure_of_its_own_table(words, line, column):
    assert words.format(cell(line, column)) in README
