"""Finds the model that tells voices apart. Speakers can be labelled without it, though less well.

So a fetch that fails stops no run, and it is tried again only by a command, once a day.
"""

import math
import time
from contextlib import suppress
from pathlib import Path

from ...errors import StreamersError
from .locate import voice_model
from .store import ModelProgress, cache_dir

_FAILED = "notes/voice-model-not-fetched-1"  # an empty file
_RETRY_SECONDS = 86_400

MISSING_VOICE_MODEL = (
    "the voice model could not be fetched, so a weaker method tells speakers apart. "
    "Try again with: streamgen models pull voice-model"
)


def voice_model_if_any(
    offline: bool = False, progress: ModelProgress | None = None, *, retries: bool = False
) -> Path | None:
    """The default voice model's path, or None if it is not stored and can't be fetched now.

    After a fetch has failed, only a caller who `retries` tries again, and no sooner than in a day.
    """
    may_fetch = not offline and not _has_failed_within(_RETRY_SECONDS if retries else math.inf)
    try:
        return voice_model(not may_fetch, progress)
    except StreamersError:
        if may_fetch:
            _note_failure()
        return None


def _has_failed_within(seconds: float) -> bool:
    try:
        return abs(time.time() - (cache_dir() / _FAILED).stat().st_mtime) < seconds
    except OSError:
        return False


def _note_failure() -> None:
    note = cache_dir() / _FAILED
    with suppress(OSError):
        note.parent.mkdir(parents=True, exist_ok=True)
        note.touch()
