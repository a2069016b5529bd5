"""Wraps llama.cpp's C API in Python classes. It changes often, so no other folder calls it."""

from .context import MAX_OUTPUTS, MAX_SEQUENCES, BatchPart, Context, rounded_size, saved_tokens
from .embedding import POOLED_AT_ONCE, PoolingContext
from .library import VERSION, Gpu, features, gpus, guarded, recording_log
from .model import (
    ALL_LAYERS,
    QUANTS,
    DamagedModelError,
    LlamaModel,
    Logits,
    quantize,
    should_repack,
    tensors_of,
)
from .sampling import Distribution, Grammar, Sampler, TokenScore
from .tokenizer import GgufTokenizer
from .vision import EncodedTile, Projector, RawTile

__all__ = [
    "ALL_LAYERS",
    "MAX_OUTPUTS",
    "MAX_SEQUENCES",
    "POOLED_AT_ONCE",
    "QUANTS",
    "VERSION",
    "BatchPart",
    "Context",
    "DamagedModelError",
    "Distribution",
    "EncodedTile",
    "GgufTokenizer",
    "Gpu",
    "Grammar",
    "LlamaModel",
    "Logits",
    "PoolingContext",
    "Projector",
    "RawTile",
    "Sampler",
    "TokenScore",
    "features",
    "gpus",
    "guarded",
    "quantize",
    "recording_log",
    "rounded_size",
    "saved_tokens",
    "should_repack",
    "tensors_of",
]
