"""Encodes and decodes text with a GGUF file's vocabulary."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from itertools import groupby
from typing import Any, Self

from ....decoding.chain import Chain
from ....decoding.stages import Stage, Strip, Utf8
from ....decoding.vocabulary import Vocabulary
from ....streaming_decoder import StreamingDecoder
from ...models.migration import tokenizer_beside
from .model import LlamaModel

METADATA_KEY = "streamgen.dummy_space.v1"
_LONE_BYTE = b"\x80"  # it is not valid UTF-8, so it merges with nothing


@dataclass(frozen=True)
class DummySpace:
    """The rule by which one tokenizer adds SentencePiece's dummy space, and takes it off again.

    llama.cpp knows two rules: no dummy space, or one at the start of the text and after every
    marker. A tokenizer.json with a Metaspace step has others, so the converter records the rule in
    the GGUF file, under `METADATA_KEY`. Other programs ignore that key.
    """

    at_start: bool
    after_markers: bool
    before_a_space: bool
    """Whether text that already starts with a space gets one too."""
    stripped: bool
    """Whether decoding drops a space from the start of the text."""

    @classmethod
    def of_tokenizer_json(cls, spec: dict[str, Any]) -> Self:
        stripped = any(map(_strips, _steps(spec["decoder"], "decoders")))
        if any(step["type"] == "Prepend" for step in _steps(spec["normalizer"], "normalizers")):
            return cls(at_start=True, after_markers=True, before_a_space=True, stripped=stripped)
        scheme = "never"
        for step in _steps(spec["pre_tokenizer"], "pretokenizers"):
            if step["type"] == "Metaspace":
                scheme = _prepend_scheme(step)
        return cls(
            at_start=scheme != "never",
            after_markers=scheme == "always",
            before_a_space=False,
            stripped=stripped,
        )

    @classmethod
    def of_model(cls, model: LlamaModel) -> Self:
        if recorded := model.metadata(METADATA_KEY):
            return cls(**json.loads(recorded))
        is_sentencepiece = model.metadata("tokenizer.ggml.model") == "llama"
        if is_sentencepiece and (spec := tokenizer_beside(model.path)):
            return cls.of_tokenizer_json(spec)
        adds = model.adds_dummy_space
        return cls(at_start=adds, after_markers=adds, before_a_space=adds, stripped=adds)

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    def tokenize(self, model: LlamaModel, data: bytes, markers: bool) -> list[int]:
        """Tokenize with llama.cpp, then redo each stretch of text that it gave a space too many."""
        ids = model.tokenize(data, markers)
        if not model.adds_dummy_space or (self.after_markers and self.before_a_space):
            return ids

        def is_marker(token_id: int) -> bool:
            return model.is_user_defined(token_id) or (markers and model.is_control(token_id))

        corrected: list[int] = []
        for are_markers, group in groupby(ids, is_marker):
            run = list(group)
            if not are_markers:
                spaced = b"".join(map(model.piece, run))
                text = spaced.removeprefix(b" ")
                if not self._goes_before(text, at_start=not corrected):
                    run = _tokenize_without_space(model, text)
            corrected += run
        return corrected

    def _goes_before(self, text: bytes, at_start: bool) -> bool:
        if text.startswith(b" ") and not self.before_a_space:
            return False
        return self.at_start if at_start else self.after_markers


def _tokenize_without_space(model: LlamaModel, text: bytes) -> list[int]:
    """The dummy space goes before a lone byte, and both are then dropped."""
    dropped = len(model.tokenize(_LONE_BYTE, False))
    return model.tokenize(_LONE_BYTE + text, False)[dropped:]


def _steps(step: dict[str, Any] | None, sequence_key: str) -> Iterator[dict[str, Any]]:
    """The steps of one part of a tokenizer.json, with any `Sequence` flattened."""
    if step and step["type"] == "Sequence":
        for inner in step[sequence_key]:
            yield from _steps(inner, sequence_key)
    elif step:
        yield step


def _prepend_scheme(metaspace: dict[str, Any]) -> str:
    if not metaspace.get("add_prefix_space", True):  # the older spelling
        return "never"
    return str(metaspace.get("prepend_scheme", "always"))


def _strips(decoder: dict[str, Any]) -> bool:
    if decoder["type"] == "Metaspace":
        return _prepend_scheme(decoder) != "never"
    return bool(decoder["type"] == "Strip" and decoder["start"])


class GgufTokenizer:
    """Serves as a GGUF model's tokenizer, for the streamers and for prompts.

    It decodes to the joined pieces, less SentencePiece's dummy first space, with no clean-up.
    """

    def __init__(self, model: LlamaModel) -> None:
        self._model = model
        self._dummy_space = DummySpace.of_model(model)
        size = model.vocabulary_size
        # Pieces are bytes. Latin-1 carries them through a rule that reads strings.
        stages: list[Stage] = [Utf8(lambda token: token.encode("latin-1"))]
        if self._dummy_space.stripped:
            stages.append(Strip(" ", 1, 0))
        self.vocabulary = Vocabulary(
            lambda token_id: model.piece(token_id).decode("latin-1") if token_id < size else None,
            lambda token_id: model.is_control(token_id) or model.ends_generation(token_id),
            lambda: size,
            Chain(stages),
        )
        self.chat_template = model.metadata("tokenizer.chat_template") or ""
        self.tool_use_template = model.metadata("tokenizer.chat_template.tool_use") or ""
        """The source of a separate template for conversations with tools, if it has one."""
        self.bos_token = model.spelling(model.bos) if model.bos >= 0 else ""
        self.eos_token = model.spelling(model.eos) if model.eos >= 0 else ""

    def encode(self, text: str, parse_special: bool = True) -> list[int]:
        """Return the text's ids, with no BOS. `parse_special` reads control markers as such."""
        return self._dummy_space.tokenize(self._model, text.encode(errors="replace"), parse_special)

    def encode_continuation(self, text: str, parse_special: bool = True) -> list[int]:
        """Encode text that follows other text, without SentencePiece's dummy space."""
        lead = "\n" if self._model.adds_dummy_space else ""
        return self.encode(lead + text, parse_special)[len(self.encode(lead)) :]

    def with_bos(self, ids: list[int]) -> list[int]:
        """Put a BOS in front, if the model wants one and it is not there yet."""
        model = self._model
        if model.adds_bos and ids[:1] != [model.bos]:
            return [model.bos, *ids]
        return ids

    def decode(self, ids: Iterable[int], skip_special_tokens: bool = True) -> str:
        decoder = StreamingDecoder(self, skip_special_tokens)
        return (decoder.add_tokens(ids) or "") + decoder.flush()

    def id_to_token(self, token_id: int) -> str | None:
        return self._model.spelling(token_id) if self.vocabulary.has(token_id) else None

    def token_to_id(self, token: str) -> int | None:
        ids = self.encode(token)
        return ids[0] if ids and self.id_to_token(ids[0]) == token else None

    def is_control(self, token_id: int) -> bool:
        return self._model.is_control(token_id)

    def is_user_defined(self, token_id: int) -> bool:
        return self._model.is_user_defined(token_id)
