"""Text to ids, with a model's vocabulary alone."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from ...errors import StreamersError
from .checkpoint import read_json
from .locate import tokenizer_file
from .progress import ModelProgress
from .tokenizer_files import is_gguf, load_tokenizer, load_vocabulary

_AROUND = 96  # characters on each side of a cut, which is more than any token has
_TRIES = 48
_MAX_UNCUT = 8_000_000
_WORD_END = re.compile(r"(?<=\S)\s")


class Encoder:
    """`special` reads control markers in the text as their tokens. No BOS is added."""

    def __init__(
        self,
        model: str | os.PathLike[str],
        special: bool = True,
        chat: bool = False,
        offline: bool = False,
        progress: ModelProgress | None = None,
    ) -> None:
        """With `chat`, the chat template is fetched too."""
        self._path = path = tokenizer_file(model, offline, progress, chat)
        self.encode: Callable[[str], list[int]]
        if is_gguf(path):
            gguf = self._gguf = load_vocabulary(path)
            self.encode = lambda text: gguf.encode(text, special)
        else:
            self._gguf, tokenizer = None, load_tokenizer(path)
            tokenizer.no_truncation(), tokenizer.no_padding()
            tokenizer.encode_special_tokens = not special
            self.encode = lambda text: tokenizer.encode_batch_fast([text], False, False)[0].ids

    def encode_chat(self, text: str) -> list[int]:
        """`text` as a user's turn, up to where the answer starts."""
        from .chat_template import ChatTemplate

        source, bos, eos = self._gguf.chat_template() if self._gguf else _stated(self._path.parent)
        if not source:
            raise StreamersError(f"{self._path} has no chat template. Name a chat model.")
        rendered = ChatTemplate(source, bos, eos).render([{"role": "user", "content": text}], True)
        return self._gguf.with_bos(self.encode(rendered)) if self._gguf else self.encode(rendered)

    def stream(self, blocks: Iterable[str]) -> Iterator[list[int]]:
        """The ids of the joined blocks, wherever those are cut.

        Text is cut only where a trial shows that no token spans the cut. What follows is encoded
        after the text before it, since the start of a text is special to some tokenizers.
        """
        before, known, held, next_try = "", 0, "", 3 * _AROUND
        for block in blocks:
            if len(held := held + block) < next_try:
                continue
            if (cut := self._clean_cut(before, held)) is None:
                if len(held) > _MAX_UNCUT:
                    raise StreamersError(
                        f"the text has no token boundary in {_MAX_UNCUT:,} characters."
                    )
                next_try = 2 * len(held)
                continue
            yield self.encode(before + held[:cut])[known:]
            before, held, next_try = held[cut - _AROUND : cut], held[cut:], 3 * _AROUND
            known = len(self.encode(before))
        yield self.encode(before + held)[known:]

    def _clean_cut(self, before: str, held: str) -> int | None:
        last = len(held) - _AROUND
        ends = [
            found.start() for found in _WORD_END.finditer(held, max(_AROUND, last - 4096), last)
        ]
        for cut in ends[::-1][:_TRIES]:
            if self._rest(held[cut - _AROUND : cut], held[cut : cut + _AROUND]) is not None:
                return cut
        # Inside a run without spaces, where a token starts can depend on where the run did.
        tries = 0
        for cut in range(last, last - _TRIES, -1):
            if (rest := self._rest(held[cut - _AROUND : cut], held[cut:])) is not None:
                if rest == self._rest(before + held[:cut], held[cut:]):
                    return cut
                if (tries := tries + 1) == 6:
                    break
        return None

    def _rest(self, left: str, right: str) -> list[int] | None:
        """The ids of `right` after `left`, unless the two join in some token."""
        alone, joined = self.encode(left), self.encode(left + right)
        return joined[len(alone) :] if joined[: len(alone)] == alone else None


def _stated(folder: Path) -> tuple[str, str, str]:
    config, own = read_json(folder / "tokenizer_config.json"), folder / "chat_template.jinja"
    source = own.read_text("utf-8-sig") if own.is_file() else config.get("chat_template") or ""
    if isinstance(source, list):
        source = next((each["template"] for each in source if each["name"] == "default"), "")
    tokens = (config.get(f"{name}_token") or "" for name in ("bos", "eos"))
    bos, eos = (each["content"] if isinstance(each, dict) else each for each in tokens)
    return source, bos, eos
