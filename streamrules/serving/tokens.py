"""Who may do what: a CSV of names, roles and the hashes of their tokens."""

import csv
import hashlib
import io
import re
import secrets
from pathlib import Path
from typing import NamedTuple

from streamrules import arguments
from streamrules.errors import InputError
from streamrules.files import write_text

CLIENT, VIEWER, APPROVER = ROLES = ("client", "viewer", "approver")
_HEADER = ["name", "role", "sha256"]


class Caller(NamedTuple):
    """A person or a program that has a token."""

    name: str
    roles: frozenset[str]


def digest(token: bytes) -> str:
    """Return a token's hash. A quick one will do, since a token is long and random."""
    return hashlib.sha256(token.strip()).hexdigest()


def read(path: Path) -> dict[str, Caller]:
    """Return the caller of each hash. An approver is a viewer too."""
    callers: dict[str, Caller] = {}
    for number, row in enumerate(_rows(path), 2):
        name, listed, hashed = [*map(str.strip, row), "", ""][:3]
        line, hashed = f"{path}, line {number}", hashed.lower()
        roles = {arguments.one_of(f"{line}: a role", role, *ROLES) for role in listed.split()}
        if not (name and roles and re.fullmatch("[0-9a-f]{64}", hashed)):
            raise InputError(
                f"{line}: it needs a name, a role and the SHA-256 of a token; "
                "`streamrules token` writes such lines"
            )
        if hashed in callers:
            raise InputError(f"{line}: {name} has the token of {callers[hashed].name}")
        callers[hashed] = Caller(name, frozenset(roles | {VIEWER} if APPROVER in roles else roles))
    if not callers:
        raise InputError(f"{path} names nobody; add a caller with `streamrules token`")
    return callers


def add(path: Path, name: str, roles: list[str]) -> str:
    """Make a token for a caller, in the place of any that they had, and return it."""
    if not name.strip() or not name.isprintable() or name[0] in "=+-@":
        raise InputError(f"{name!r} cannot be the name of a caller")
    roles = [arguments.one_of("--role", role, *ROLES) for role in roles]
    rows = [row for row in (_rows(path) if path.exists() else ()) if row[0] != name]
    token, text = secrets.token_hex(24), io.StringIO()
    csv.writer(text).writerows([_HEADER, *rows, [name, " ".join(roles), digest(token.encode())]])
    write_text(path, text.getvalue())
    return token


def _rows(path: Path) -> list[list[str]]:
    try:
        rows = [row for row in csv.reader(path.read_text("utf-8-sig").splitlines()) if any(row)]
    except (UnicodeError, csv.Error) as error:
        raise InputError(f"{path} is no CSV in UTF-8: {error}") from None
    if rows and [cell.strip().lower() for cell in rows[0]] != _HEADER:
        raise InputError(f"{path} must begin with the line {','.join(_HEADER)}")
    return rows[1:]
