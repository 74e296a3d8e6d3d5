import os
import subprocess
import sys

import pytest

from streamrules.rules import Condition, Operator, Points, Rule, RuleSet, SumOfPoints


def python(code, **environment):
    done = subprocess.run(
        [sys.executable, "-c", code], env=os.environ | environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        ("import streamrules", "numpy river numba pandas"),
        ("from streamrules.cli.app import main; main(['--help'])", "numpy numba pandas sklearn"),
        ("from streamrules.cli.app import main; main(['run', '--help'])", "numba pandas sklearn"),
        ("from streamrules import IDRA", "pandas sklearn matplotlib"),
        ("import evaluators", "sklearn matplotlib scipy.stats"),
    ],
)
def test_only_what_is_used_is_imported(code, unwanted):
    loaded = python(f"{code}; import sys; print(*sys.modules)").stdout.splitlines()[-1].split()
    assert not set(unwanted.split()) & set(loaded)


def test_a_frozen_card_scores_a_file_without_numba(file):
    rule = Rule((Condition("a", Operator.ABOVE, 1.0),), Points((2.0,)))
    card = RuleSet((rule,), Rule((), Points((-1.0,))), ("no", "yes"), SumOfPoints((1,)))
    paths = [str(file(card.to_json(), "card.json")), str(file("a\n" + "0\n2\n" * 999))]
    code = f"from streamrules.cli.app import main; main(['predict', *{paths}])"
    *lines, loaded = python(f"{code}; import sys; print(*sys.modules)").stdout.splitlines()
    assert lines[-1].startswith("2,yes,")
    assert "numba" not in loaded.split()


ASK = "from streamrules import IDRA; print(IDRA().predict_one({}))"


def test_compilation_is_announced_and_cached(tmp_path):
    first, second = (python(ASK, NUMBA_CACHE_DIR=str(tmp_path)).stderr for _ in range(2))
    assert first.startswith("Compiling")
    assert second == ""


def test_it_works_where_no_cache_can_be_written():
    # This locator declines every ordinary file, as the usual ones do in a read-only install.
    assert python(ASK, NUMBA_CACHE_LOCATOR_CLASSES="IPythonCacheLocator").stdout == "None\n"
