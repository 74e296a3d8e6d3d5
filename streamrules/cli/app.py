"""The `streamrules` program: its commands, and how it reports a user's mistake."""

import atexit
import gc
import importlib.util
import io
import os
import sys
import warnings
from typing import Annotated

import typer

import streamrules
from streamrules.cli import cards, catalogue, experiment, options, rules, serve, streams
from streamrules.errors import InputError, options_as_flags

USAGE_ERROR = 2
_OBJECTS_BETWEEN_COLLECTIONS = 100_000
"""Importing and compiling make millions of objects that last, so collect less often."""

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (
    *(streams.run, experiment.experiment, streams.generate, catalogue.catalogue, rules.rules),
    *(streams.snapshots, streams.features, cards.fit, cards.validate, cards.diff, cards.freeze),
    *(cards.predict, serve.live, serve.serve, serve.why, serve.backup, serve.token),
):
    name = "list" if command is catalogue.catalogue else command.__name__
    app.command(name, cls=options.Command, short_help=command.__doc__)(command)


@app.callback(invoke_without_command=True)
def _program(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Learn readable decision rules from drifting data streams.

    Compare learners with `run` and `experiment`. To go from raw events to a card that is signed and
    served, use `snapshots`, `fit` and `serve`.
    """
    if version or context.invoked_subcommand is None:
        print(streamrules.__version__ if version else context.get_help())
        raise typer.Exit


def main(arguments: list[str] | None = None) -> int:
    """Run a command, and return the exit status."""
    if arguments is None:
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        atexit.register(gc.freeze)
        _defer_import("river.stream")  # River's data sets import it, and it SciPy and SQLAlchemy.
    if isinstance(sys.stdout, io.TextIOWrapper):  # A name may be outside the terminal's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings(), options_as_flags():
            warnings.showwarning = _show_warning
            return int(app(arguments, "streamrules", standalone_mode=False) or 0)
    except BrokenPipeError:  # The reader has left, as `head` does; spare it the final flush too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except InputError as error:
        message = str(error)
    except OSError as error:
        message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
    except typer.TyperException as error:
        message = error.format_message()
        if "unexpected extra argument" in message:  # The shell has expanded a pattern.
            message += "; to read several files as one, put their pattern in quotes: 'logs/*.csv'"
    print("error:", " ".join(message.splitlines()), file=sys.stderr)
    return USAGE_ERROR


def _defer_import(name: str) -> None:
    """Make a submodule load when one of its names is first used, and not when it is imported."""
    if name in sys.modules or not (spec := importlib.util.find_spec(name)) or not spec.loader:
        return
    spec.loader = importlib.util.LazyLoader(spec.loader)
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    package, _, attribute = name.rpartition(".")
    setattr(sys.modules[package], attribute, module)


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    print("warning:", message, file=sys.stderr)
