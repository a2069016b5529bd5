"""Loads a tokenizer without its model, from a tokenizer.json, a list of tokens or a GGUF file."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ...decoding.chain import Chain, chain_of
from ...decoding.vocabulary import Vocabulary
from ...errors import StreamersError
from ...whisper_text_streamer import TICK_SECONDS, WINDOW_TICKS
from .names import CTRANSLATE2_VOCABULARIES

_PARAKEETS_LAST_TOKEN = "<blank>"
_MAX_JSON_BYTES = 256 << 20  # the largest tokenizer.json files have 35 MB


class TokenList:
    """The half of a tokenizer.json that decodes. It loads fast, since it builds no merge table."""

    def __init__(self, spec: dict[str, Any], chain: Chain) -> None:
        vocab = spec["model"]["vocab"]
        added = spec.get("added_tokens") or []
        if isinstance(vocab, dict):
            tokens = dict(zip(vocab.values(), vocab.keys(), strict=True))
        else:  # a Unigram model lists its tokens in order, with their scores
            tokens = {token_id: token for token_id, (token, _score) in enumerate(vocab)}
        tokens.update({token["id"]: token["content"] for token in added})
        specials = {token["id"] for token in added if token["special"]}
        self._added_ids: dict[str, int] = {token["content"]: token["id"] for token in added}
        self.id_to_token = tokens.get
        self.vocabulary = Vocabulary(
            tokens.get, specials.__contains__, lambda: max(tokens) + 1, chain
        )

    def token_to_id(self, token: str) -> int | None:
        """It knows the added tokens only, which are all that the streamers ask for."""
        return self._added_ids.get(token)


def load_tokenizer(path: Path) -> Any:
    """Load one of `VOCABULARY_FILES` as a `tokenizers.Tokenizer`, which also encodes."""
    from tokenizers import Tokenizer

    with _explained(path):
        text = path.read_text("utf-8-sig")
        if path.name == "vocabulary.txt":
            return _whisper_tokenizer(text.removesuffix("\n").split("\n"))
        if text.lstrip().startswith("["):
            return _whisper_tokenizer(json.loads(text))
        tokenizer = Tokenizer.from_str(text)
        if tokenizer.id_to_token(tokenizer.get_vocab_size() - 1) == _PARAKEETS_LAST_TOKEN:
            # It has no timestamps. With Whisper's, its transcripts suit the same streamers.
            tokenizer.add_special_tokens(["<|notimestamps|>", *timestamp_tokens(WINDOW_TICKS + 1)])
        return tokenizer


def load_vocabulary(path: Path) -> Any:
    """Load a tokenizer for decoding, in the quickest way that the file allows."""
    if is_gguf(path):
        from ..llama.native import GgufTokenizer, LlamaModel

        return GgufTokenizer(LlamaModel(path, vocabulary_only=True))
    if path.name in CTRANSLATE2_VOCABULARIES:
        return load_tokenizer(path)
    return _load_token_list(path) or load_tokenizer(path)


def is_gguf(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"GGUF" or path.suffix == ".gguf"


def _load_token_list(path: Path) -> TokenList | None:
    """None if it takes the `tokenizers` library to decode as this tokenizer.json does."""
    with _explained(path):
        if path.stat().st_size > _MAX_JSON_BYTES:
            raise ValueError(f"it is over the limit of {_MAX_JSON_BYTES >> 20} MB")
        spec = json.loads(path.read_bytes())
        # A normalizer changes how some added tokens decode, in ways that the file does not state.
        if spec.get("normalizer") and any(token["normalized"] for token in spec["added_tokens"]):
            return None
        with suppress(KeyError):  # the file has an older layout
            if any(token["content"] == _PARAKEETS_LAST_TOKEN for token in spec["added_tokens"]):
                return None  # it is to get timestamps
            if chain := chain_of(spec["decoder"]):
                return TokenList(spec, chain)
    return None


def timestamp_tokens(count: int) -> list[str]:
    return [f"<|{ticks * TICK_SECONDS:.2f}|>" for ticks in range(count)]


def _whisper_tokenizer(tokens: list[str]) -> Any:
    """Whisper's tokens are in the order of their merges, so the list alone is the tokenizer."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers

    first_special = tokens.index("<|endoftext|>")
    first_timestamp = tokens.index("<|notimestamps|>") + 1
    plain = tokens[:first_special]
    ids = {token: token_id for token_id, token in enumerate(plain)}
    splits = ((token[:cut], token[cut:]) for token in plain for cut in range(1, len(token)))
    merges = [(left, right) for left, right in splits if left in ids and right in ids]
    tokenizer = Tokenizer(models.BPE(ids, merges))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(tokens[first_special:first_timestamp])
    return tokenizer


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # tokenizers raises nothing narrower
        raise StreamersError(
            f"{path} is neither a GGUF file nor a sound tokenizer.json: {error}.\n"
            "Name the model's folder or repo, or fetch the file again."
        ) from error
