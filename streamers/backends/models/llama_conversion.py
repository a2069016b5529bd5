"""A transformers Llama checkpoint as a GGUF file, a tensor at a time."""

import math
from pathlib import Path
from typing import Any

import gguf
import numpy as np

from ...errors import StreamersError
from ..libllama import native
from .checkpoint import Checkpoint, read_json
from .llama_vocabulary import add_vocabulary

_TYPES = {
    "F32": gguf.GGMLQuantizationType.F32,
    "F16": gguf.GGMLQuantizationType.F16,
    "BF16": gguf.GGMLQuantizationType.BF16,
}


class LlamaConversion:
    """Making one reads and checks all but the weights. `write` needs those too."""

    def __init__(self, folder: Path, quant: str) -> None:
        if quant not in native.QUANTS:
            raise StreamersError(
                f"can't convert to {quant}. Choose from {', '.join(native.QUANTS)}."
            )
        self._folder = folder
        self._quant = quant
        config = self._config = read_json(folder / "config.json")
        if config.get("hidden_act", "silu") != "silu":
            raise ValueError(f"its activation is {config['hidden_act']}, not silu")
        if "quantization_config" in config:
            raise ValueError("its weights are already quantized")
        self._heads = config["num_attention_heads"]
        self._kv_heads = config.get("num_key_value_heads") or self._heads
        self._head_size = config.get("head_dim") or config["hidden_size"] // self._heads
        self._writer = gguf.GGUFWriter(None, "llama")
        self._add_shape()
        self._rope_factors = self._add_rope()
        self._add_sampling()
        add_vocabulary(self._writer, folder, config["vocab_size"])

    def write(self, scratch: Path, out: Path) -> None:
        checkpoint, writer = Checkpoint(self._folder), self._writer
        known = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, self._config["num_hidden_layers"])
        names = [name for name in checkpoint.shapes if not name.endswith("rotary_emb.inv_freq")]
        for name in names:
            shape = checkpoint.shapes[name]
            target = known.get_name(name, try_suffixes=(".weight", ".bias"))
            if target is None or checkpoint.dtypes[name] not in _TYPES:
                raise ValueError(f"its tensor {name} is not one of a Llama model's")
            kind = _TYPES["F32" if len(shape) == 1 else checkpoint.dtypes[name]]
            size = math.prod(shape) * gguf.GGML_QUANT_SIZES[kind][1]
            writer.add_tensor_info(target, shape, np.dtype(np.float32), size, kind)
        factors = self._rope_factors
        if factors is not None:
            writer.add_tensor_info(
                "rope_freqs.weight", factors.shape, factors.dtype, factors.nbytes
            )
        exact = scratch / "exact.gguf"
        try:
            writer.write_header_to_file(exact)
            writer.write_kv_data_to_file()
            writer.write_ti_data_to_file()
            for name in names:
                writer.write_tensor_data(self._rearranged(name, checkpoint[name]))
            if factors is not None:
                writer.write_tensor_data(factors)
        finally:
            writer.close()
        native.quantize(exact, out, self._quant)

    def _rearranged(self, name: str, tensor: Any) -> Any:
        """RoPE pairs the two halves of a head in transformers, and neighbours in llama.cpp."""
        if ".q_proj." in name or ".k_proj." in name:
            halves = tensor.reshape(-1, 2, self._head_size // 2, *tensor.shape[1:])
            tensor = halves.swapaxes(1, 2).reshape(tensor.shape)
        return tensor.astype(np.float32) if tensor.ndim == 1 else tensor.view(np.uint8)

    def _add_shape(self) -> None:
        config, writer = self._config, self._writer
        writer.add_vocab_size(config["vocab_size"])
        writer.add_context_length(config["max_position_embeddings"])
        writer.add_embedding_length(config["hidden_size"])
        writer.add_feed_forward_length(config["intermediate_size"])
        writer.add_block_count(config["num_hidden_layers"])
        writer.add_head_count(self._heads)
        writer.add_head_count_kv(self._kv_heads)
        writer.add_key_length(self._head_size)
        writer.add_value_length(self._head_size)
        writer.add_layer_norm_rms_eps(config["rms_norm_eps"])

    def _add_rope(self) -> Any:
        """Add the settings. Llama 3's scaling is a tensor instead, which is returned."""
        rope = self._config.get("rope_parameters") or self._config.get("rope_scaling") or {}
        base = float(rope.get("rope_theta") or self._config.get("rope_theta", 10_000))
        self._writer.add_rope_freq_base(base)
        self._writer.add_rope_dimension_count(self._head_size)
        kind = rope.get("rope_type") or rope.get("type", "default")
        if kind == "llama3":
            frequencies = base ** -(np.arange(0, self._head_size, 2) / self._head_size)
            turns = rope["original_max_position_embeddings"] * frequencies / (2 * math.pi)
            kept = np.interp(turns, [rope["low_freq_factor"], rope["high_freq_factor"]], [0, 1])
            return (1 / (kept + (1 - kept) / rope["factor"])).astype(np.float32)
        if kind == "linear":
            self._writer.add_rope_scaling_type(gguf.RopeScalingType.LINEAR)
            self._writer.add_rope_scaling_factor(rope["factor"])
        elif kind != "default":
            raise ValueError(f"its rope scaling is {kind}, which this converter does not know")
        return None

    def _add_sampling(self) -> None:
        stated = read_json(self._folder / "generation_config.json")
        for theirs, ours in (
            ("temperature", "temp"),
            ("top_k", "top_k"),
            ("top_p", "top_p"),
            ("min_p", "min_p"),
            ("repetition_penalty", "penalty_repeat"),
        ):
            if stated.get(theirs) is not None:
                getattr(self._writer, f"add_sampling_{ours}")(stated[theirs])
