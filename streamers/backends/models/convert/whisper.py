"""Converts a transformers Whisper checkpoint to a CTranslate2 model, in float16.

CTranslate2 describes a model as a tree of "specs", whose attributes are set to the weights.
"""

import shutil
from pathlib import Path
from typing import Any

import numpy as np
from ctranslate2.specs import WhisperSpec
from numpy.typing import NDArray

from ..checkpoint import Checkpoint, read_json
from ..tokenizer_files import load_tokenizer, timestamp_tokens

# CTranslate2 fuses each of these groups of projections into one layer.
_SELF_ATTENTION = [["q_proj", "k_proj", "v_proj"], ["out_proj"]]
_CROSS_ATTENTION = [["q_proj"], ["k_proj", "v_proj"], ["out_proj"]]


def convert_whisper(checkpoint: Checkpoint, out: Path) -> None:
    config = checkpoint.config
    layers = config["decoder_layers"]
    heads = config["decoder_attention_heads"]
    spec = WhisperSpec(config["encoder_layers"], config["encoder_attention_heads"], layers, heads)
    fill_weights(spec, checkpoint)
    tokens = _tokens(checkpoint.folder / "tokenizer.json", config["vocab_size"])
    spec.register_vocabulary(tokens)

    stated = config | read_json(checkpoint.folder / "generation_config.json")
    spec.config.suppress_ids = stated.get("suppress_tokens") or []
    spec.config.suppress_ids_begin = stated.get("begin_suppress_tokens") or []
    first_language = tokens.index("<|startoftranscript|>") + 1
    spec.config.lang_ids = list(range(first_language, tokens.index("<|translate|>")))
    later_heads = [(layer, head) for layer in range(layers // 2, layers) for head in range(heads)]
    spec.config.alignment_heads = stated.get("alignment_heads") or later_heads

    spec.validate()
    spec.optimize("float16")
    spec.save(str(out))
    shutil.copyfile(checkpoint.folder / "tokenizer.json", out / "tokenizer.json")


def fill_weights(spec: WhisperSpec, checkpoint: Any) -> None:
    """Set all of the weights. `checkpoint` is a `Checkpoint`, or gives tensors as one does."""
    weights = _Weights(checkpoint)
    for side, half in (("encoder", spec.encoder), ("decoder", spec.decoder)):
        half.position_encodings.encodings = weights.tensor(f"{side}.embed_positions.weight")
        weights.fill_norm(half.layer_norm, f"{side}.layer_norm")
        for index, layer in enumerate(half.layer):
            name = f"{side}.layers.{index}"
            weights.fill_attention(layer.self_attention, f"{name}.self_attn", _SELF_ATTENTION)
            if side == "decoder":
                weights.fill_attention(layer.attention, f"{name}.encoder_attn", _CROSS_ATTENTION)
            weights.fill_linear(layer.ffn.linear_0, [f"{name}.fc1"])
            weights.fill_linear(layer.ffn.linear_1, [f"{name}.fc2"])
            weights.fill_norm(layer.ffn.layer_norm, f"{name}.final_layer_norm")
    weights.fill_linear(spec.encoder.conv1, ["encoder.conv1"])
    weights.fill_linear(spec.encoder.conv2, ["encoder.conv2"])
    spec.decoder.embeddings.weight = weights.tensor("decoder.embed_tokens.weight")
    if "proj_out.weight" in checkpoint.shapes:
        spec.decoder.projection.weight = checkpoint["proj_out.weight"].astype(np.float16)
    else:  # the output shares the embeddings
        spec.decoder.projection.weight = spec.decoder.embeddings.weight


def _tokens(tokenizer_json: Path, size: int) -> list[str]:
    """Every token in order. The timestamps come last, and a tokenizer.json may leave them out."""
    tokenizer = load_tokenizer(tokenizer_json)
    first_timestamp = tokenizer.token_to_id("<|notimestamps|>") + 1
    tokens = [tokenizer.id_to_token(token_id) for token_id in range(first_timestamp)]
    return tokens + timestamp_tokens(size - first_timestamp)


class _Weights:
    """Copies a checkpoint's tensors, by transformers' names, into the parts of a spec."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self._checkpoint = checkpoint

    def tensor(self, name: str) -> NDArray[np.float16]:
        return self._checkpoint[f"model.{name}"].astype(np.float16)

    def fill_linear(self, spec: Any, names: list[str]) -> None:
        """Stack the named layers into one. A key projection has no bias, so it gets zeros."""
        spec.weight = np.concatenate([self.tensor(f"{name}.weight") for name in names])
        zeros = np.zeros(len(spec.weight) // len(names), np.float16)
        spec.bias = np.concatenate(
            [zeros if name.endswith("k_proj") else self.tensor(f"{name}.bias") for name in names]
        )

    def fill_norm(self, spec: Any, name: str) -> None:
        spec.gamma = self.tensor(f"{name}.weight")
        spec.beta = self.tensor(f"{name}.bias")

    def fill_attention(self, spec: Any, name: str, groups: list[list[str]]) -> None:
        for linear, projections in zip(spec.linear, groups, strict=True):
            self.fill_linear(linear, [f"{name}.{projection}" for projection in projections])
        self.fill_norm(spec.layer_norm, f"{name}_layer_norm")
