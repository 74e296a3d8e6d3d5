"""Reading the body of `/outcomes`, in which a faulty item refuses only itself."""

import csv
import io
from typing import Any

from streamrules.errors import InputError, listing
from streamrules.logs.recipe import Recipe
from streamrules.readers.formats.delimited import likeliest_separator
from streamrules.serving import messages
from streamrules.serving.messages import Fault, FieldError, Message

_KEYS = ("id", "y", "time")


def checked(item: Any) -> Message:
    if isinstance(item, dict) and "fault" in item and isinstance(item["fault"], InputError):
        raise item["fault"]
    if not isinstance(item, dict) or not {"id", "y"} <= item.keys():
        raise InputError('an outcome must be an object with "id" and "y"')
    if item["y"] is None:
        raise InputError("a label is needed, as text, a boolean or a number")
    return messages.messages_in(item, _KEYS)[0]


def of_csv(content: bytes, recipe: Recipe) -> list[Message]:
    """Read a CSV whose columns have the recipe's names, or else those of the JSON."""
    try:
        text = content.decode("utf-8-sig")
        separator = likeliest_separator(text.lstrip().partition("\n")[0], ".")
        rows = [
            row
            for row in csv.reader(io.StringIO(text, newline=""), delimiter=separator, strict=True)
            if any(row)
        ]
    except (UnicodeError, csv.Error) as error:
        raise FieldError("", f"the body is no CSV in UTF-8: {error}", Fault.MALFORMED) from None
    header, places = [name.strip() for name in rows[0]] if rows else [], {}
    for key, own in zip(_KEYS, (recipe.id, recipe.target, recipe.label_time), strict=True):
        # In the log, the column of this name is the time of the row.
        names = [own] if key == "time" and key == recipe.time else [own, key]
        if found := [header.index(name) for name in names if name in header]:
            places[key] = found[0]
        elif key != "time":
            raise FieldError(
                "", f"the CSV needs the column {own or key!r}, but has {listing(header) or 'none'}"
            )
    return [_item(row, places, len(header)) for row in rows[1:]]


def _item(row: list[str], places: dict[str, int], n_columns: int) -> Message:
    item: Message = {
        key: row[at].strip() for key, at in places.items() if at < len(row) and row[at].strip()
    }
    if len(row) < n_columns or any(row[n_columns:]):
        item["fault"] = InputError(f"the line has {len(row)} cells, but the header has {n_columns}")
    return {"y": None, **item}
