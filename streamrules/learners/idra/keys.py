"""A rule's key: one value code per chosen feature, packed six to a word, and look-up by key."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from streamrules.data.schema import POOLED
from streamrules.jit.arrays import Ints
from streamrules.jit.compiling import inlined, kernel

Slots: TypeAlias = NDArray[np.int32]

CODE_BITS = 10
CODES_PER_WORD = 6
MISSING = POOLED + 1
ANY = 2**CODE_BITS - 1
"""Where a rule has no condition. All its bits are set, so that OR with a mask blanks a code."""
NONE = -1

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
