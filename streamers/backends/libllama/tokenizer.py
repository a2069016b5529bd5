"""Encodes and decodes text with a GGUF file's vocabulary."""

from collections.abc import Iterable

from ...decoding.chain import Chain
from ...decoding.stages import Stage, Strip, Utf8
from ...decoding.vocabulary import Vocabulary
from ...streaming_decoder import StreamingDecoder
from .dummy_space import DummySpace
from .native import LlamaModel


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

    @property
    def chat_template(self) -> str:
        """The template's source, which is empty if the model has none."""
        return self._model.metadata("tokenizer.chat_template") or ""

    @property
    def tool_use_template(self) -> str:
        """The source of a separate template for conversations with tools, if it has one."""
        return self._model.metadata("tokenizer.chat_template.tool_use") or ""

    @property
    def bos_token(self) -> str:
        return self._model.spelling(self._model.bos) if self._model.bos >= 0 else ""

    @property
    def eos_token(self) -> str:
        return self._model.spelling(self._model.eos) if self._model.eos >= 0 else ""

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
