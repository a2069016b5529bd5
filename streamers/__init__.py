"""Streams text from local models, and turns token ids from any source into text.

Importing this loads only the standard library. An engine is loaded with the first model.
"""

import importlib
from typing import TYPE_CHECKING, Any

from .base_streamer import BaseStreamer
from .byte_level_streaming_decoder import ByteLevelStreamingDecoder
from .chat.messages import FunctionCall, Message
from .chunk import Chunk, Scores, Word
from .coalescing_streamer import DEFAULT_CHUNK_TOKENS, CoalescingStreamer
from .errors import (
    PromptTooLongError,
    RequestError,
    StreamersError,
    UnfinishedCallError,
    UnknownTokenError,
)
from .filters.chunking import is_unspaced
from .generation_listener import GenerationListener, TranscriptionListener
from .interrupt import Interrupt, Interrupted
from .languages import language_name
from .requests import GenerationRequest, TranscriptionRequest
from .streaming_decoder import StreamingDecoder
from .text_iterator_streamer import TextIteratorStreamer
from .text_streamer import TextStreamer
from .whisper_text_streamer import WhisperTextStreamer

if TYPE_CHECKING:
    from .backends.llama.generator import Generator
    from .backends.transcriber import Transcriber

__all__ = [
    "DEFAULT_CHUNK_TOKENS",
    "BaseStreamer",
    "ByteLevelStreamingDecoder",
    "Chunk",
    "CoalescingStreamer",
    "FunctionCall",
    "GenerationListener",
    "GenerationRequest",
    "Generator",
    "Interrupt",
    "Interrupted",
    "Message",
    "PromptTooLongError",
    "RequestError",
    "Scores",
    "StreamersError",
    "StreamingDecoder",
    "TextIteratorStreamer",
    "TextStreamer",
    "Transcriber",
    "TranscriptionListener",
    "TranscriptionRequest",
    "UnfinishedCallError",
    "UnknownTokenError",
    "WhisperTextStreamer",
    "Word",
    "is_unspaced",
    "language_name",
]
_BACKENDS = {"Generator": ".backends.llama.generator", "Transcriber": ".backends.transcriber"}


def __getattr__(name: str) -> Any:
    if name not in _BACKENDS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_BACKENDS[name], __name__), name)
