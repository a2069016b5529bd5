"""Turns a model's name into a file on this machine, by downloading, converting and storing it.

Start with `locate.py`. It asks `store.py` for the model, and has `builder.py` make a missing one.
"""

from typing import TYPE_CHECKING

from ...lazy import names_from

__all__ = [
    "DEFAULT_CHAT_MODEL",
    "DEFAULT_EMBEDDING_MODEL",
    "Encoder",
    "ModelProgress",
    "Stored",
    "cache_dir",
    "chat_model",
    "default_vision_model",
    "embedding_model",
    "forget_prompts",
    "pull",
    "remove",
    "speaker_model",
    "speech_model",
    "stored",
    "stored_by_other_apps",
    "tokenizer",
    "voice_model",
    "whisper_model",
]

__getattr__ = names_from(
    __name__,
    {
        ".catalog": "Stored remove stored stored_by_other_apps",
        ".encoder": "Encoder",
        ".locate": "chat_model embedding_model pull speaker_model speech_model tokenizer "
        "voice_model whisper_model",
        ".names": "DEFAULT_CHAT_MODEL DEFAULT_EMBEDDING_MODEL",
        ".store": "ModelProgress cache_dir",
        ".stored_prompts": "forget_prompts",
        ".vision_default": "default_vision_model",
    },
)

if TYPE_CHECKING:
    from .catalog import Stored, remove, stored, stored_by_other_apps
    from .encoder import Encoder
    from .locate import (
        chat_model,
        embedding_model,
        pull,
        speaker_model,
        speech_model,
        tokenizer,
        voice_model,
        whisper_model,
    )
    from .names import DEFAULT_CHAT_MODEL, DEFAULT_EMBEDDING_MODEL
    from .store import ModelProgress, cache_dir
    from .stored_prompts import forget_prompts
    from .vision_default import default_vision_model
