"""The rule table of CREA and IDRA, and look-up in it.

A rule is a row of `keys`: one value code per chosen feature, or ANY where it has no condition.
Rules never overlap, so the one that covers a row is found by hashing the row's codes, first as
they are and then blanked by each of the few `masks` that partial rules have.
"""

from typing import NamedTuple

import numpy as np

from streamrules.core.arrays import Flags, Floats, Ints, Records
from streamrules.core.compiled import inlined, kernel
from streamrules.core.numeric import count_below
from streamrules.core.schema import POOLED

ANY = -1
MISSING = POOLED + 1
NONE = -1

RULE = np.dtype([("parent", "i8"), ("mask", "i4"), ("decides", "?")], align=True)
"""An auxiliary child has its partial rule as `parent`; any other rule has NONE.

`mask` is a row of `Table.masks`, and 0 unless the rule is partial.
"""

CLOCK = np.dtype(
    [
        ("size", "i8"),  # rules stored
        ("deciding", "i8"),  # decision rules among them
        ("buffered", "i8"),  # warm-up rows held
        ("until_check", "i8"),  # rows; 0 for a table that does not learn
        ("watched", "i8"),  # whether to keep track of the next two
        ("advantage", "f8"),  # weight right since the last check, less the majority class's
        ("poor_checks", "i8"),
    ]
)


class Table(NamedTuple):
    clock: Records
    class_counts: Floats
    columns: Ints  # the chosen features
    edges: Floats  # [feature, edge], padded with infinity to 2^n - 1; NaN for a categorical feature
    seen: Flags  # [feature, value code]
    keys: Ints  # [rule, feature]
    counts: Floats  # [rule, class]
    rules: Records
    masks: Flags  # [mask, feature]: True where tested; the first tests everything
    mask_users: Ints  # how many partial rules have each mask
    slots: Ints  # open addressing; the length is a power of two
    key: Ints  # scratch, left at 0: the located row
    found: Ints  # scratch: the rule that covers it, and the one with exactly its key
    buffer: Floats  # [warm-up row, column]; the last two columns are label and weight


@inlined
def _value_code(edges: Floats, value: float) -> int:
    if np.isnan(value):
        return MISSING
    if np.isnan(edges[0]):
        return int(value)
    return count_below(edges, value)


@inlined
def _slot(table: Table, key: Ints, mask: Flags) -> int:
    """Return the slot that holds the masked key, or the free one where it belongs."""
    mixed = 0
    for feature in range(len(key)):
        code = int(key[feature]) if mask[feature] else ANY
        mixed = ((mixed + code + 2) * 0x5BD1E995) & 0xFFFFFFFF
        mixed ^= mixed >> 15
    slot = mixed & (len(table.slots) - 1)
    while table.slots[slot] != NONE and not _matches(table.keys[table.slots[slot]], key, mask):
        slot = (slot + 1) & (len(table.slots) - 1)
    return slot


@inlined
def _matches(stored: Ints, key: Ints, mask: Flags) -> bool:
    differences = 0
    for feature in range(len(key)):
        differences |= stored[feature] ^ (key[feature] if mask[feature] else ANY)
    return differences == 0


@inlined
def locate(table: Table, row: Floats) -> None:
    for feature in range(len(table.columns)):
        table.key[feature] = _value_code(table.edges[feature], row[table.columns[feature]])
    rule = exact = table.slots[_slot(table, table.key, table.masks[0])]
    if exact == NONE:
        for mask in range(1, len(table.masks)):
            if rule == NONE and table.mask_users[mask] > 0:
                rule = table.slots[_slot(table, table.key, table.masks[mask])]
    else:
        parent = table.rules[exact]["parent"]
        rule = exact if parent == NONE else parent
    table.found[0], table.found[1] = rule, exact


@inlined
def clear_scratch(table: Table) -> None:
    for feature in range(len(table.key)):
        table.key[feature] = 0
    table.found[0] = table.found[1] = 0


@inlined
def add(table: Table, parent: int) -> int:
    """Store a rule for the located row."""
    index: int = table.clock[0]["size"]
    table.clock[0]["size"] += 1
    for feature in range(len(table.key)):
        table.keys[index, feature] = table.key[feature]
    for label in range(table.counts.shape[1]):
        table.counts[index, label] = 0.0
    rule = table.rules[index]
    rule["parent"], rule["mask"], rule["decides"] = parent, 0, False
    table.slots[_slot(table, table.key, table.masks[0])] = index
    return index


@kernel
def reindex(table: Table) -> None:
    for slot in range(len(table.slots)):
        table.slots[slot] = NONE
    for index in range(table.clock[0]["size"]):
        table.slots[_slot(table, table.keys[index], table.masks[0])] = index


@kernel
def remove(table: Table, doomed: Flags, moved_to: Ints) -> None:
    """Drop rules, keeping the order of the rest. A child that outlives its parent stands alone."""
    size = deciding = 0
    for index in range(len(doomed)):
        moved_to[index] = NONE if doomed[index] else size
        if doomed[index]:
            mask = table.rules[index]["mask"]
            table.mask_users[mask] -= int(mask > 0)
            continue
        for feature in range(table.keys.shape[1]):
            table.keys[size, feature] = table.keys[index, feature]
        for label in range(table.counts.shape[1]):
            table.counts[size, label] = table.counts[index, label]
        old, new = table.rules[index], table.rules[size]
        new["parent"] = NONE if old["parent"] == NONE else moved_to[old["parent"]]
        new["mask"], new["decides"] = old["mask"], old["decides"]
        deciding += int(new["decides"])
        size += 1
    table.clock[0]["size"], table.clock[0]["deciding"] = size, deciding
    reindex(table)
