"""A source as the command line names it (a file, a generator or a River data set), opened."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from streamrules import arguments, plugins
from streamrules.base import inspection, modelfile
from streamrules.cli import models
from streamrules.data.block import Example
from streamrules.errors import InputError, listing, option
from streamrules.logs.recipe import TIMING, settle
from streamrules.readers.formats.lines import STDIN
from streamrules.readers.formats.paths import is_pattern
from streamrules.readers.options import ReadOptions
from streamrules.readers.read import TableStream
from streamrules.readers.settling import NOTHING, Expected
from streamrules.streams.stream import Stream, as_stream, is_endless, limited
from streamrules.streams.targets import REGRESSION, task_of_learner, task_of_stream

if TYPE_CHECKING:
    from streamrules.cli.chain import Chain


def open_source(text: str, given: ReadOptions, expected: Expected = NOTHING) -> Iterable[Example]:
    """Open a file with the given options, or build the generator that the text names."""
    generators = plugins.registered("generator")
    path = Path(text)
    in_a_module = plugins.names_a_module(text) and not path.exists()
    if text.partition(":")[0] in generators or text.startswith(plugins.RIVER) or in_a_module:
        if for_files := [n for n in given.stated() if n not in ("task", "drifts", *TIMING)]:
            raise InputError(f"{option(for_files[0])} applies to files, not to {text!r}")
        stream: Iterable[Example] = plugins.build("generator", plugins.Spec.parse(text))
        return stream
    if path != STDIN and not path.exists() and not is_pattern(path):
        hint = "" if path.suffix else f"; {plugins.elsewhere('generator', text)}"
        raise InputError(f"no such file: {text} (the generators are {listing(generators)}{hint})")
    return TableStream(path, given, expected)


def open_stream(
    text: str, given: ReadOptions, expected: Expected = NOTHING, limit: int | None = None
) -> Stream:
    """Open any source as one of our streams, with the timing that the options give it."""
    source = open_source(text, given, expected)
    if limit is None and is_endless(source):
        raise InputError(f"{text} never ends; give --limit, or write some of it with `generate`")
    stream = as_stream(limited(source, arguments.optional_whole("--limit", limit, 1)))
    stream.recipe = settle(given.recipe, stream.recipe, quietly=True)
    return stream


def open_with_learners(
    text: str, given: ReadOptions, specs: list[str], chain: "Chain | None", costs: Path | None
) -> tuple[dict[str, Any], Iterable[Example]]:
    """Return a run's learners by name, and its stream. Either may settle the other's task."""
    resumed = chain.model if chain else None
    if chain and resumed is not None:
        learners = {type(models.bare(resumed)).__name__.lower(): resumed}
        stream = open_source(text, given, chain.expected())
    else:
        learners = _new_learners(specs, given.recipe.task, saving=chain is not None)
        numeric = REGRESSION in map(task_of_learner, learners.values())
        stream = open_source(text, given, Expected(task=REGRESSION if numeric else None))
        if task_of_stream(stream) == REGRESSION:
            learners = _new_learners(specs, REGRESSION, saving=chain is not None)
    if given.past and not (given.recipe.history or inspection.recipe_of(resumed).history):
        raise InputError("--past counts only towards a history; name its key with --history")
    labels = stream.leading_labels if isinstance(stream, TableStream) else ()
    for name, model in learners.items():
        learners[name] = models.with_costs(model, costs, labels, given.layout)
    return learners, stream


def _new_learners(specs: list[str], task: str | None, saving: bool) -> dict[str, Any]:
    specs = specs or [models.DEFAULT_LEARNER]
    if len(set(specs)) < len(specs):
        raise InputError(f"the learner {max(specs, key=specs.count)!r} is named twice")
    learners = {spec: models.new_learner(spec, task) for spec in specs}
    if saving:
        if len(specs) > 1:
            raise InputError("--save needs a single --learner")
        modelfile.check_savable(learners[specs[0]])
    return learners
