"""`streamrules why`, `backup` and `token`, the commands that go with a service."""

import shutil
import sys
import tempfile
import warnings
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from streamrules.cli import options
from streamrules.errors import InputError
from streamrules.files import replacing, sole_writer

_ATTEMPTS = 20


def why(
    store: Annotated[Path, typer.Argument(help="The file of `serve --store`.")],
    id: Annotated[str, typer.Argument(help="The id of a row that was asked.")],
) -> None:
    """Say how a decision was made, by which version, and what came of it."""
    from streamrules.serving import database
    from streamrules.serving.store import schema
    from streamrules.serving.store.decisions import accounts

    if not store.exists():
        raise InputError(f"no such file: {store}")
    if not database.is_database(store):
        raise InputError(f"{store} is not a store of `streamrules serve`")
    with database.snapshot(store) as sql:
        print(*accounts(sql, schema.terms_of(sql, store), id), sep="\n\n\n")


def backup(
    source: Annotated[Path, typer.Argument(help="A store, or a model file.")],
    output: Annotated[Path, typer.Option(metavar="FILE", help="Where to write the copy.")],
) -> None:
    """Copy a store or a served model into one whole file, even while the service runs."""
    from streamrules.serving import database

    options.check_outputs(output, inputs=(source, f"{source}.journal", f"{source}-wal"))
    with sole_writer(output):
        for part in (f"{output}-wal", f"{output}.journal"):
            if Path(part).exists():
                raise InputError(
                    f"{part} is part of the file that {output} would replace; move both"
                )
        if database.is_database(source):
            database.copy(source, output)
        else:
            _back_up_model(source, output)
    print(f"Wrote {output}", file=sys.stderr)


def token(
    file: Annotated[Path, typer.Argument(help="The file for `serve --tokens`, new or not.")],
    name: Annotated[str, typer.Argument(help="A person or a program.")],
    role: Annotated[list[str], typer.Option(metavar="client|viewer|approver", help="Repeatable.")],
) -> None:
    """Print a new token for a caller of the service, and keep only its hash."""
    from streamrules.serving import tokens

    options.check_outputs(file)
    print(tokens.add(file, name, role))


def _back_up_model(source: Path, output: Path) -> None:
    """Replay a copy of the journal on a copy of the model, as a restart would."""
    from streamrules.cli import models
    from streamrules.serving import database
    from streamrules.serving.engine import ServiceOptions
    from streamrules.serving.learning.files import journal_path
    from streamrules.serving.starting import open_engine

    models.open_model(source)
    with tempfile.TemporaryDirectory(dir=output.parent) as folder:
        copy, journal_file = Path(folder, source.name), journal_path(source)
        for _ in range(_ATTEMPTS):
            content = source.read_bytes()
            with database.snapshot(journal_file) if journal_file.exists() else nullcontext() as sql:
                if source.read_bytes() == content:  # No checkpoint came between the two.
                    copy.write_bytes(content)
                    if sql:
                        database.write_copy(sql, journal_path(copy))
                    break
        else:
            raise InputError(f"{source} is saved too often to be copied; raise --checkpoint-every")
        model = models.open_model(copy)
        with warnings.catch_warnings(action="ignore"):  # The service has given them.
            open_engine(copy, model, ServiceOptions()).end_journal()
        with replacing(output) as draft:
            shutil.copyfile(copy, draft)
            shutil.copymode(source, draft)
