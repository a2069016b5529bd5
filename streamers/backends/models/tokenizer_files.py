"""Loading a tokenizer without its model."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ...decoding.chain import Chain, chain_of
from ...decoding.vocabulary import Vocabulary
from ...errors import StreamersError

VOCABULARY_FILES = ("tokenizer.json", "vocabulary.json", "vocabulary.txt")
"""The last two are CTranslate2's."""
_MAX_JSON_BYTES = 256 << 20  # the largest tokenizer.json files have 35 MB


class TokenList:
    """The half of a tokenizer.json that decodes. It loads without building the merge table."""

    def __init__(self, spec: dict[str, Any], chain: Chain) -> None:
        vocab, added = spec["model"]["vocab"], spec.get("added_tokens") or []
        if isinstance(vocab, dict):
            self._tokens = dict(zip(vocab.values(), vocab, strict=True))
        else:
            self._tokens = {token_id: token for token_id, (token, _) in enumerate(vocab)}
        self._tokens |= {token["id"]: token["content"] for token in added}
        self._added = {token["content"]: token["id"] for token in added}
        specials = {token["id"] for token in added if token["special"]}
        self.id_to_token = self._tokens.get
        self.vocabulary = Vocabulary(
            self._tokens.get, specials.__contains__, lambda: max(self._tokens) + 1, chain
        )

    def token_to_id(self, token: str) -> int | None:
        """Of the added tokens only, which is all that the streamers ask for."""
        return self._added.get(token)


def load_tokenizer(path: Path) -> Any:
    """One of `VOCABULARY_FILES` as a `tokenizers.Tokenizer`."""
    from tokenizers import Tokenizer

    with _explained(path):
        text = path.read_text("utf-8-sig")
        if path.name == "vocabulary.txt":
            return _from_ranks(text.removesuffix("\n").split("\n"))
        return (
            _from_ranks(json.loads(text)) if text.lstrip()[:1] == "[" else Tokenizer.from_str(text)
        )


def _from_ranks(tokens: list[str]) -> Any:
    """Whisper's tokens are in the order of their merges, so the list alone is the tokenizer."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers

    plain = tokens[: tokens.index("<|endoftext|>")]
    ids = {token: token_id for token_id, token in enumerate(plain)}
    halves = ((token[:at], token[at:]) for token in plain for at in range(1, len(token)))
    tokenizer = Tokenizer(models.BPE(ids, [(a, b) for a, b in halves if a in ids and b in ids]))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(tokens[len(plain) : tokens.index("<|notimestamps|>") + 1])
    return tokenizer


def is_gguf(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"GGUF" or path.suffix == ".gguf"


def load_vocabulary(path: Path) -> Any:
    """A tokenizer for decoding, from a tokenizer.json or from the head of a GGUF file."""
    if is_gguf(path):
        from ..libllama.native import LlamaModel
        from ..libllama.tokenizer import GgufTokenizer

        return GgufTokenizer(LlamaModel(path, vocabulary_only=True))
    if path.name in VOCABULARY_FILES[1:]:
        return load_tokenizer(path)
    with _explained(path):
        if path.stat().st_size > _MAX_JSON_BYTES:
            raise ValueError(f"it is over the limit of {_MAX_JSON_BYTES >> 20} MB")
        spec = json.loads(path.read_bytes())
        # A normalizer changes how some added tokens decode, in ways that the file does not state.
        altered = spec.get("normalizer") and any(t["normalized"] for t in spec["added_tokens"])
        with suppress(KeyError):  # an older layout
            if not altered and (chain := chain_of(spec["decoder"])):
                return TokenList(spec, chain)
    return load_tokenizer(path)


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # tokenizers raises nothing narrower
        raise StreamersError(
            f"{path} is neither a GGUF file nor a sound tokenizer.json: {error}.\n"
            "Name the model's folder or repo, or fetch the file again."
        ) from error
