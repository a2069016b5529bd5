"""Chooses the model for a question that has a picture, when none was named."""

import logging
from contextlib import suppress

from .hub_cache import cached_gguf
from .locate import chat_model
from .lookup import stored_entry, stored_under_another_name
from .names import parse_name
from .projectors import VISION_MODELS, projector_beside
from .store import ModelProgress

log = logging.getLogger(__name__)


def default_vision_model(offline: bool = False, progress: ModelProgress | None = None) -> str:
    """The name of the best one that is here. If none is, one is fetched."""
    for model in VISION_MODELS:
        if _is_here(model):
            return model
    from .hub import RefusedError  # it imports the hub's client, which is slow

    best, second = VISION_MODELS
    with suppress(RefusedError):
        if projector_beside(chat_model(best, offline, progress)):
            return best
    log.warning("%s can't be had with its projector, so %s will see instead", best, second)
    chat_model(second, offline, progress)
    return second


def _is_here(model: str) -> bool:
    name = parse_name(model)
    entry = stored_entry(name, "chat") or stored_under_another_name(name)
    path = entry.path if entry else cached_gguf(name)
    return path is not None and projector_beside(path) is not None
