"""Converts a transformers checkpoint of the Llama family to a GGUF file, a tensor at a time."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

from ....errors import StreamersError
from ...llama import native
from ..checkpoint import Checkpoint, read_json
from ..names import K_QUANT, NARROW_QUANT
from ..projectors import CONVERTED_PROJECTOR
from .llama_vocabulary import add_vocabulary
from .projector import TENSOR_PREFIXES, VISION_ARCHITECTURES, ProjectorConversion

_TENSOR_TYPES = {
    "F32": gguf.GGMLQuantizationType.F32,
    "F16": gguf.GGMLQuantizationType.F16,
    "BF16": gguf.GGMLQuantizationType.BF16,
}
_KNOWN_YARN_SETTINGS = (
    "rope_type",
    "type",
    "rope_theta",
    "factor",
    "original_max_position_embeddings",
)
_DEFAULT_SLIDING_WINDOW = 4096
_K_BLOCK = 256  # a K-quant stores a row in blocks of this many weights
_NO_ROPE_INTERVAL = 4  # llama.cpp takes every fourth layer of a SmolLM3 to have no RoPE

_TensorRows = tuple[str, slice]
"""The name of a tensor in the checkpoint, and which of its rows are meant."""


@dataclass(frozen=True)
class Architecture:
    """How one of transformers' model types maps to llama.cpp."""

    target: gguf.MODEL_ARCH
    pairs_neighbours: bool
    """Whether llama.cpp's RoPE pairs neighbours, where transformers' pairs a head's two halves."""
    default_rope_base: int = 10_000


ARCHITECTURES = {
    "llama": Architecture(gguf.MODEL_ARCH.LLAMA, pairs_neighbours=True),
    "mistral": Architecture(gguf.MODEL_ARCH.LLAMA, pairs_neighbours=True),
    "qwen2": Architecture(gguf.MODEL_ARCH.QWEN2, pairs_neighbours=False),
    "qwen3": Architecture(gguf.MODEL_ARCH.QWEN3, pairs_neighbours=False),
    "smollm3": Architecture(
        gguf.MODEL_ARCH.SMOLLM3, pairs_neighbours=True, default_rope_base=2_000_000
    ),
    "granite": Architecture(gguf.MODEL_ARCH.GRANITE, pairs_neighbours=True),
    # Granite 4 names this type even where it has neither experts nor Mamba layers.
    "granitemoehybrid": Architecture(gguf.MODEL_ARCH.GRANITE, pairs_neighbours=True),
}


class LlamaConversion:
    """Converts one checkpoint, in two steps.

    Making the object reads and checks everything but the weights, so that a model can be refused
    before they are downloaded. `write` needs the weights too. With no `quant`, it chooses one.
    A model that can see gets a projector beside it.
    """

    def __init__(self, folder: Path, quant: str = "") -> None:
        if quant and quant not in native.QUANTS:
            choices = ", ".join(native.QUANTS)
            raise StreamersError(f"can't convert to {quant}. Choose from {choices}.")
        config = read_json(folder / "config.json")
        self._projector = None
        if config["model_type"] in VISION_ARCHITECTURES:
            self._projector = ProjectorConversion(folder, quant)
            config = {"model_type": "llama", **config["text_config"]}
        _check_supported(config)
        self._folder = folder
        self._config = config
        self._heads = config["num_attention_heads"]
        self._head_size = config.get("head_dim") or config["hidden_size"] // self._heads
        self._feed_forward = config.get("shared_intermediate_size") or config["intermediate_size"]
        widths = (config["hidden_size"], self._heads * self._head_size, self._feed_forward)
        allows_k_quant = all(width % _K_BLOCK == 0 for width in widths)
        self.quant = quant or (K_QUANT if allows_k_quant else NARROW_QUANT)
        self._architecture = ARCHITECTURES[config["model_type"]]
        self._writer = gguf.GGUFWriter(None, gguf.MODEL_ARCH_NAMES[self._architecture.target])
        self._extra_tensors: dict[str, NDArray[np.float32]] = {}  # that the checkpoint lacks
        self._add_shape()
        self._add_rope()
        if self._architecture.target == gguf.MODEL_ARCH.GRANITE:
            self._add_multipliers()
        self._add_sampling()
        add_vocabulary(self._writer, folder, config["vocab_size"])

    def write(self, scratch: Path, out: Path) -> None:
        """Write the weights unchanged into `scratch`, and have llama.cpp quantize that to `out`."""
        writer = self._writer
        checkpoint = Checkpoint(self._folder)
        sources = _tensor_sources(checkpoint)
        self._describe_tensors(checkpoint, sources)
        exact = scratch / "exact.gguf"
        try:
            writer.write_header_to_file(exact)
            writer.write_kv_data_to_file()
            writer.write_ti_data_to_file()
            for name, (stored_name, rows) in sources.items():
                writer.write_tensor_data(self._rearranged(name, checkpoint[stored_name][rows]))
            for tensor in self._extra_tensors.values():
                writer.write_tensor_data(tensor)
        finally:
            writer.close()
        native.quantize(exact, out, self.quant)
        if self._projector:
            self._projector.write(out.with_name(CONVERTED_PROJECTOR))

    def _describe_tensors(self, checkpoint: Checkpoint, sources: dict[str, _TensorRows]) -> None:
        layers = self._config["num_hidden_layers"]
        gguf_names = gguf.get_tensor_name_map(self._architecture.target, layers)
        for name, (stored_name, rows) in sources.items():
            row_count, *row_shape = checkpoint.shapes[stored_name]
            shape = [len(range(row_count)[rows]), *row_shape]
            dtype = checkpoint.dtypes[stored_name]
            gguf_name = gguf_names.get_name(name, try_suffixes=(".weight", ".bias"))
            if gguf_name is None or dtype not in _TENSOR_TYPES:
                raise ValueError(f"its tensor {name} is not one that this architecture has")
            kind = _TENSOR_TYPES["F32" if len(shape) == 1 else dtype]
            _block_size, value_bytes = gguf.GGML_QUANT_SIZES[kind]
            size = math.prod(shape) * value_bytes
            self._writer.add_tensor_info(gguf_name, shape, np.dtype(np.float32), size, kind)
        for name, tensor in self._extra_tensors.items():
            self._writer.add_tensor_info(name, tensor.shape, tensor.dtype, tensor.nbytes)

    def _rearranged(self, name: str, tensor: NDArray[Any]) -> NDArray[Any]:
        """The tensor as llama.cpp wants it: a vector in float32, and a matrix as its raw bytes."""
        if self._architecture.pairs_neighbours and (".q_proj." in name or ".k_proj." in name):
            halves = tensor.reshape(-1, 2, self._head_size // 2, *tensor.shape[1:])
            tensor = halves.swapaxes(1, 2).reshape(tensor.shape)
        return tensor.astype(np.float32) if tensor.ndim == 1 else tensor.view(np.uint8)

    def _add_shape(self) -> None:
        config = self._config
        writer = self._writer
        writer.add_vocab_size(config["vocab_size"])
        writer.add_context_length(_context_length(config))
        writer.add_embedding_length(config["hidden_size"])
        writer.add_feed_forward_length(self._feed_forward)
        writer.add_block_count(config["num_hidden_layers"])
        writer.add_head_count(self._heads)
        writer.add_head_count_kv(config.get("num_key_value_heads") or self._heads)
        writer.add_key_length(self._head_size)
        writer.add_value_length(self._head_size)
        writer.add_layer_norm_rms_eps(config["rms_norm_eps"])

    def _add_rope(self) -> None:
        config = self._config
        writer = self._writer
        rope = config.get("rope_parameters") or config.get("rope_scaling") or {}
        default_base = self._architecture.default_rope_base
        base = float(rope.get("rope_theta") or config.get("rope_theta", default_base))
        writer.add_rope_freq_base(base)
        writer.add_rope_dimension_count(self._head_size)
        scaling = rope.get("rope_type") or rope.get("type", "default")
        is_known_yarn = "factor" in rope and all(key in _KNOWN_YARN_SETTINGS for key in rope)
        if scaling == "llama3" and self._architecture.target == gguf.MODEL_ARCH.LLAMA:
            self._extra_tensors["rope_freqs.weight"] = _llama3_factors(rope, base, self._head_size)
        elif scaling == "linear":
            writer.add_rope_scaling_type(gguf.RopeScalingType.LINEAR)
            writer.add_rope_scaling_factor(rope["factor"])
        elif scaling == "yarn" and is_known_yarn:
            writer.add_rope_scaling_type(gguf.RopeScalingType.YARN)
            writer.add_rope_scaling_factor(rope["factor"])
            length = rope.get("original_max_position_embeddings", config["max_position_embeddings"])
            writer.add_rope_scaling_orig_ctx_len(length)
        elif scaling != "default":
            raise ValueError(f"its rope scaling is {scaling}, which this converter does not know")

    def _add_multipliers(self) -> None:
        config = self._config
        self._writer.add_embedding_scale(config.get("embedding_multiplier", 1.0))
        self._writer.add_attention_scale(config.get("attention_multiplier", 1.0))
        self._writer.add_residual_scale(config.get("residual_multiplier", 1.0))
        self._writer.add_logit_scale(config.get("logits_scaling", 1.0))

    def _add_sampling(self) -> None:
        """Carry over the sampling settings that the model's makers recommend."""
        stated = read_json(self._folder / "generation_config.json")
        adders = {
            "temperature": self._writer.add_sampling_temp,
            "top_k": self._writer.add_sampling_top_k,
            "top_p": self._writer.add_sampling_top_p,
            "min_p": self._writer.add_sampling_min_p,
            "repetition_penalty": self._writer.add_sampling_penalty_repeat,
        }
        for setting, add in adders.items():
            if stated.get(setting) is not None:
                add(stated[setting])


def _tensor_sources(checkpoint: Checkpoint) -> dict[str, _TensorRows]:
    """Say where each tensor is, by its name in a Llama. Granite 4 keeps two of them in one."""
    sources: dict[str, _TensorRows] = {}
    for name, shape in checkpoint.shapes.items():
        if "shared_mlp.input_linear" in name:
            half = shape[0] // 2
            for part, rows in (("gate", slice(half)), ("up", slice(half, None))):
                sources[name.replace("shared_mlp.input_linear", f"mlp.{part}_proj")] = name, rows
        elif name.startswith("model.text_model."):
            sources[name.replace("text_model.", "")] = name, slice(None)
        elif name.startswith(TENSOR_PREFIXES):
            continue  # it is the projector's
        elif not name.endswith("rotary_emb.inv_freq"):
            sources[name.replace("shared_mlp.output_linear", "mlp.down_proj")] = name, slice(None)
    return sources


def _check_supported(config: dict[str, Any]) -> None:
    """Refuse what llama.cpp would load, and then run wrongly."""
    if config.get("hidden_act", "silu") != "silu":
        raise ValueError(f"its activation is {config['hidden_act']}, not silu")
    if "quantization_config" in config:
        raise ValueError("its weights are already quantized")
    if config["model_type"] == "granitemoehybrid":
        kinds = set(config.get("layer_types") or ["mamba"])
        if kinds - {"attention", "full_attention"} or config.get("num_local_experts", 8):
            raise ValueError("it has Mamba layers or experts, which this converter does not know")
        if config.get("position_embedding_type") != "rope":
            raise ValueError("it has no RoPE")
    if config["model_type"] == "smollm3":
        layers = range(1, config["num_hidden_layers"] + 1)
        if flags := config.get("no_rope_layers"):  # despite the name, 1 means that it has RoPE
            without_rope = [layer for layer in layers if not flags[layer - 1]]
        else:
            interval = config.get("no_rope_layer_interval", _NO_ROPE_INTERVAL)
            without_rope = [layer for layer in layers if layer % interval == 0]
        if without_rope != [layer for layer in layers if layer % _NO_ROPE_INTERVAL == 0]:
            raise ValueError("its layers without RoPE are not every fourth")


def _context_length(config: dict[str, Any]) -> int:
    """llama.cpp has no sliding window for these. Within the window, that makes no difference."""
    length: int = config["max_position_embeddings"]
    slides = config.get("use_sliding_window", config["model_type"] == "mistral")
    window: int | None = config.get("sliding_window", _DEFAULT_SLIDING_WINDOW)
    return min(length, window) if slides and window else length


def _llama3_factors(rope: dict[str, Any], base: float, head_size: int) -> NDArray[np.float32]:
    """Llama 3's scaling, as a divisor for each frequency.

    Those that turn many times within the original context are kept, those that turn few times are
    slowed by the whole factor, and those between are blended.
    """
    frequencies = base ** -(np.arange(0, head_size, 2) / head_size)
    turns = rope["original_max_position_embeddings"] * frequencies / (2 * math.pi)
    kept = np.interp(turns, [rope["low_freq_factor"], rope["high_freq_factor"]], [0, 1])
    return np.asarray(1 / (kept + (1 - kept) / rope["factor"]), np.float32)
