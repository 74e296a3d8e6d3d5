"""Rules of the source's shape that no linter checks."""

import ast
import collections
import pkgutil
import re
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).parents[2]
PACKAGES = ("streamrules", "generators", "evaluators")
MODULES = {
    str(path.relative_to(ROOT)): ast.parse(path.read_text(encoding="utf-8"))
    for package in PACKAGES
    for path in (ROOT / package).rglob("*.py")
}


def test_no_two_classes_share_a_name():
    homes = collections.defaultdict(list)
    for path, module in MODULES.items():
        for node in ast.walk(module):
            if isinstance(node, ast.ClassDef):
                homes[node.name.lstrip("_")].append(path)
    assert {name: paths for name, paths in homes.items() if len(paths) > 1} == {}


def test_the_design_page_names_only_what_exists():
    page = (ROOT / "docs" / "design.md").read_text(encoding="utf-8")
    names = re.findall(r"`(streamrules\.[\w.]+)`", page)
    assert len(names) > 40
    for name in names:
        if name != "streamrules.spark" or find_spec("pyspark"):
            assert pkgutil.resolve_name(name)
