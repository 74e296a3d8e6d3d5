"""Getting MOA ready to run."""

import subprocess
import sys
import zipfile
from pathlib import Path

WHEEL = "capymoa==0.15.1"
LOG = "SeaAnomaliesUnsupervised.txt"
"""RuleClassifier opens and appends to this file whenever a rule learns a row, in any case."""

_JAR = "capymoa/jar/moa.jar"
_RULES = "moa/classifiers/rules/RuleClassifier.class"
_OPEN_THE_LOG, _JUMP_PAST_IT = bytes.fromhex("bb011f59130121"), bytes.fromhex("a7005859130121")


def prepare(folder: Path) -> Path:
    """Take MOA's jar out of CapyMOA's wheel."""
    jar = folder / _JAR
    if not jar.exists():
        download = ["pip", "download", "--quiet", "--no-deps", "--dest", str(folder), WHEEL]
        subprocess.run([sys.executable, "-m", *download], check=True)
        with zipfile.ZipFile(next(folder.glob("capymoa-*.whl"))) as wheel:
            wheel.extract(_JAR, folder)
    source = Path(__file__).with_name("Stages.java")
    subprocess.run(["javac", "-cp", jar, "-d", jar.parent, source], check=True)
    _write_without_log(jar)
    return jar


def _write_without_log(jar: Path) -> None:
    with zipfile.ZipFile(jar) as archive:
        code = archive.read(_RULES)
    if code.count(_OPEN_THE_LOG) != 1:
        sys.exit(f"{jar} is not the jar of {WHEEL}")
    with zipfile.ZipFile(jar.with_name("no-log.jar"), "w") as archive:
        archive.writestr(_RULES, code.replace(_OPEN_THE_LOG, _JUMP_PAST_IT))


def java(jar: Path, logs: bool) -> list[str]:
    # Saving a model descends its search trees of values, which can be very deep.
    command, classes = ["java", "-Xss512m"], f"{jar}:{jar.parent}"
    if logs:
        return [*command, "-cp", classes]
    # The verifier would object to the code that is now jumped over.
    return [*command, "-Xverify:none", "-cp", f"{jar.with_name('no-log.jar')}:{classes}"]
