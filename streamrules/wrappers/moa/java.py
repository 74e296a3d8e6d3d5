"""Calls into MOA. CapyMOA brings its jar, and starts Java."""

import contextlib
import difflib
import functools
import re
import zipfile
from collections.abc import Iterator
from typing import Any

from streamrules.errors import InputError
from streamrules.lazy import require

_PACKAGE = "moa.classifiers."
_DETECTORS = _PACKAGE + "core.driftdetection."
_SIZES = ("tree size (nodes)", "rules (number)")


@functools.cache
def jpype() -> Any:
    """Return the module JPype, having started Java the first time."""
    try:
        require("capymoa", "moa")
    except RuntimeError as error:
        raise InputError(f"MOA needs Java 11 or later; install it. {error}") from None
    module = require("jpype", "moa")
    system = module.JClass("java.lang.System")
    errors = system.err
    nowhere = module.JClass("java.io.OutputStream").nullOutputStream()
    system.setErr(module.JClass("java.io.PrintStream")(nowhere))
    module.JClass("moa.core.SizeOf").sizeOf("")  # It complains once of an agent that we do not use.
    system.setErr(errors)
    system.setOut(errors)  # Some learners print, and standard output is for results.
    return module


@functools.cache
def named(name: str) -> Any:
    """Return a Java class."""
    return jpype().JClass(name)


@contextlib.contextmanager
def reporting(command: str) -> Iterator[None]:
    """Turn Java's exceptions into ours."""
    try:
        yield
    except jpype().JException as error:
        raise failure(command, error) from None


def failure(command: str, error: object) -> InputError:
    """Return the error that stands for one of Java's exceptions."""
    return InputError(f"MOA's {command} failed: {' '.join(str(error).split())}")


def class_of(command: str) -> Any:
    """Return the class that a command such as `trees.HoeffdingTree -g 50` begins with."""
    name = next(iter(command.split()), "").removeprefix(_PACKAGE)
    for full_name in (_PACKAGE + name, name):
        with contextlib.suppress(TypeError):
            if issubclass(kind := named(full_name), named(_PACKAGE + "Classifier")):
                return kind
    known = {dotted.rpartition(".")[2]: dotted for dotted in _class_names()}
    close = difflib.get_close_matches(name.rpartition(".")[2], known, n=1)
    hint = f"did you mean {known[close[0]]!r}?" if close else "write it like trees.HoeffdingTree"
    raise InputError(f"unknown MOA learner {name!r}; {hint}")


def detector_class(command: str) -> Any:
    """Return the class that a command such as `DDM -n 50` begins with, if it is a detector."""
    name = next(iter(command.split()), "").rpartition(".")[2]
    with contextlib.suppress(TypeError):
        if issubclass(kind := named(_DETECTORS + name), named(_DETECTORS + "ChangeDetector")):
            return kind
    return None


def _set_options(component: Any, command: str) -> None:
    """Apply what follows the class's name in a command."""
    component.getOptions().setViaCLIString(" ".join(command.split(maxsplit=1)[1:]))


def new_detector(command: str) -> Any:
    """Build one of MOA's drift detectors from its command."""
    if (kind := detector_class(command)) is None:
        raise InputError(f"unknown MOA detector {command!r}; write it like ADWINChangeDetector")
    with reporting(command):
        detector = kind()
        _set_options(detector, command)
        detector.prepareForUse()
        detector.resetLearning()
    return detector


def _class_names() -> list[str]:
    with zipfile.ZipFile(require("capymoa.env", "moa").capymoa_moa_jar()) as jar:
        paths = [re.fullmatch(r"moa/classifiers/([\w/]+)\.class", name) for name in jar.namelist()]
    return [path[1].replace("/", ".") for path in paths if path]


def new_learner(command: str, seed: int | None) -> Any:
    """Make a learner as MOA's own tasks do. A seed in the command outranks `seed`."""
    with reporting(command):
        learner = class_of(command)()
        options = learner.getOptions()
        if seed is not None and (option := options.getOption("randomSeed")) is not None:
            option.setValue(seed % 2**31)
        _set_options(learner, command)
        learner.prepareForUse()
        if seed is not None and option is None and learner.isRandomizable():
            learner.setRandomSeed(seed % 2**31)
            learner.resetLearning()
    return learner


def _members(learner: Any) -> list[Any]:
    """Return the members of an ensemble that has learned."""
    return [member for member in learner.getSublearners() or () if member is not None]


def count_parts(learner: Any) -> int | None:
    """Return the nodes of all a learner's trees, or its rules, if MOA counts them."""
    if counts := [count_parts(member) for member in _members(learner)]:
        return None if None in counts else sum(filter(None, counts))
    if isinstance(learner, tree := named(_PACKAGE + "trees.HoeffdingTree")):
        return _count_nodes(_field(tree, "treeRoot", learner))  # Its own count drifts with pruning.
    if isinstance(learner, rules := named(_PACKAGE + "rules.RuleClassifier")):
        return len(_field(rules, "ruleSet", learner))
    measurements = learner.getModelMeasurements()
    sizes = {str(measurement.getName()): measurement.getValue() for measurement in measurements}
    return next((int(sizes[name]) for name in _SIZES if sizes.get(name, -1) >= 0), None)


def _field(kind: Any, name: str, holder: Any) -> Any:
    """Return a field that Java keeps private."""
    field = kind.class_.getDeclaredField(name)
    field.setAccessible(True)
    return field.get(holder)


def _count_nodes(node: Any) -> int:
    if node is None or node.isLeaf():
        return int(node is not None)
    return 1 + sum(_count_nodes(node.getChild(i)) for i in range(node.numChildren()))


def count_bytes(learner: Any) -> int | None:
    """Return a learner's serialised size. If it cannot be serialised, its members stand for it."""
    try:
        return int(named("moa.core.SerializeUtils").measureObjectByteSize(learner))
    except named("java.io.NotSerializableException"):
        return sum(count_bytes(member) or 0 for member in _members(learner)) or None
