"""The rule table of CREA and IDRA, and look-up in it.

A rule's key has one value code per chosen feature, packed six to a word. Decision and potential
rules never overlap, so the one that covers a row is found by hashing the row's key, first as it is
and then blanked by each of the few `masks` that partial rules have. IDRA's general rules lie in the
same table, so that they are forgotten and evicted as the others are.
"""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from streamrules.arguments import check_range
from streamrules.data.schema import POOLED
from streamrules.jit.arrays import Flags, Floats, Ints, Records, enlarged
from streamrules.jit.bundle import derived
from streamrules.jit.compiling import direct, inlined, kernel
from streamrules.kernels.numeric import copy, count_below, fill
from streamrules.kernels.steps import LearnerState

Slots: TypeAlias = NDArray[np.int32]

CODE_BITS = 10
CODES_PER_WORD = 6
MISSING = POOLED + 1
ANY = 2**CODE_BITS - 1
"""Where a rule has no condition. All its bits are set, so that OR with a mask blanks a code."""
NONE = -1

_GENERAL_BIT = 1 << CODES_PER_WORD * CODE_BITS
"""Set in the key of a general rule, which a partial rule might otherwise share."""
_GOLDEN = 0x61C8864680B583EB
_HASH_BITS = 30


def words_for(n_features: int) -> int:
    """Return how many words the key of so many features takes."""
    return max(-(-n_features // CODES_PER_WORD), 1)


def packed(codes: Ints) -> Ints:
    """Pack value codes, as [rule, feature], into keys, as [rule, word]."""
    words = np.zeros((len(codes), words_for(codes.shape[1])), np.int64)
    for feature, column in enumerate(codes.T):
        words[:, feature // CODES_PER_WORD] |= column << feature % CODES_PER_WORD * CODE_BITS
    return words


def unpacked(key: list[int], n_features: int) -> list[int]:
    """Return the value code of each feature in a key."""
    codes = [word >> place * CODE_BITS & ANY for word in key for place in range(CODES_PER_WORD)]
    return codes[:n_features]


@inlined
def code_in(key: Ints, feature: int) -> int:
    """Return one feature's value code in a key."""
    return int(key[feature // CODES_PER_WORD] >> feature % CODES_PER_WORD * CODE_BITS & ANY)


@inlined
def _differs(stored: Ints, key: Ints) -> bool:
    word = 0
    while word < len(key) and stored[word] == key[word]:
        word += 1
    return word < len(key)


@inlined
def _hash(word: int) -> int:
    return (word * _GOLDEN >> (64 - _HASH_BITS)) & ((1 << _HASH_BITS) - 1)


@inlined
def slot_for(slots: Slots, keys: Ints, key: Ints) -> int:
    """Return the slot that holds the key, or the free one where it belongs."""
    mixed = _hash(int(key[0]))
    for word in range(1, len(key)):
        mixed = _hash(mixed + int(key[word]))
    slot = mixed * len(slots) >> _HASH_BITS
    while slots[slot] != NONE and _differs(keys[slots[slot]], key):
        slot = (slot + 1) & (len(slots) - 1)
    return slot


@kernel
def index_keys(slots: Slots, keys: Ints, count: int) -> None:
    """Fill a table of open addressing, whose length is a power of two, with the first keys."""
    for slot in range(len(slots)):
        slots[slot] = NONE
    for index in range(count):
        slots[slot_for(slots, keys, keys[index])] = index


RETIRED = -2
GENERAL = -3
RULE = np.dtype(
    [
        *((name, "f8") for name in ("weight", "covered", "right")),
        *(("parent", "i8"), ("mask", "i4"), ("decides", "?")),
    ],
    align=True,
)
"""`weight` is the sum of the rule's counts. `covered` and `right` are as in a `RuleTable`.

An auxiliary child has its partial rule as `parent`, a general rule GENERAL, and any other NONE.
A rule that has been replaced by its children is RETIRED, and keeps its place until room is needed.
`mask` is a row of `KeyedRules.masks`, and 0 unless the rule is partial.
"""
ID, BORN = range(2)

COUNTERS = np.dtype(
    [
        ("size", "i8"),  # rules stored
        ("deciding", "i8"),  # those among them that answer
        ("buffered", "i8"),  # warm-up rows held
        ("until_check", "i8"),  # rows; 0 for a table that does not learn
        ("watched", "i8"),  # whether to keep track of the next two
        ("advantage", "f8"),  # weight right since the last check, less the majority class's
        ("poor_checks", "i8"),
        ("checks", "i8"),  # made since the warm-up
        ("revised", "i8"),  # whether the check that is due has only its choice of rules left
        ("rows", "i8"),  # learned, in all warm-ups too
        ("next_id", "i8"),
    ]
)


class KeyedRules(LearnerState):
    """The rules of CREA or IDRA, or during a warm-up, the rows that they will be made from."""

    counters: Records
    class_counts: Floats
    columns: Ints  # the chosen features
    edges: Floats  # [feature, edge], padded with infinity to whole SPANs; NaN for a category
    seen: Flags  # [feature, value code]
    keys: Ints  # [rule, word]
    counts: Floats  # [rule, class]
    rules: Records
    origins: Ints  # [rule, (ID, BORN)]
    masks: Ints  # [mask, word]: ANY where not tested, otherwise 0; the first tests everything
    mask_users: Ints  # how many partial rules have each mask
    leading: Ints  # the chosen features that general rules test, best first
    earlier_counts: Floats  # [rule, period, class]: the counts before each period of a window
    earlier_class_counts: Floats  # [period, class]
    buffer: Floats  # [warm-up row, column]; the last two columns are label and weight

    @property
    def size(self) -> int:
        """The number of rules stored."""
        return int(self.counters["size"][0])

    def with_room(self, capacity: int) -> "KeyedRules":
        """Return a table that holds the same rules, with room for so many."""
        resized = {}
        for name in ("keys", "counts", "earlier_counts", "rules", "origins"):
            by_rule = getattr(self, name)
            resized[name] = enlarged(by_rule[:capacity], (capacity, *by_rule.shape[1:]))
        return self.replace(**resized)

    @derived
    def slots(self) -> Slots:
        """A hash table of the keys, mostly empty since a collision costs a mispredicted branch."""
        slots = np.empty(1 << (6 * len(self.keys)).bit_length(), np.int32)
        direct[index_keys](slots, self.keys, self.size)
        return slots

    @derived
    def general_masks(self) -> Ints:
        """What turns a row's key into that of each of its general rules, longest first."""
        codes = np.full((len(self.leading), len(self.columns)), ANY)
        for place, feature in enumerate(self.leading.tolist()):
            codes[: len(codes) - place, feature] = 0
        masks = packed(codes)
        masks[:, 0] |= _GENERAL_BIT
        return masks

    @derived
    def general(self) -> Slots:
        """Each full rule's general rules, longest first; NONE until a row has looked them up."""
        return np.full((len(self.keys), len(self.leading)), NONE, np.int32)

    @derived
    def places(self) -> Ints:
        """Where each chosen feature is in a row that has no others."""
        return self.columns.argsort().argsort()

    @derived
    def key(self) -> Ints:
        """The key of the located row."""
        return np.zeros(self.keys.shape[1], np.int64)

    @derived
    def blanked(self) -> Ints:
        """Scratch space for a key with a mask applied."""
        return np.zeros_like(self.key)

    @derived
    def chosen(self) -> Flags:
        """Scratch space for a check: whether each rule meets the criterion."""
        return np.zeros(len(self.keys), np.bool_)

    @derived
    def lengths(self) -> Slots:
        """How many conditions each rule has; 0 until they have been counted."""
        return np.zeros(len(self.keys), np.int32)

    @derived
    def matched(self) -> Ints:
        """The rule that covers the located row, and the one with exactly its key."""
        return np.zeros(2, np.int64)


def check_table(table: KeyedRules, categorical: Flags, bins: int) -> None:
    """Refuse a loaded table that would make a kernel index out of bounds."""
    counters, rules = table.counters[0], table.rules[: table.size]
    check_range("size", table.size, len(table.keys) + 1)
    check_range("keys", len(table.keys) + len(table.buffer), 2**30, 1)
    check_range("buffered", counters["buffered"], len(table.buffer) + 1)
    check_range("until_check", counters["until_check"], 2**62 + 1)
    check_range("parent", rules["parent"] - np.arange(len(rules)), 0, -(2**30))
    check_range("parent", rules["parent"], len(rules), GENERAL)
    check_range("leading", table.leading, len(table.columns))
    check_range("keys", table.keys[: table.size, 0][rules["parent"] == RETIRED], 0, NONE)
    general_keys = table.keys[: table.size, 0][rules["parent"] == GENERAL]
    check_range("keys", general_keys // _GENERAL_BIT, 2, 1)
    check_range("mask", rules["mask"], len(table.masks))
    users = np.bincount(rules["mask"], minlength=len(table.masks))
    if table.mask_users.tolist() != [0, *users[1:].tolist()]:
        raise ValueError("'mask_users' does not match the rules")
    edges = table.edges[~categorical[table.columns]]
    if np.isnan(edges).any() or (edges[:, bins - 1 :] != np.inf).any():
        raise ValueError("'edges' does not match bins")
    held = table.buffer[: counters["buffered"]]
    check_range("buffer", held[:, -2], len(table.class_counts))
    check_range("buffer", np.nan_to_num(held[:, :-2][:, categorical]), POOLED + 1)


@inlined
def value_code(edges: Floats, value: float) -> int:
    """Return a value's code in a key: its bin, its category or MISSING."""
    if np.isnan(value):
        return MISSING
    if np.isnan(edges[0]):
        return int(value)
    return count_below(edges, value)


@inlined
def _write_key(table: KeyedRules, row: Floats) -> None:
    places = table.places if len(row) == len(table.columns) else table.columns
    for word in range(len(table.key)):
        first, bits = word * CODES_PER_WORD, 0
        for feature in range(first, min(first + CODES_PER_WORD, len(table.columns))):
            code = value_code(table.edges[feature], row[places[feature]])
            bits |= code << (feature - first) * CODE_BITS
        table.key[word] = bits


@inlined
def find_blanked(table: KeyedRules, key: Ints, mask: Ints) -> int:
    """Leave a key with a mask applied in `table.blanked`. Return the rule that has it, or NONE."""
    for word in range(len(key)):
        table.blanked[word] = key[word] | mask[word]
    return int(table.slots[slot_for(table.slots, table.keys, table.blanked)])


@inlined
def _partial_rule(table: KeyedRules) -> int:
    rule = NONE
    for mask in range(1, len(table.masks)):
        if rule == NONE and table.mask_users[mask] > 0:
            rule = find_blanked(table, table.key, table.masks[mask])
    return rule


@inlined
def locate(table: KeyedRules, row: Floats) -> None:
    """Find the rule that covers a row, and leave it in `table.matched`."""
    _write_key(table, row)
    exact = table.slots[slot_for(table.slots, table.keys, table.key)]
    if exact == NONE:
        rule = _partial_rule(table)
    else:
        parent = table.rules[exact]["parent"]
        rule = exact if parent == NONE else parent
    table.matched[0], table.matched[1] = rule, exact


@inlined
def add(table: KeyedRules, key: Ints, parent: int) -> int:
    """Store a rule that has counted nothing yet."""
    counters = table.counters[0]
    index: int = counters["size"]
    table.origins[index, ID], table.origins[index, BORN] = counters["next_id"], counters["rows"]
    counters["size"] += 1
    counters["next_id"] += 1
    for word in range(len(key)):
        table.keys[index, word] = key[word]
    fill(table.counts[index], 0.0)
    for period in range(len(table.earlier_class_counts)):
        fill(table.earlier_counts[index, period], 0.0)
    rule = table.rules[index]
    rule["weight"], rule["parent"], rule["mask"], rule["decides"] = 0.0, parent, 0, False
    rule["covered"] = rule["right"] = 0.0
    table.slots[slot_for(table.slots, table.keys, key)] = index
    return index


@kernel
def count_conditions(table: KeyedRules) -> int:
    """Return how many conditions the deciding rules have. A range with two ends is two."""
    count = 0
    for index in range(table.counters[0]["size"]):
        decides = table.rules[index]["decides"]
        for feature in range(len(table.columns) * (decides & (table.lengths[index] == 0))):
            code, edges = code_in(table.keys[index], feature), table.edges[feature]
            has_two_ends = 0 < code < len(edges) and np.isfinite(edges[code])
            table.lengths[index] += int(code != ANY) + int(has_two_ends)
        count += table.lengths[index] * decides
    return count


@kernel
def remove(table: KeyedRules, doomed: Flags, moved_to: Ints) -> None:
    """Drop rules, keeping the order of the rest. A child that outlives its parent stands alone."""
    size = deciding = 0
    for index in range(len(doomed)):
        for level in range(len(table.leading)):
            table.general[index, level] = NONE
        table.lengths[index] = 0
        moved_to[index] = NONE if doomed[index] else size
        if doomed[index]:
            mask = table.rules[index]["mask"]
            table.mask_users[mask] -= int(mask > 0)
            continue
        for word in range(table.keys.shape[1]):
            table.keys[size, word] = table.keys[index, word]
        copy(table.counts[index], table.counts[size])
        for period in range(len(table.earlier_class_counts)):
            copy(table.earlier_counts[index, period], table.earlier_counts[size, period])
        old, new = table.rules[index], table.rules[size]
        new["parent"] = old["parent"] if old["parent"] < 0 else moved_to[old["parent"]]
        new["weight"], new["mask"], new["decides"] = old["weight"], old["mask"], old["decides"]
        new["covered"], new["right"] = old["covered"], old["right"]
        for field in (ID, BORN):
            table.origins[size, field] = table.origins[index, field]
        deciding += int(new["decides"])
        size += 1
    table.counters[0]["size"], table.counters[0]["deciding"] = size, deciding
    index_keys(table.slots, table.keys, size)
