"""A card as a file that people edit."""

import gzip
import hashlib
import json
import subprocess
import sys
from pathlib import Path

import pytest

from streamrules import DataWarning, InputError, load_rules

RELEASED = sorted((Path(__file__).parents[1] / "formats").glob("*/rules/*.json.gz"))


@pytest.fixture
def edited(card, tmp_path):
    def write(change):
        document = json.loads(card.to_json())
        document["rules"].sort(key=lambda rule: not (rule["text"].startswith("IF debt >")))
        change(document)
        (tmp_path / "card.json").write_text(json.dumps(document))
        return tmp_path / "card.json"

    return write


def test_a_card_comes_back_whole_with_a_line_for_each_rule(card, tmp_path):
    for rules in (card, card.scaled()):
        rules.save(path := tmp_path / "card.json")
        assert load_rules(path) == rules
        assert load_rules(path).to_json() == rules.to_json()
        assert sum('"text"' in line for line in path.read_text().splitlines()) == len(rules) + 1
        assert hashlib.sha256(path.read_bytes()).hexdigest().startswith(rules.fingerprint)


@pytest.mark.parametrize("path", RELEASED, ids=lambda path: path.name)
@pytest.mark.filterwarnings("error")
def test_the_rules_of_each_release_open_whole(path, file):
    text = gzip.decompress(path.read_bytes())
    old, new = json.loads(text), json.loads(load_rules(file(text, "rules.json")).to_json())
    assert {key: new[key] for key in old} == old


def test_an_edit_takes_effect_and_a_stale_text_is_pointed_out(edited):
    path = edited(lambda card: card["rules"][0]["conditions"][0].update(value=7))
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes())  # As Notepad saves it.
    with pytest.warns(DataWarning, match="what counts is 'IF debt > 7"):
        assert not load_rules(path)[0].covers({"debt": 5})


@pytest.mark.parametrize("classes", [[0, 1], [False, True], ["0", "1"], [0.0, 1.0]])
def test_nothing_is_converted(edited, classes):
    def change(document):
        document["classes"] = classes
        document["rules"][0] |= {"support": 1, "outcome": {"type": "Points", "points": [2]}}

    rules = load_rules(edited(change))
    assert repr(rules.classes) == repr(tuple(classes))
    assert repr((rules[0].support, rules[0].points)) == "(1, (2,))"


@pytest.mark.parametrize("name", ["IDRA", "Scorecard", "OnePage", "load_rules"])
def test_no_export_and_no_pydantic_is_imported_before_it_is_used(name):
    unwanted = ("pydantic", "jinja2", "matplotlib", "streamrules.rules.export.sql")
    program = (
        f"import sys; from streamrules import {name};"
        f"assert not [module for module in sys.modules if module.startswith({unwanted})]"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def first_test(card):
    return card["rules"][0]["conditions"][0]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (
            lambda c: first_test(c).update(operator="<"),
            r"rules\[0\].conditions\[0\].operator must be one of",
        ),
        (lambda c: first_test(c).update(value="2"), "'>' needs a finite number"),
        (lambda c: first_test(c).update(value=float("nan")), "finite number"),
        (lambda c: first_test(c).update(featur=1), "did you mean 'feature'"),
        (lambda c: first_test(c).pop("feature"), "has no 'feature'"),
        (
            lambda c: c["rules"][0]["outcome"].update(points=[1, 2]),
            r"rules\[0\].outcome.points must hold 1",
        ),
        (
            lambda c: c["rules"][0]["outcome"].update(points=["1"]),
            r"points\[0\] must be a finite number",
        ),
        (lambda c: c["rules"][0]["outcome"].update(type="Point"), "did you mean 'Points'"),
        (
            lambda c: c["rules"][0]["conditions"].append(
                {"feature": "debt", "operator": "<=", "value": 0}
            ),
            "can never apply",
        ),
        (lambda c: first_test(c).update(value=[1, None]), r"value\[1\] must be text, a boolean"),
        (lambda c: c["combination"].update(scored=[True]), r"scored\[0\] must be a whole number"),
        (lambda c: c["rules"][0].update(support=True), "support must be a finite number, not true"),
        (lambda c: c["rules"][0].update(outcome=3), r"rules\[0\].outcome must be an object"),
        (lambda c: c.update(page=1), "page must be true or false"),
        (lambda c: c.update(recipe={"task": "ranking"}), "recipe: .*task"),
        (lambda c: c["combination"].update(scored=[5]), "positions in classes"),
        (lambda c: c.update(version=4), "its version is 4"),
        (lambda c: c.pop("fallback"), "no 'fallback'"),
        (lambda c: c.update(classes=["a", "a"]), "twice"),
    ],
)
def test_a_fault_is_named_with_its_place(edited, change, words):
    with pytest.raises(InputError, match=f"card.json: .*{words}"):
        load_rules(edited(change))


def test_broken_json_is_named_with_its_line(file):
    with pytest.raises(InputError, match=r"not valid JSON.*line 2"):
        load_rules(file('{\n"format": ,}', "card.json"))


def test_a_card_scores_a_file_without_numba(card, applicants, tmp_path):
    card.save(tmp_path / "card.json")
    applicants.to_csv(tmp_path / "new.csv", index=False)
    program = (
        "import sys; from streamrules.cli.app import main;"
        "assert main(['predict', 'card.json', 'new.csv', '--reasons', '2']) == 0;"
        "assert main(['rules', 'card.json', '--format', 'sql']) == 0;"
        "assert 'numba' not in sys.modules"
    )
    subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, check=True, stdout=subprocess.DEVNULL
    )


@pytest.mark.parametrize(
    ("edit", "place"),
    [
        (
            lambda c: c["population"]["spreads"][0]["shares"].__setitem__(0, -1),
            r"spreads\[0\].shares",
        ),
        (lambda c: c["population"]["spreads"][0].update(missing=-1), r"spreads\[0\].missing"),
        (lambda c: c["population"].update(class_shares=[-1, 2]), "class_shares"),
        (lambda c: c["rules"][1]["outcome"].update(points=[1e308]), r"rules\[1\].outcome.points"),
        (lambda c: c["fallback"]["outcome"].update(points=[1e308]), "fallback.outcome.points"),
        (lambda c: c["combination"].update(double=1e-320), "combination"),
    ],
)
def test_an_edit_that_could_not_be_printed_is_refused(card, edit, place, file):
    edit(content := json.loads(card.scaled().to_json()))
    with pytest.raises(InputError, match=place):
        load_rules(file(json.dumps(content)))
