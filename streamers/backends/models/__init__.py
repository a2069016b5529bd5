"""From a model's name to a file on this machine: download, convert and store."""

from .catalog import Stored, remove, stored
from .locate import pull, tokenizer
from .names import DEFAULT_CHAT_MODEL
from .progress import ModelProgress
from .store import cache_dir

__all__ = [
    "DEFAULT_CHAT_MODEL",
    "ModelProgress",
    "Stored",
    "cache_dir",
    "pull",
    "remove",
    "stored",
    "tokenizer",
]
