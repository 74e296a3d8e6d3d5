"""Which rows `fit` keeps back, and whom it says that it flags."""

import json

from evaluators import validate
from generators import Bookings
from streamrules import fit_card


def test_a_table_that_is_sorted_by_outcome_keeps_back_random_rows(cli):
    table = Bookings(length=4000, seed=1).to_frame().drop(columns=["id", "time", "due"])
    results = []
    for rows in (table, table.sort_values("y")):
        rows.to_csv("rows.csv", index=False)
        results.append(json.loads(cli("fit", "rows.csv", "--output=card.json", "--json")))
    as_it_came, mixed = results
    assert as_it_came["positive_rate"] == (table.y[3200:] == "cancelled").mean()
    assert mixed["rows"] == 800 and mixed["auc"] > 0.65
    assert [finding["text"][-15:] for finding in mixed["findings"]] == ["not out of time"]


def test_a_sentence_about_flags_names_their_class():
    log = Bookings(length=3000, seed=1)
    result = validate(fit_card(log), log, capacity="20/1d")
    assert "20 rows of each day that are likeliest to have" in result.summary.flagged
    assert result.summary.flagged.endswith("cancelled")
