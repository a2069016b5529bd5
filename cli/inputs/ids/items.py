"""What a reader of ids gives."""

import re
from dataclasses import dataclass
from typing import Any

Ids = Any
"""A list of ints, or a NumPy row of them."""


@dataclass(frozen=True)
class RowEnd:
    """The ids so far are one sequence. The next are decoded on their own."""


@dataclass(frozen=True)
class ModelNamed:
    """A `start` event says whose ids follow."""

    name: str


@dataclass(frozen=True)
class ChunkStarts:
    """A `chunk_start` event says what time the next opening timestamp stands for."""

    seconds: float


Item = Ids | RowEnd | ModelNamed | ChunkStarts

ID_KEYS = ("input_ids", "tokens", "token_ids", "ids")
_OTHER = "type|position|pos|index|score|prob|logprob|count|length|shape|size|offset|stop|seed"
_OTHER += "|overflowing"
_NOT_IDS = re.compile(rf"(?i)mask|(?<![a-z])({_OTHER})s?(?![a-z])")
MAX_DEPTH = 200
MAX_FIELD_CHARACTERS = 16_000_000
"""Of a quoted string, or a row of a table."""
MAX_WORD_CHARACTERS = 4096
"""Of a number or a bare word."""


def may_name_ids(key: str) -> bool:
    """False for what is plainly something else, such as a mask or a shape."""
    return not _NOT_IDS.search(key)


def names_ids(key: str) -> bool:
    return "_".join(key.lower().replace("-", " ").split()) in (*ID_KEYS, "sequences", "output_ids")
