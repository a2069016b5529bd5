"""Sampling settings: the caller's, else the model's own, else llama.cpp's."""

import os
from typing import Any

from ...requests import GenerationRequest
from ..libllama.native import LlamaModel, Sampler

# name: (GGUF key, llama.cpp's default, lowest)
_SETTINGS = {
    "temperature": ("temp", 0.8, 0),
    "top_k": ("top_k", 40, 0),
    "top_p": ("top_p", 0.95, 0),
    "min_p": ("min_p", 0.05, 0),
    "repeat_penalty": ("penalty_repeat", 1.0, 0.01),
}


def make_sampler(model: LlamaModel, prompt: list[int], request: GenerationRequest) -> Sampler:
    values: dict[str, Any] = {}
    for name, (key, default, lowest) in _SETTINGS.items():
        own = max(lowest, float(model.metadata(f"general.sampling.{key}") or default))
        values[name] = own if getattr(request, name) is None else getattr(request, name)
    seed = int.from_bytes(os.urandom(4)) if request.seed is None else request.seed
    penalties = values.pop("repeat_penalty"), request.frequency_penalty, request.presence_penalty
    top_k = int(min(values.pop("top_k"), model.vocabulary_size))
    return Sampler(model, prompt, top_k=top_k, penalties=penalties, seed=seed, **values)
