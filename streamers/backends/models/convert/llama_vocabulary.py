"""Writes a checkpoint's tokenizer.json as the metadata of a GGUF file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf

from ....decoding.stages import fallback_byte
from ...llama.native.tokenizer import METADATA_KEY, DummySpace
from ..checkpoint import chat_templates, read_json

_UNMERGED_RANK = 10**7  # for a token that no merge makes. It comes after every real rank

# The parts of the patterns by which the known tokenizers split a text.
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_WORDS = rf"(?i:'s|'t|'re|'ve|'m|'ll|'d)|{_LEAD}\p{{L}}+"
_UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]"
_LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_CASED_WORDS = f"{_LEAD}{_UPPER}*{_LOWER}+|{_LEAD}{_UPPER}+{_LOWER}*"
_PUNCTUATION = r" ?[^\s\p{L}\p{N}]+"
_SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
_LLAMA3 = "|".join([_WORDS, r"\p{N}{1,3}", _PUNCTUATION + r"[\r\n]*", _SPACES])
_QWEN2 = "|".join([_WORDS, r"\p{N}", _PUNCTUATION + r"[\r\n]*", _SPACES])
_TEKKEN = "|".join([_CASED_WORDS, r"\p{N}", _PUNCTUATION + r"[\r\n/]*", _SPACES])


@dataclass(frozen=True)
class _Splitting:
    """How a tokenizer splits text before it merges."""

    steps: tuple[str, ...]
    """Each is a pattern, or one of the words that `_describe_step` gives."""
    ignore_merges: bool = False


# A GGUF file does not describe the splitting: llama.cpp knows each kind by a name. A wrong name
# gives a model that runs and is silently worse, so a kind that is not listed here is refused.
_SPLITTING_NAMES = {
    _Splitting(("gpt-2",)): "gpt-2",
    _Splitting(("digit", "gpt-2")): "smollm",
    _Splitting((_LLAMA3, "bytes"), ignore_merges=True): "llama-bpe",
    _Splitting((_LLAMA3, "bytes")): "smaug-bpe",
    _Splitting((_QWEN2, "bytes")): "qwen2",
    _Splitting((_TEKKEN, "bytes"), ignore_merges=True): "tekken",
}


def add_vocabulary(writer: gguf.GGUFWriter, folder: Path, size: int) -> None:
    """Add the tokenizer in `folder`, padded to the `size` that the model's weights have."""
    spec = read_json(folder / "tokenizer.json")
    model = spec["model"]
    if model.get("type", "BPE") != "BPE":
        raise ValueError(f"its tokenizer is {model['type']}, not BPE")
    is_sentencepiece = bool(model.get("byte_fallback"))
    tokens = _add_tokens(writer, spec, size, is_sentencepiece)
    if is_sentencepiece:
        _add_sentencepiece(writer, spec, tokens)
    else:
        writer.add_tokenizer_model("gpt2")
        writer.add_tokenizer_pre(_splitting_name(spec))
    special = gguf.SpecialVocab(folder, load_merges=not is_sentencepiece, n_vocab=size)
    templates = chat_templates(folder).items()
    special.chat_template = [{"name": name, "template": source} for name, source in templates]
    _add_special_tokens(writer, special, read_json(folder / "generation_config.json"))


def _add_tokens(
    writer: gguf.GGUFWriter, spec: dict[str, Any], size: int, has_byte_tokens: bool
) -> list[str]:
    """Add each token's spelling and type, and return the spellings."""
    tokens = [f"[PAD{token_id}]" for token_id in range(size)]
    types = [gguf.TokenType.UNUSED] * size
    for token, token_id in spec["model"]["vocab"].items():
        is_byte = has_byte_tokens and fallback_byte(token)
        tokens[token_id] = token
        types[token_id] = gguf.TokenType.BYTE if is_byte else gguf.TokenType.NORMAL
    for added in spec["added_tokens"]:
        token_id = added["id"]
        if token_id < size and types[token_id] != gguf.TokenType.BYTE:
            kind = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
            tokens[token_id] = added["content"]
            types[token_id] = kind
    writer.add_token_list(tokens)
    writer.add_token_types(types)
    return tokens


def _add_special_tokens(
    writer: gguf.GGUFWriter, special: gguf.SpecialVocab, generation_config: dict[str, Any]
) -> None:
    special.add_special_token = {"bos": special.add_special_token.get("bos", False), "eos": False}
    # A checkpoint may list several tokens that end an answer. GGUF has names for two more.
    end_ids = generation_config.get("eos_token_id")
    if isinstance(end_ids, list):
        others = [each for each in end_ids if each != special.special_token_ids.get("eos")]
        special.special_token_ids.update(zip(("eot", "eom"), reversed(others), strict=False))
    special.add_to_gguf(writer, quiet=True)
    if banned := generation_config.get("suppress_tokens"):
        writer.add_key_value("tokenizer.ggml.suppress_tokens", banned, gguf.GGUFValueType.ARRAY)


def _add_sentencepiece(writer: gguf.GGUFWriter, spec: dict[str, Any], tokens: list[str]) -> None:
    """llama.cpp merges the pair with the best score first, so scores stand in for merge order."""
    ranks: dict[str, int] = {}
    for rank, merge in enumerate(spec["model"]["merges"]):
        pair = merge.split(" ") if isinstance(merge, str) else merge
        ranks.setdefault("".join(pair), rank)
    writer.add_tokenizer_model("llama")
    writer.add_token_scores([-float(ranks.get(token, _UNMERGED_RANK)) for token in tokens])
    dummy_space = DummySpace.of_tokenizer_json(spec)
    writer.add_add_space_prefix(dummy_space.at_start)
    writer.add_string(METADATA_KEY, dummy_space.to_json())


def _splitting_name(spec: dict[str, Any]) -> str:
    pre_tokenizer = spec["pre_tokenizer"] or {"type": "none"}
    steps = pre_tokenizer.get("pretokenizers", [pre_tokenizer])
    ignore_merges = bool(spec["model"].get("ignore_merges"))
    name = _SPLITTING_NAMES.get(_Splitting(tuple(map(_describe_step, steps)), ignore_merges))
    normalizer = (spec["normalizer"] or {}).get("type")
    if name is None or normalizer not in (None, "NFC"):
        raise ValueError("its tokenizer splits text in a way that this converter does not know")
    return name


def _describe_step(step: dict[str, Any]) -> str:
    if step["type"] == "ByteLevel" and not step["add_prefix_space"]:
        return "gpt-2" if step.get("use_regex", True) else "bytes"
    if step["type"] == "Digits" and step["individual_digits"]:
        return "digit"
    return str(step.get("pattern", {}).get("Regex", step["type"]))
