"""Does llama.cpp compute the same on each device? The reference reads a token at a time."""

import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import gguf
import numpy as np

from ..hardware import usable_cores
from ..libllama import native
from ..libllama.ggml import Gpu
from ..trial import Trial, compare

_WIDTH, _TOKENS = 256, 48
_MATRICES = ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down")


def trials() -> list[Trial]:
    with tempfile.TemporaryDirectory() as folder:
        path = _write_model(Path(folder, "random.gguf"))
        expected = _logits(path, [], 1)
        places: dict[str, list[Gpu]] = {"cpu": []} | {gpu.name: [gpu] for gpu in native.gpus()}
        return [
            compare(name, partial(_logits, path, on, 40), expected) for name, on in places.items()
        ]


def _logits(path: Path, gpus: list[Gpu], step: int) -> Any:
    with closing(native.Context(native.LlamaModel(path, gpus), 1, 256, usable_cores())) as context:
        context.grow(256)
        for start in range(0, _TOKENS, step):
            tokens = list(range(_TOKENS))[start : start + step]
            context.decode([native.Run(0, start, tokens, 1)])
        return np.array(context.logits(len(tokens) - 1))


def _write_model(path: Path) -> Path:
    writer, random, kind = (
        gguf.GGUFWriter(path, "llama"),
        np.random.default_rng(0),
        gguf.GGMLQuantizationType.Q8_0,
    )
    writer.add_tokenizer_model("none")
    for size in ("vocab_size", "context_length", "embedding_length", "feed_forward_length"):
        getattr(writer, f"add_{size}")(_WIDTH)
    writer.add_block_count(1)
    writer.add_head_count(4)
    writer.add_layer_norm_rms_eps(1e-5)
    for name in ("token_embd", "output", *(f"blk.0.{each}" for each in _MATRICES)):
        matrix = random.normal(0, 0.06, (_WIDTH, _WIDTH)).astype(np.float32)
        writer.add_tensor(f"{name}.weight", gguf.quantize(matrix, kind), raw_dtype=kind)
    for name in ("output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"):
        writer.add_tensor(f"{name}.weight", np.ones(_WIDTH, np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
