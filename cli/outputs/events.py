"""JSON Lines: one event a line."""

import json
from dataclasses import asdict
from typing import Any

from streamers import Chunk

from .output import Output, Write

# Valid in JSON as they are, but some readers take them for the end of a line.
_LINE_BREAKS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}


def json_line(fields: dict[str, Any]) -> str:
    return json.dumps(fields, ensure_ascii=False).translate(_LINE_BREAKS) + "\n"


class Events(Output):
    def __init__(
        self, write: Write, index: int | None = None, thinking: bool = True, words: bool = False
    ) -> None:
        super().__init__(write)
        self._index = {} if index is None else {"index": index}
        self._thinking = thinking
        self._words = words
        self._tokens: list[int] = []

    def on_start(self, fields: dict[str, Any]) -> None:
        self._event("start", **fields)

    def on_prompt(self, text: str, ids: list[int]) -> None:
        self._event("prompt", text=text, tokens=ids)

    def on_tokens(self, ids: list[int]) -> None:
        self._tokens += ids

    def on_text(self, chunk: str) -> None:
        self._event("text", text=chunk, tokens=self._take_tokens())

    def on_thinking_text(self, chunk: str) -> None:
        if self._thinking:
            self._event("thinking", text=chunk, tokens=self._take_tokens())

    def on_chunk_start(self, seconds: float) -> None:
        self._event("chunk_start", start=seconds)

    def on_chunk(self, chunk: Chunk) -> None:
        words = {"words": [asdict(word) for word in chunk.words]} if self._words else {}
        self._event("chunk_end", start=chunk.start, end=chunk.end, text=chunk.text, **words)

    def on_partial(self, text: str) -> None:
        self._event("partial", text=text)

    def on_error(self, message: str) -> None:
        self._event("error", message=message)

    def on_end(self, fields: dict[str, Any]) -> None:
        self._event("end", tokens=self._take_tokens(), **fields)

    def _take_tokens(self) -> list[int]:
        tokens, self._tokens = self._tokens, []
        return tokens

    def _event(self, kind: str, **fields: Any) -> None:
        self._write(json_line({"type": kind, **self._index, **fields}))
