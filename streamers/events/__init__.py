"""The events of a request, and the listener that makes them."""

# Programs written for earlier releases may import these four classes from here.
from ..chunk import Chunk, Scores, Word
from ..generation_listener import TranscriptionListener
from .kinds import (
    Candidate,
    ChunkEnd,
    ChunkStart,
    End,
    Error,
    Event,
    FinishReason,
    Gap,
    Logprob,
    Notice,
    Partial,
    Progress,
    Prompt,
    Start,
    Text,
    Thinking,
    Token,
    ToolCall,
)
from .listener import EventListener

__all__ = [
    "Candidate",
    "Chunk",
    "ChunkEnd",
    "ChunkStart",
    "End",
    "Error",
    "Event",
    "EventListener",
    "FinishReason",
    "Gap",
    "Logprob",
    "Notice",
    "Partial",
    "Progress",
    "Prompt",
    "Scores",
    "Start",
    "Text",
    "Thinking",
    "Token",
    "ToolCall",
    "TranscriptionListener",
    "Word",
]
