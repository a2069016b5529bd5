"""Checks that llama.cpp computes the same on each device, for `streamgen info --check`.

A model of random weights reads some tokens in batches. The reference reads them one at a time.
"""

import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path

import gguf
import numpy as np
from numpy.typing import NDArray

from ..hardware import usable_cores
from ..trial import Trial, compare
from . import native
from .native import Gpu, guarded

_WIDTH = 256  # also the size of the vocabulary and of the context
_TOKENS = list(range(48))
_BATCH_TOKENS = 40
_MATRICES = ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down")


def self_check() -> list[Trial]:
    """Run a model of random weights on each device, and compare with the CPU."""
    devices: dict[str, list[Gpu]] = {"cpu": []} | {gpu.name: [gpu] for gpu in native.gpus()}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "random.gguf")
        _write_model(path)
        expected = _last_logits(path, [], batch_tokens=1)
        return [
            compare(name, partial(_on_device, path, gpus), expected)
            for name, gpus in devices.items()
        ]


def _on_device(path: Path, gpus: list[Gpu]) -> NDArray[np.float32]:
    return guarded(lambda: _last_logits(path, gpus, _BATCH_TOKENS))


def _last_logits(path: Path, gpus: list[Gpu], batch_tokens: int) -> NDArray[np.float32]:
    model = native.LlamaModel(path, gpus)
    with closing(native.Context(model, 1, _WIDTH, usable_cores())) as context:
        context.grow(_WIDTH)
        for start in range(0, len(_TOKENS), batch_tokens):
            tokens = _TOKENS[start : start + batch_tokens]
            context.decode([native.BatchPart(sequence=0, position=start, tokens=tokens, outputs=1)])
        return np.array(context.logits(len(tokens) - 1))


def _write_model(path: Path) -> None:
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(_WIDTH)
    writer.add_context_length(_WIDTH)
    writer.add_embedding_length(_WIDTH)
    writer.add_feed_forward_length(_WIDTH)
    writer.add_block_count(1)
    writer.add_head_count(4)
    writer.add_layer_norm_rms_eps(1e-5)
    random = np.random.default_rng(0)
    quant = gguf.GGMLQuantizationType.Q8_0
    for name in ("token_embd", "output", *(f"blk.0.{each}" for each in _MATRICES)):
        matrix = random.normal(0, 0.06, (_WIDTH, _WIDTH)).astype(np.float32)
        writer.add_tensor(f"{name}.weight", gguf.quantize(matrix, quant), raw_dtype=quant)
    for name in ("output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"):
        writer.add_tensor(f"{name}.weight", np.ones(_WIDTH, np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
