"""Converts a BERT that sentence-transformers saved to a GGUF file, with its pooling."""

import json
from pathlib import Path
from typing import Any

import gguf
import numpy as np

from ....errors import StreamersError
from ...llama import native
from ..checkpoint import MODULES, POOLING, SENTENCE_SETTINGS, Checkpoint, read_json

_DEFAULT_QUANT = "F16"
_KNOWN_MODULES = ("Transformer", "Pooling", "Normalize")
_POOLING_TYPES = {
    "mean": gguf.PoolingType.MEAN,
    "mean_tokens": gguf.PoolingType.MEAN,
    "cls": gguf.PoolingType.CLS,
    "cls_token": gguf.PoolingType.CLS,
}
_UNUSED_TENSORS = ("pooler.", "cls.", "embeddings.position_ids")
_WORD_START = "\u2581"  # llama.cpp marks the pieces that start a word, and BERT the others


class BertConversion:
    """Making the object checks all but the weights, as with `LlamaConversion`."""

    def __init__(self, folder: Path, quant: str = "") -> None:
        if quant and quant not in native.QUANTS:
            choices = ", ".join(native.QUANTS)
            raise StreamersError(f"can't convert to {quant}. Choose from {choices}.")
        self.quant = quant or _DEFAULT_QUANT
        self._folder = folder
        self._writer = gguf.GGUFWriter(None, gguf.MODEL_ARCH_NAMES[gguf.MODEL_ARCH.BERT])
        config = read_json(folder / "config.json")
        _check_supported(config, folder)
        self._writer.add_pooling_type(_pooling_type(folder))
        self._add_shape(config)
        self._add_vocabulary(config["vocab_size"])

    def write(self, scratch: Path, out: Path) -> None:
        """Write the weights unchanged into `scratch`, and have llama.cpp quantize that to `out`."""
        writer = self._writer
        checkpoint = Checkpoint(self._folder)
        layers = checkpoint.config["num_hidden_layers"]
        gguf_names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.BERT, layers)
        for stored_name in checkpoint.shapes:
            name = stored_name.removeprefix("bert.")
            if name.startswith(_UNUSED_TENSORS):
                continue
            gguf_name = gguf_names.get_name(name, try_suffixes=(".weight", ".bias"))
            if gguf_name is None:
                raise ValueError(f"its tensor {name} is not one that this architecture has")
            writer.add_tensor(gguf_name, checkpoint[stored_name].astype(np.float32))
        exact = scratch / "exact.gguf"
        try:
            writer.write_header_to_file(exact)
            writer.write_kv_data_to_file()
            writer.write_tensors_to_file()
        finally:
            writer.close()
        native.quantize(exact, out, self.quant)

    def _add_shape(self, config: dict[str, Any]) -> None:
        writer = self._writer
        writer.add_causal_attention(False)
        writer.add_context_length(config["max_position_embeddings"])
        writer.add_embedding_length(config["hidden_size"])
        writer.add_feed_forward_length(config["intermediate_size"])
        writer.add_block_count(config["num_hidden_layers"])
        writer.add_head_count(config["num_attention_heads"])
        writer.add_layer_norm_eps(config["layer_norm_eps"])
        writer.add_token_type_count(config["type_vocab_size"])

    def _add_vocabulary(self, size: int) -> None:
        """We use the tokenizer.json that goes into the file. Other programs use the rest."""
        writer = self._writer
        spec = read_json(self._folder / "tokenizer.json")
        if spec["model"]["type"] != "WordPiece":
            raise ValueError(f"its tokenizer is {spec['model']['type']}, not WordPiece")
        if read_json(self._folder / SENTENCE_SETTINGS).get("do_lower_case"):
            spec["normalizer"]["lowercase"] = True
        ids: dict[str, int] = spec["model"]["vocab"]
        special = {token["content"] for token in spec["added_tokens"] if token["special"]}
        tokens = [f"[PAD{token_id}]" for token_id in range(size)]
        types = [gguf.TokenType.UNUSED] * size
        for token, token_id in ids.items():
            if token in special:
                tokens[token_id], types[token_id] = token, gguf.TokenType.CONTROL
            else:
                spelling = token[2:] if token.startswith("##") else _WORD_START + token
                tokens[token_id], types[token_id] = spelling, gguf.TokenType.NORMAL
        writer.add_tokenizer_model("bert")
        writer.add_token_list(tokens)
        writer.add_token_types(types)
        writer.add_bos_token_id(ids["[CLS]"])
        writer.add_sep_token_id(ids["[SEP]"])
        writer.add_unk_token_id(ids["[UNK]"])
        writer.add_pad_token_id(ids["[PAD]"])
        writer.add_mask_token_id(ids["[MASK]"])
        writer.add_bool("tokenizer.ggml.normalizer.lowercase", spec["normalizer"]["lowercase"])
        writer.add_string(gguf.Keys.Tokenizer.HF_JSON, json.dumps(spec))


def _check_supported(config: dict[str, Any], folder: Path) -> None:
    """Refuse what llama.cpp would load, and then run wrongly."""
    if not (folder / MODULES).is_file():
        raise ValueError(f"it has no {MODULES}, so it is not a model for embeddings")
    for module in json.loads((folder / MODULES).read_bytes()):
        kind = module["type"].rpartition(".")[2]
        if kind not in _KNOWN_MODULES:
            raise ValueError(f"it has a {kind} module, which this converter does not know")
    if not config.get("hidden_act", "gelu").startswith("gelu"):
        raise ValueError(f"its activation is {config['hidden_act']}, not gelu")
    if config.get("position_embedding_type", "absolute") != "absolute":
        raise ValueError("its positions are not absolute")


def _pooling_type(folder: Path) -> gguf.PoolingType:
    """The file names one mode, or has a switch for each."""
    settings = read_json(folder / POOLING)
    prefix = "pooling_mode_"
    switched_on = [key for key, is_on in settings.items() if key.startswith(prefix) and is_on]
    mode = settings.get("pooling_mode") or " and ".join(switched_on).replace(prefix, "")
    if str(mode) not in _POOLING_TYPES:
        raise ValueError(f"its pooling is {mode or 'not stated'}, where only mean and cls will do")
    return _POOLING_TYPES[mode]
