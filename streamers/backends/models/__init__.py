"""Turns a model's name into a file on this machine, by downloading, converting and storing it.

Start with `locate.py`. It asks `store.py` for the model, and has `builder.py` make a missing one.
"""

from .catalog import Stored, remove, stored
from .encoder import Encoder
from .locate import chat_model, pull, speaker_model, speech_model, tokenizer, whisper_model
from .names import DEFAULT_CHAT_MODEL
from .progress import ModelProgress
from .store import cache_dir
from .stored_prompts import forget_prompts

__all__ = [
    "DEFAULT_CHAT_MODEL",
    "Encoder",
    "ModelProgress",
    "Stored",
    "cache_dir",
    "chat_model",
    "forget_prompts",
    "pull",
    "remove",
    "speaker_model",
    "speech_model",
    "stored",
    "tokenizer",
    "whisper_model",
]
