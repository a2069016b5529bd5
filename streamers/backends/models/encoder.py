"""Turns text into ids with a model's vocabulary alone, without loading its weights."""

import os
import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...decoding.stages import fallback_byte
from ...errors import StreamersError
from ...filters.thinking import Dialect
from .checkpoint import chat_templates, read_json
from .locate import tokenizer_file
from .store import ModelProgress
from .tokenizer_files import is_gguf, load_tokenizer, load_vocabulary

if TYPE_CHECKING:
    from ..llama.templates.chat_encoder import ChatEncoder, ChatTokenizer

_MARGIN = 96  # characters on each side of a cut, which is more than any token has
_LEAST_TO_CUT = 3 * _MARGIN
_SEARCHED_CHARACTERS = 4096  # at the end of the text, for a place to cut
_MAX_CUTS_TRIED = 48
_MAX_WHOLE_TRIALS = 6  # each of these encodes all the text that is held
_MAX_UNCUT = 8_000_000
_WORD_END = re.compile(r"(?<=\S)\s")


class Encoder:
    """Encodes text with the tokenizer of a GGUF file, a tokenizer.json, a folder or a repo.

    With `special`, control markers in the text are read as their tokens. With `chat`, the chat
    template is fetched too.
    """

    def __init__(
        self,
        model: str | os.PathLike[str],
        special: bool = True,
        chat: bool = False,
        offline: bool = False,
        progress: ModelProgress | None = None,
    ) -> None:
        path = tokenizer_file(model, offline, progress, chat)
        self._path = path
        self._special = special
        self._tokenizer: ChatTokenizer = (
            load_vocabulary(path) if is_gguf(path) else _JsonTokenizer(path)
        )

    def encode(self, text: str) -> list[int]:
        """Return the text's ids, with no BOS added."""
        return self._tokenizer.encode(text, self._special)

    def encode_chat(self, text: str) -> list[int]:
        """Return the ids that a `Generator` would read for `text` as the user's turn."""
        thinking = Dialect(self._tokenizer.chat_template).reasons_unasked
        return self._chat_encoder.encode([{"role": "user", "content": text}], thinking=thinking)

    def stream(self, blocks: Iterable[str]) -> Iterator[list[int]]:
        """Yield the ids of the joined blocks, however the text is divided among them.

        Text is cut only where a trial shows that no token spans the cut. What follows is encoded
        after the text before it, since the start of a text is special to some tokenizers.
        """
        before = ""  # the end of the text whose ids are out
        ids_before = 0
        held = ""
        next_try = _LEAST_TO_CUT
        for block in blocks:
            held += block
            if len(held) < next_try:
                continue
            cut = self._cut_between_words(held) or self._cut_inside_word(before, held)
            if cut is None:
                if len(held) > _MAX_UNCUT:
                    raise StreamersError(
                        f"the text has no token boundary in {_MAX_UNCUT:,} characters."
                    )
                next_try = 2 * len(held)
                continue
            yield self.encode(before + held[:cut])[ids_before:]
            before = held[cut - _MARGIN : cut]
            ids_before = len(self.encode(before))
            held = held[cut:]
            next_try = _LEAST_TO_CUT
        yield self.encode(before + held)[ids_before:]

    @cached_property
    def _chat_encoder(self) -> "ChatEncoder":
        from ..llama.templates.chat_encoder import ChatEncoder  # Jinja is slow to load

        if not (self._tokenizer.chat_template or self._tokenizer.tool_use_template):
            raise StreamersError(f"{self._path} has no chat template. Name a chat model.")
        return ChatEncoder(self._tokenizer)

    def _cut_between_words(self, held: str) -> int | None:
        last = len(held) - _MARGIN
        first = max(_MARGIN, last - _SEARCHED_CHARACTERS)
        word_ends = [found.start() for found in _WORD_END.finditer(held, first, last)]
        for cut in reversed(word_ends[-_MAX_CUTS_TRIED:]):
            if self._ids_after(held[cut - _MARGIN : cut], held[cut : cut + _MARGIN]) is not None:
                return cut
        return None

    def _cut_inside_word(self, before: str, held: str) -> int | None:
        """In a run without spaces, where a token starts can depend on where the run did."""
        last = len(held) - _MARGIN
        whole_trials = 0
        for cut in range(last, last - _MAX_CUTS_TRIED, -1):
            rest = self._ids_after(held[cut - _MARGIN : cut], held[cut:])
            if rest is None:
                continue
            if rest == self._ids_after(before + held[:cut], held[cut:]):
                return cut
            whole_trials += 1
            if whole_trials == _MAX_WHOLE_TRIALS:
                break
        return None

    def _ids_after(self, left: str, right: str) -> list[int] | None:
        """Return the ids of `right` after `left`, or None if the two join in some token."""
        alone = self.encode(left)
        joined = self.encode(left + right)
        return joined[len(alone) :] if joined[: len(alone)] == alone else None


class _JsonTokenizer:
    """Presents a tokenizer.json, with the settings beside it, as a `ChatTokenizer`."""

    def __init__(self, path: Path) -> None:
        self._folder = path.parent
        self._tokenizer = load_tokenizer(path)
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()

    @property
    def chat_template(self) -> str:
        return self._templates.get("default", "")

    @property
    def tool_use_template(self) -> str:
        return self._templates.get("tool_use", "")

    @property
    def bos_token(self) -> str:
        return self._named_token("bos_token")

    @property
    def eos_token(self) -> str:
        return self._named_token("eos_token")

    def encode(self, text: str, parse_special: bool = True) -> list[int]:
        self._tokenizer.encode_special_tokens = not parse_special
        (encoding,) = self._tokenizer.encode_batch_fast([text], add_special_tokens=False)
        return encoding.ids  # type: ignore[no-any-return]

    def encode_continuation(self, text: str) -> list[int]:
        lead = "\n" if self._adds_dummy_space else ""
        return self.encode(lead + text)[len(self.encode(lead)) :]

    def with_bos(self, ids: list[int]) -> list[int]:
        bos = self._tokenizer.token_to_id(self.bos_token)
        adds_bos = self._config.get("add_bos_token")
        if adds_bos is None:
            adds_bos = self._tokenizer.encode("a").ids[:1] == [bos]
        if adds_bos and bos is not None and ids[:1] != [bos]:
            return [bos, *ids]
        return ids

    def id_to_token(self, token_id: int) -> str | None:
        return self._tokenizer.id_to_token(token_id)  # type: ignore[no-any-return]

    def is_control(self, token_id: int) -> bool:
        return token_id in self._added and self._added[token_id].special

    def is_user_defined(self, token_id: int) -> bool:
        return token_id in self._added and not self._added[token_id].special

    @cached_property
    def _templates(self) -> dict[str, str]:
        return chat_templates(self._folder)

    @cached_property
    def _config(self) -> dict[str, Any]:
        return read_json(self._folder / "tokenizer_config.json")

    @cached_property
    def _added(self) -> dict[int, Any]:
        """The added tokens by id, less those that only stand for a byte."""
        added = self._tokenizer.get_added_tokens_decoder()
        return {i: token for i, token in added.items() if not fallback_byte(token.content)}

    @cached_property
    def _adds_dummy_space(self) -> bool:
        return self.encode("\n") + self.encode("a") != self.encode("\na")

    def _named_token(self, key: str) -> str:
        token = self._config.get(key) or ""
        return str(token["content"] if isinstance(token, dict) else token)
