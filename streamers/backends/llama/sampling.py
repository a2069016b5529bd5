"""Sampling settings: the caller's, else the model's own, else llama.cpp's."""

import math
import os

from .native import Model, Sampler

# name: (GGUF key, llama.cpp's default, lowest, highest)
_SETTINGS = {
    "temperature": ("temp", 0.8, 0.0, math.inf),
    "top_k": ("top_k", 40, 0, math.inf),
    "top_p": ("top_p", 0.95, 0.0, 1.0),
    "min_p": ("min_p", 0.05, 0.0, 1.0),
    "repeat_penalty": ("penalty_repeat", 1.0, 0.01, math.inf),
}


def make_sampler(
    model: Model, prompt: list[int], seed: int | None, **given: float | None
) -> Sampler:
    values = {}
    for name, (key, default, lowest, highest) in _SETTINGS.items():
        value = given[name]
        if value is None:
            value = max(lowest, float(model.metadata(f"general.sampling.{key}") or default))
        elif not (lowest <= value <= highest and math.isfinite(value)):
            raise ValueError(f"{name} must be from {lowest} to {highest}, not {value}")
        values[name] = value
    top_k = int(values.pop("top_k"))
    seed = int.from_bytes(os.urandom(4)) if seed is None else seed
    return Sampler(model, prompt, top_k=top_k, seed=seed, **values)
