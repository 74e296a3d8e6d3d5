"""The report and a card's page, in a real browser."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from streamrules import fit_card, load_rules
from streamrules.rules import Costs
from tests.samples import loans

NASTY = "<script>alert(1)</script>$x$"


def assert_fits_and_prints(page):
    for width in (1280, 360):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    page.set_viewport_size({"width": 672, "height": 1000})  # A4, within its margins.
    page.emulate_media(media="print")
    assert page.evaluate("document.documentElement.scrollWidth") <= 672
    assert page.pdf().startswith(b"%PDF")


@pytest.mark.slow
def test_the_report_and_the_card_are_documents_to_sign(cli, page, tmp_path):
    X, y = loans(4000)
    X.rename(columns={"home": NASTY}).assign(outcome=y).to_csv("loans.csv", index=False)
    cli("run", "loans.csv", "--delay", 50, "--save", "m.model", "--report", "report.html")
    page.goto((tmp_path / "report.html").as_uri())
    assert page.locator("h2").all_inner_texts() == [
        "What was learned, and from what",
        "The card of scorecard",
        "How well it does",
        "Over time",
        "What changed in scorecard",
    ]
    text = page.inner_text("body")
    for words in (
        "loans.csv",
        "outcome",
        "delay 50",
        "(true rate)",
        "Lift by tenth",
        "Calibration",
    ):
        assert words in text
    assert page.locator(".feature h4").first.inner_text() == NASTY
    assert page.locator(".feature svg").count() == page.locator(".feature h4").count()
    assert_fits_and_prints(page)

    cli("freeze", "m.model", "--output", "card.json", "--scale", "600,50,20")
    (tmp_path / "card.html").write_text(cli("rules", "card.json", "--format", "html"))
    page.goto((tmp_path / "card.html").as_uri())
    assert load_rules("card.json").fingerprint in page.inner_text(".signing")
    assert_fits_and_prints(page)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["{}", "NEIGHBOURHOOD NUMBER {}"])
def test_thirty_lines_print_on_one_sheet(name, page, tmp_path):
    random = np.random.default_rng(0)
    X = pd.DataFrame(
        {f"a feature with a rather long name {i}": random.normal(size=30_000) for i in range(6)}
    )
    places = random.integers(120, size=len(X))
    risk = X.sum(axis="columns") / 2 + 1.5 * random.normal(size=120)[places]
    X = X.assign(
        place=[name.format(n) + "x" for n in places], y=random.logistic(size=len(X)) < risk
    )
    card = replace(fit_card(X), costs=Costs.of({True: {False: 5}, False: {True: 1}}))
    (tmp_path / "card.html").write_text(card.to_html())
    page.goto((tmp_path / "card.html").as_uri())
    assert page.locator("tr.line").count() == page.locator("tr.line svg").count() == card.n_lines
    assert card.n_lines >= 28
    assert_fits_and_prints(page)
    assert len(re.findall(rb"/Type /Page\b", page.pdf(prefer_css_page_size=True))) == 1
