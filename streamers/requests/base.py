"""What both kinds of request have."""

import json
import math
import os
from dataclasses import dataclass
from typing import Self, TypedDict

from ..errors import RequestError
from ..filters.chunking import Chunking, chunker_for

_RANGES = {
    "max_tokens": (0, math.inf),
    "thinking_budget": (0, math.inf),
    "temperature": (0, math.inf),
    "top_k": (0, math.inf),
    "top_p": (0, 1),
    "min_p": (0, 1),
    "repeat_penalty": (0.01, math.inf),
    "frequency_penalty": (-2, 2),
    "presence_penalty": (-2, 2),
    "logprobs": (0, 100),
    "start": (0, 1e9),
    "end": (0, 1e9),
    "until_silence": (0.1, 1e9),
    "beam_size": (1, math.inf),
}


@dataclass(frozen=True, kw_only=True)
class Request:
    chunk: Chunking = "word"
    special: bool = False
    index: int | None = None
    """Given to each of its events."""

    def __post_init__(self) -> None:
        chunker_for(self.chunk)
        for name, (lowest, highest) in _RANGES.items():
            value = getattr(self, name, None)
            if value is not None and not (lowest <= value <= highest and math.isfinite(value)):
                raise RequestError(f"{name} must be from {lowest} to {highest}, not {value}", name)

    def to_json(self) -> str:
        return json.dumps(vars(self), default=os.fspath)

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        return cls(**json.loads(text))

    def _set(self, name: str, value: object) -> None:
        """Put a field in its normal form, while the request is being made."""
        object.__setattr__(self, name, value)


class SharedOptions(TypedDict, total=False):
    chunk: Chunking
    special: bool
    index: int | None
