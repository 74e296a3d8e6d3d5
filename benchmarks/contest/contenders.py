"""The learners, and the commands that run each on an ARFF file."""

import sys
from dataclasses import dataclass
from pathlib import Path

from contest import moa

HERE = Path(__file__).parent
WARM_UP_ROWS = "5000"
REPEAT_SECONDS = "1.5"
"""A quick learner is timed again and again for this long, and its median counts."""


@dataclass(frozen=True)
class Ours:
    spec: str
    route: str = "blocks"

    def stages(self, file: Path, jar: Path) -> list[str]:
        return _python_stages(file, self.spec, self.route, WARM_UP_ROWS, REPEAT_SECONDS)

    def whole(self, file: Path, jar: Path) -> list[str]:
        if self.route == "rows":
            return _python_stages(file, self.spec, self.route, "0", "0")
        return [sys.executable, "-m", "streamrules", "run", str(file), "--learner", self.spec]


@dataclass(frozen=True)
class River:
    """River compiles nothing at run time, so one pass gives both its stages and its whole time."""

    name: str

    def stages(self, file: Path, jar: Path) -> list[str]:
        return _python_stages(file, self.name, "river", "0", "0")

    whole = stages


@dataclass(frozen=True)
class Moa:
    notation: str
    logs: bool = True

    def stages(self, file: Path, jar: Path) -> list[str]:
        # A single model needs several passes before Java has compiled it. An ensemble runs the same
        # code ten times for each row.
        warm_up = (WARM_UP_ROWS, "0") if self.notation.startswith("meta.") else ("20000", "5")
        arguments = [str(file), self.notation, *warm_up, REPEAT_SECONDS]
        return [*moa.java(jar, self.logs), "Stages", *arguments]

    def whole(self, file: Path, jar: Path) -> list[str]:
        task = (
            f"EvaluatePrequential -l ({self.notation}) -s (ArffFileStream -f {file.name}) "
            "-e BasicClassificationPerformanceEvaluator"
        )
        return [*moa.java(jar, self.logs), "moa.DoTask", task]


def _python_stages(file: Path, *arguments: str) -> list[str]:
    return [sys.executable, str(HERE / "stages.py"), str(file), *arguments]


Contender = Ours | River | Moa

# Those that a target compares are neighbours, so that they meet the machine in the same mood.
CONTENDERS: dict[str, Contender] = {
    "VFDR": Ours("vfdr"),
    "MOA rules": Moa("rules.RuleClassifier"),
    "IDRA": Ours("idra"),
    "IDRA by rows": Ours("idra", "rows"),
    "VFDR by rows": Ours("vfdr", "rows"),
    "VFDR as MOA by rows": Ours("vfdr:rule_prediction=majority", "rows"),
    "VFDR as MOA": Ours("vfdr:rule_prediction=majority"),
    "MOA rules, no log": Moa("rules.RuleClassifier", logs=False),
    "MOA adaptive tree": Moa("trees.HoeffdingAdaptiveTree"),
    "MOA patches": Moa("meta.StreamingRandomPatches -s 10"),
    "MOA forest": Moa("meta.AdaptiveRandomForest -s 10"),
    "Scorecard": Ours("scorecard"),
    "Scorecard by rows": Ours("scorecard", "rows"),
    "River forest": River("forest.ARFClassifier"),
    "River adaptive tree": River("tree.HoeffdingAdaptiveTreeClassifier"),
    "River tree": River("tree.HoeffdingTreeClassifier"),
}
TARGETS = [
    ("IDRA", "MOA rules", 100),
    ("IDRA", "MOA rules, no log", None),
    ("VFDR as MOA", "MOA rules", 20),
    ("VFDR as MOA", "MOA rules, no log", None),
    ("Scorecard", "MOA forest", 40),
    ("IDRA by rows", "MOA rules", None),
    ("VFDR as MOA by rows", "MOA rules", None),
    ("Scorecard by rows", "MOA forest", None),
    ("Scorecard", "River forest", 20),
    ("Scorecard by rows", "River forest", 8),
]
