"""Streams text from local models, and turns token ids from any source into text.

Importing this loads only the standard library. An engine is loaded with the first model.
"""

from typing import TYPE_CHECKING

from .chat.messages import FunctionCall, Message, Picture
from .chunk import Chunk, Scores, Word
from .errors import (
    NoVisionError,
    PromptTooLongError,
    RequestError,
    StreamersError,
    TextTooLongError,
    UnfinishedCallError,
    UnknownTokenError,
)
from .filters.chunking import is_unspaced
from .interrupt import Interrupt, Interrupted
from .lazy import names_from
from .requests import GenerationRequest, TranscriptionRequest

if TYPE_CHECKING:
    from .backends.llama.embedder import Embedder
    from .backends.llama.generator import Generator
    from .backends.transcriber import Transcriber
    from .base_streamer import BaseStreamer
    from .byte_level_streaming_decoder import ByteLevelStreamingDecoder
    from .coalescing_streamer import DEFAULT_CHUNK_TOKENS, CoalescingStreamer
    from .generation_listener import GenerationListener, TranscriptionListener
    from .languages import language_name
    from .pictures import read_picture
    from .streaming_decoder import StreamingDecoder
    from .text_iterator_streamer import TextIteratorStreamer
    from .text_streamer import TextStreamer
    from .whisper_text_streamer import WhisperTextStreamer
else:  # a command whose model is in the resident process needs none of these
    __getattr__ = names_from(
        __name__,
        {
            ".backends.llama.embedder": "Embedder",
            ".backends.llama.generator": "Generator",
            ".backends.transcriber": "Transcriber",
            ".base_streamer": "BaseStreamer",
            ".byte_level_streaming_decoder": "ByteLevelStreamingDecoder",
            ".coalescing_streamer": "DEFAULT_CHUNK_TOKENS CoalescingStreamer",
            ".generation_listener": "GenerationListener TranscriptionListener",
            ".languages": "language_name",
            ".pictures": "read_picture",
            ".streaming_decoder": "StreamingDecoder",
            ".text_iterator_streamer": "TextIteratorStreamer",
            ".text_streamer": "TextStreamer",
            ".whisper_text_streamer": "WhisperTextStreamer",
        },
    )

__all__ = [
    "DEFAULT_CHUNK_TOKENS",
    "BaseStreamer",
    "ByteLevelStreamingDecoder",
    "Chunk",
    "CoalescingStreamer",
    "Embedder",
    "FunctionCall",
    "GenerationListener",
    "GenerationRequest",
    "Generator",
    "Interrupt",
    "Interrupted",
    "Message",
    "NoVisionError",
    "Picture",
    "PromptTooLongError",
    "RequestError",
    "Scores",
    "StreamersError",
    "StreamingDecoder",
    "TextIteratorStreamer",
    "TextStreamer",
    "TextTooLongError",
    "Transcriber",
    "TranscriptionListener",
    "TranscriptionRequest",
    "UnfinishedCallError",
    "UnknownTokenError",
    "WhisperTextStreamer",
    "Word",
    "is_unspaced",
    "language_name",
    "read_picture",
]
