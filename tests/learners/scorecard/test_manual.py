"""docs/scorecard.md names the code's modules, and quotes its constants."""

from pathlib import Path

from streamrules import Scorecard
from streamrules.learners.scorecard import constants as c
from streamrules.learners.scorecard import sample

PAGE = " ".join((Path(__file__).parents[3] / "docs" / "scorecard.md").read_text().split())
WORDS = {0.25: "a quarter", 1: "one", 1.5: "half again", 2: "two", 3: "three", 4: "four", 5: "five"}
TIMES, GROWN = {1: "once", 2: "twice"}, {2: "doubled", 3: "tripled"}


def test_every_module_is_named_once():
    modules = [path.stem for path in Path(c.__file__).parent.rglob("[a-z]*.py")]
    assert {name: PAGE.count(f"`{name}`") for name in modules} == dict.fromkeys(modules, 1)


def test_the_quoted_constants_are_those_of_the_code():
    room = c.SAMPLE * (1 + sample._SPARE) + c.SEARCH_EVERY
    quotes = [
        f"at most {Scorecard().max_rules} terms",
        f"scaled to span {c.SLOPE_SPAN:g}.",
        f"{WORDS[len(c.SPEEDS)]} filters that follow",
        f"discounts a row by more than {1 - c.LEAST_TRUST:.0%}",
        f"their sum is at most {c.MOST_TOTAL_SHARE}.",
        f"has {c.DISTRUST:.0%} of the blend, its share times the rows of its past comes to",
        f"comes to {c.PROVEN_PAST:,}, and",
        f"have under {c.RARE:.0%} of the rows",
        f"over {c.CUTS - 1} categories offers a **group** of up to {c.GROUP} at",
        f"The last {c.WINDOW:,} rows are kept",
        f"in {c.CUTS} quantile bins",
        f"are searched every {c.SEARCH_EVERY} rows",
        f"up to {WORDS[c.ADDITIONS]} proposals",
        f"About {c.SAMPLE:,} rows",
        f"has grown by {WORDS[c.LATE_REFIT_GROWTH]}, or has {GROWN[1 + c.REFIT_GROWTH]} if",
        f"at least every {c.LATEST_REFIT:,} rows",
        f"of {c.STRETCHES} stretches",
        f"{WORDS[c.DRIFT_RATIO]} above its usual level for {WORDS[c.DRIFT_WINDOWS]} windows",
        f"windows of {c.WINDOW:,} rows",
        f"saves a loss of {c.LEAST_POLISH:g},",
        f"costs under {c.ROUNDING_LOSS}.",
        f"all this {TIMES[c.POLISHINGS]}.",
        f"changed {WORDS[c.STALE_UNITS]}fold. A {WORDS[c.NEW_SCALE]}fold change",
        f"clipped at {c.ERROR_CLIP} deviations",
        f"highest and lowest {c.TRIMMED:.1%}",
        f"lies {WORDS[c.FENCE]} ranges outside",
        f"every {c.NUMBER_SEARCH_EVERY} rows, and {WORDS[c.NUMBER_DRIFT_WINDOWS]} poor window",
        f"the last {c.WINDOW // 2:,} errors, or {c.WINDOW:,} with late",
        f"while over {1 - c.SPARSE:.0%} of the targets",
        f"the last {c.WINDOW:,}, and at most {room:,.0f} in the sample",
        f"more than {c.SAMPLE_CELLS // c.SAMPLE} features",
    ]
    assert [quote for quote in quotes if quote not in PAGE] == []
