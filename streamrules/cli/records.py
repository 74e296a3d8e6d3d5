"""`streamrules why`, `backup` and `token`, the commands that go with a service."""

import contextlib
import shutil
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Annotated

import typer

from streamrules.cli import options
from streamrules.errors import InputError

_ATTEMPTS = 20


def why(
    store: Annotated[Path, typer.Argument(help="The file of `serve --store`.")],
    id: Annotated[str, typer.Argument(help="The id of a row that was asked.")],
) -> None:
    """Say how a decision was made, by which version, and what came of it."""
    from streamrules.serving import database
    from streamrules.serving.store import schema
    from streamrules.serving.store.why import accounts

    if not database.is_database(store):
        raise InputError(
            f"{store} is not a store of `streamrules serve`"
            if store.exists()
            else f"no such file: {store}"
        )
    with database.snapshot(store) as sql:
        print(*accounts(sql, schema.terms_of(sql, store), id), sep="\n\n\n")


def backup(
    source: Annotated[Path, typer.Argument(help="A store, or a model file.")],
    output: Annotated[Path, typer.Option(metavar="FILE", help="Where to write the copy.")],
) -> None:
    """Copy a store or a served model into one whole file, even while the service runs."""
    from streamrules.files import sole_writer
    from streamrules.serving import database

    options.check_outputs(output, inputs=(source, f"{source}.journal", f"{source}-wal"))
    with sole_writer(output):
        if left := [own for own in (f"{output}-wal", f"{output}.journal") if Path(own).exists()]:
            raise InputError(
                f"{left[0]} is part of the file that {output} would replace; move both"
            )
        (database.copy if database.is_database(source) else _back_up_model)(source, output)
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
    from streamrules.files import replacing
    from streamrules.serving import database
    from streamrules.serving.engine import Engine, Policy
    from streamrules.serving.learning import journal
    from streamrules.serving.learning.files import ModelFiles

    models.open_model(source)
    with tempfile.TemporaryDirectory(dir=output.parent) as folder:
        twin, own = Path(folder, source.name), journal.path_for(source)
        for _ in range(_ATTEMPTS):
            with contextlib.ExitStack() as stack:
                content = source.read_bytes()
                sql = stack.enter_context(database.snapshot(own)) if own.exists() else None
                if source.read_bytes() == content:  # No checkpoint came between the two.
                    twin.write_bytes(content)
                    if sql:
                        database.write_copy(sql, journal.path_for(twin))
                    break
        else:
            raise InputError(f"{source} is saved too often to be copied; raise --checkpoint-every")
        files = ModelFiles(twin, *models.open_model(twin))
        with warnings.catch_warnings(action="ignore"):  # The service has given them.
            Engine(files, Policy(files.saved.get("max_waiting", 100_000))).end_journal()
        with replacing(output) as draft:
            shutil.copyfile(twin, draft)
            shutil.copymode(source, draft)
