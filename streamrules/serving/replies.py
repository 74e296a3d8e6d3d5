"""Answering the rows of a request, and showing them to the monitor."""

from typing import Any

import numpy as np

from streamrules.data.block import Block, Categorical, columns_of
from streamrules.errors import InputError
from streamrules.serving.answering import Answer, Answerer, as_answers
from streamrules.serving.messages import Refusing
from streamrules.serving.watching.monitor import Monitor

_SHORT_LIST = 40
"""Under this many, rows are quicker one by one than as a block."""


def reply(answers: Answerer, monitor: Monitor | None, rows: list[Any], now: Any) -> list[Answer]:
    """Return an answer for each row, after its id. If one is refused, the monitor sees none."""
    features = [row["x"] for row in rows]
    block, found = _as_block(answers, features) if len(rows) >= _SHORT_LIST else (None, [])
    if block is None:
        with Refusing("x") as at:
            for at.item, x in enumerate(features):
                found.append(answers.one(x))
    if monitor and rows:
        monitor.see(rows, block, found, now)
    return [
        {"id": row.get("id"), **own, "warnings": row.get("warnings", ())}
        for row, own in zip(rows, found, strict=True)
    ]


def block_of(rows: list[Any]) -> Block:
    return Block(columns_of(rows), Categorical(np.full(len(rows), -1), ()))


def _as_block(answers: Answerer, rows: list[Any]) -> tuple[Block | None, list[Answer]]:
    """Answer a long list at once. A faulty one is left, since row by row the fault is found."""
    try:
        found, explanations = answers.many(block := block_of(rows)), answers.explanations(block)
    except InputError:
        return None, []
    return block, as_answers(found, explanations, answers.classes)
