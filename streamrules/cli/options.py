"""What the commands share: common options, the flags of `read`, and the checks of outputs."""

import inspect
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer
from typer.core import TyperCommand

from streamrules.errors import InputError

if TYPE_CHECKING:
    from streamrules.readers.options import ReadOptions

_Command = TypeVar("_Command", bound=Callable[..., None])
_ONE_INPUT = ("against", "costs", "design", "like", "resume", "store", "tokens")


class Command(TyperCommand):
    """A command that refuses a second input where it reads one. Typer would keep only the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        names = [flag.name for flag in self.make_parser(ctx).parse_args(list(args))[2]]
        for name in (name for name in _ONE_INPUT if names.count(name) > 1):
            raise InputError(f"--{name} takes one file, but is given more than once; keep one")
        return super().parse_args(ctx, args)


def flag(metavar: str | None, about: str, *names: str, **settings: Any) -> Any:
    """Declare a flag to Typer, by what its value looks like and its line of help."""
    return typer.Option(*names, metavar=metavar, help=about, **settings)


Task = Annotated[
    str | None, flag("classification|regression", "By default, what the target looks like.")
]
ServedLearner = Annotated[str | None, flag("SPEC", "For a new file; by default scorecard.")]
MaxWaiting = Annotated[int | None, flag("N", "Give up rows if more await a label.")]
MaxStep = Annotated[str | None, flag("30d", "Allow a row to be dated so far ahead of the last.")]
NewClasses = Annotated[
    bool | None,
    flag(
        None,
        "Whether a label may be a class that the model has not met. By default, until it has "
        "1,000 labels.",
        "--new-classes/--no-new-classes",
    ),
]
Otherwise = Annotated[str | None, flag("LABEL", "For a row with no label within the delay.")]
ServedDelay = Annotated[str | None, flag("30d", "Learn no label before its row is this old.")]
Limit = Annotated[int | None, flag("N", "Stop after N rows.")]
Source = Annotated[
    str,
    typer.Argument(help="A file, folder or quoted pattern; - for standard input; or a generator."),
]
Model = Annotated[Path, typer.Argument(help="A model file.")]
ModelOrCard = Annotated[Path, typer.Argument(help="A model file, or a card as JSON.")]
_POSITIVE_HELP = (
    "The class of interest. By default it is the rarer, but a history never counts that of "
    "--otherwise."
)
ShortHistory = Annotated[
    bool, typer.Option("--short-history", help="Allow less history than the card was fitted with.")
]
Positive = Annotated[str | None, flag("LABEL", _POSITIVE_HELP)]
Costs = Annotated[Path | None, flag("FILE", "A CSV of truth, decision and cost.")]
Report = Annotated[Path | None, flag("FILE", "Write an HTML page.")]
Json = Annotated[bool, typer.Option("--json", help="Print the results as JSON.")]


def check_outputs(
    *paths: Path | None, inputs: tuple[str | Path | None, ...] = (), kind: str | None = None
) -> None:
    """Refuse, before any work is done, an output that cannot or must not be written.

    Only an output of the same `kind` may take the name of a store, a model or a card.
    """
    if not any(paths):
        return
    from streamrules.readers.formats.paths import files_of

    taken = {file.resolve() for file in files_of(tuple(Path(path) for path in inputs if path))}
    for path in filter(None, paths):
        if not path.parent.is_dir():
            raise InputError(f"cannot write {path}: there is no folder {path.parent}")
        if path.is_dir():
            raise InputError(f"cannot write {path}: it is a folder")
        if path.resolve() in taken:
            raise InputError(f"cannot write {path}: this command uses that file for something else")
        if (held := kind_of(path)) not in (None, kind):
            raise InputError(f"cannot write {path}: it is a {held}, which would be lost")
        taken.add(path.resolve())


def kind_of(path: Path) -> str | None:
    """Tell whether a file is a "store", a "model", a "card", or none of those."""
    if not path.is_file():
        return None
    from streamrules.base import modelfile
    from streamrules.serving.database import is_database

    return "store" if is_database(path) else modelfile.kind_of(path)


def duration(name: str, text: str | None) -> timedelta | None:
    """Read the value of a flag that takes only a duration."""
    from streamrules.data import times

    if text is None:
        return None
    span = times.rows_or_duration(name.removeprefix("--"), length(text))
    if not (span and isinstance(span, timedelta)):
        raise InputError(f"{name} must be a duration, such as 30d")
    return span


def pairs(name: str, texts: list[str] | None, example: str) -> dict[str, list[str]]:
    """Read the values of a flag that are each a name and a value. A name may come several times."""
    values: dict[str, list[str]] = {}
    for text in texts or ():
        key, _, value = map(str.strip, text.partition("="))
        if not (key and value) or key[-1] in "!<>":
            raise InputError(f"{name} needs a name and a value, as in {example}, not {text!r}")
        values.setdefault(key, []).append(value)
    return values


def check_plain_csv(path: Path | None) -> None:
    """Refuse a name that promises another format."""
    if path and path.suffix.lower() not in ("", ".csv", ".txt"):
        raise InputError(f"cannot write {path.name}: this output is plain CSV, so name it .csv")


def length(text: object) -> object:
    """Read a whole number as rows, and leave anything else to be checked as a duration."""
    try:
        return int(str(text))
    except ValueError:
        return text


def _typed(kind: Any, metavar: str | None, about: str, *names: str, **settings: Any) -> Any:
    """Return a flag together with its type, as the annotation of a parameter."""
    if kind in (_TEXTS, _NUMBERS):
        about += " Repeatable."
    return Annotated[kind, flag(metavar, about, *names, **settings)]


_TEXT = str | None
_TEXTS = list[str] | None
_NUMBERS = list[int] | None
_FLAGS = {
    "target": _typed(_TEXT, "COLUMN", "The column to predict; by default the last."),
    "task": Task,
    "positive": Positive,
    "drop": _typed(_TEXTS, "COLUMN", "Leave a column out."),
    "weight": _typed(_TEXT, "COLUMN", "A column of row weights."),
    "nominal": _typed(_TEXTS, "COLUMN", "A column of codes, kept as text."),
    "id": _typed(_TEXT, "COLUMN", "Names each row in the outputs."),
    "time": _typed(_TEXT, "COLUMN", "When each row was asked."),
    "label_time": _typed(_TEXT, "COLUMN", "When its label became known."),
    "delay": _typed(Any, "N|12h", "Labels arrive this late.", parser=length),
    "otherwise": Otherwise,
    "calendar": _typed(_TEXTS, "COLUMN", "Replace dates by hour, weekday and month."),
    "history": _typed(_TEXTS, "COLUMN", "A key, such as a customer, whose past rows are counted."),
    "outcomes": _typed(_TEXTS, "FILE", "The outcomes, by id, if they are kept apart."),
    "past": _typed(_TEXTS, "FILE", "Earlier rows, which count only towards the history."),
    "events": _typed(_TEXTS, "FILE", "What each key did, as in lines.csv or lines.csv:time=paid."),
    "key": _typed(_TEXTS, "COLUMN", "Ties a row to its events."),
    "windows": _typed(
        _TEXTS, "30d", "A time to count events over; by default 7, 30, 90, 365 days."
    ),
    "sort": _typed(bool, None, "Put the rows in order of time.", "--sort"),
    "shuffle": _typed(bool, None, "Put the rows in a random order.", "--shuffle"),
    "drifts": _typed(_NUMBERS, "ROW", "Where the source is known to drift."),
    "missing": _typed(_TEXTS, "TEXT", "A spelling of a missing value."),
    "time_format": _typed(_TEXT, "PATTERN", "Such as %d/%m/%Y; for numbers, s, d or excel."),
    "format": _typed(_TEXT, "NAME", "The file's format, if its name does not tell."),
    "separator": _typed(_TEXT, "CHAR", "Between cells; by default found in the header."),
    "decimal": _typed(str, "CHAR", "The decimal mark."),
    "thousands": _typed(_TEXT, "CHAR", "The thousands separator."),
    "encoding": _typed(str, "NAME", "The file's text encoding."),
    "skip": _typed(int, "N", "Pass over the first N lines."),
    "skip_lines": _typed(_NUMBERS, "N", "Pass over line N."),
    "header": _typed(
        bool | None, None, "Whether the first row holds names.", "--header/--no-header"
    ),
    "sheet": _typed(_TEXT, "NAME", "The sheet of an Excel file."),
}
_DEFAULTS = dict(delay=0, sort=False, shuffle=False, decimal=".", encoding="utf-8", skip=0)  # noqa: C408
ALL = tuple(_FLAGS)
FOR_A_FILE = ALL[ALL.index("missing") :]
FOR_SCORING = ("positive", "outcomes", "past", "events", "sort", *FOR_A_FILE)
FOR_A_LOG = tuple(name for name in ALL if name not in ("shuffle", "drifts"))


def flags(names: tuple[str, ...]) -> Callable[[_Command], _Command]:
    """Give these flags to a command, whose signature ends with `**_` to take them."""

    def with_flags(command: _Command) -> _Command:
        signature = inspect.signature(command, eval_str=True)
        parameters = list(signature.parameters.values())[:-1]
        kind = inspect.Parameter.KEYWORD_ONLY
        parameters += [
            inspect.Parameter(name, kind, default=_DEFAULTS.get(name), annotation=_FLAGS[name])
            for name in names
        ]
        vars(command)["__signature__"] = signature.replace(parameters=parameters)
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return command

    return with_flags


def companions(context: typer.Context) -> tuple[str, ...]:
    """Return the further files that are read, which no output may overwrite."""
    paths = [path for name in ("outcomes", "past") for path in context.params.get(name) or ()]
    if events := context.params.get("events"):
        from streamrules.readers.events import as_events

        paths += (path for table in as_events(events) for path in table.files)
    return tuple(paths)


def given(context: typer.Context, names: tuple[str, ...] = ALL) -> "ReadOptions":
    """Return the values of a command's flags for reading a source, checked."""
    from streamrules.readers.options import COMPANIONS, ReadOptions

    values = {name: context.params.get(name, ()) for name in names}
    keywords = {name: value for name, value in values.items() if value not in ((), [])}
    for name in filter(keywords.get, COMPANIONS):
        paths = tuple(map(Path, keywords[name]))
        keywords[name] = paths if paths[1:] else paths[0]
    if keywords.get("shuffle"):  # --seed has other uses, which need no file.
        keywords["seed"] = context.params["seed"]
    delay_source = context.get_parameter_source("delay")
    if keywords.get("delay") == 0 and delay_source and delay_source.name == "COMMANDLINE":
        keywords["delay"] = "0s"  # A plain 0 would mean that it was not given.
    return ReadOptions.from_keywords(**keywords)
