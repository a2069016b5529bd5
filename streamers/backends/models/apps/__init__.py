"""Finds the models that ollama and LM Studio have stored. We only ever read their folders."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from ..names import PREFERRED_QUANTS
from . import lm_studio, ollama
from .model import AppModel

__all__ = ["AppModel", "app_models", "named", "projector_of", "with_part"]


def app_models() -> list[AppModel]:
    """All of them, each under the first of its names that no other has."""
    models = ollama.models() + lm_studio.models()
    uses = Counter(name for model in models for name in set(map(str.lower, model.names)))
    return [
        replace(model, names=sorted(model.names, key=lambda name: uses[name.lower()] > 1))
        for model in models
    ]


def named(name: str) -> list[AppModel]:
    """The models that have this whole name. Of several quantizations, a usual one is preferred."""
    models = [model for model in app_models() if model.answers_to(name)]
    for quant in PREFERRED_QUANTS:
        if preferred := [model for model in models if model.quant == quant]:
            return preferred
    return models


def with_part(part: str, kinds: Collection[str]) -> list[AppModel]:
    """The usable models of these kinds that have `part` in their listed name, in any case."""
    part = part.strip().lower()
    having = [model for model in app_models() if part and part in model.name.lower()]
    return [model for model in having if model.path and model.kind in kinds]


def projector_of(path: Path) -> Path | None:
    """The file with which one of these models sees pictures, if it has one."""
    for model in app_models():
        if model.path == path and model.projector:
            return model.projector
    return None
