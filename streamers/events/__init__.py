"""The events of a request, and the listener that makes them."""

from typing import TYPE_CHECKING

from ..lazy import names_from
from .kinds import (
    Candidate,
    ChunkEnd,
    ChunkStart,
    End,
    Error,
    Event,
    FinishReason,
    Gap,
    Heading,
    Logprob,
    Notice,
    Partial,
    Passage,
    Progress,
    Prompt,
    Start,
    Text,
    Thinking,
    Token,
    ToolCall,
)

if TYPE_CHECKING:
    from .listener import EventListener
else:
    __getattr__ = names_from(__name__, {".listener": "EventListener"})

__all__ = [
    "Candidate",
    "ChunkEnd",
    "ChunkStart",
    "End",
    "Error",
    "Event",
    "EventListener",
    "FinishReason",
    "Gap",
    "Heading",
    "Logprob",
    "Notice",
    "Partial",
    "Passage",
    "Progress",
    "Prompt",
    "Start",
    "Text",
    "Thinking",
    "Token",
    "ToolCall",
]
