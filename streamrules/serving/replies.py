"""These have moved to `answering`."""

from typing import Any

from streamrules.serving import answering

block_of = answering.block_of
reply: Any = answering.reply
