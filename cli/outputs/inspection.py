"""`decode-tokens --inspect`: a row for each token."""

from collections.abc import Iterable
from typing import Any

from streamers import StreamingDecoder, UnknownTokenError
from streamers.decoding.vocabulary import vocabulary_of

from ..panels.styles import paint
from .events import json_line
from .output import Write

_RECAP_TOKENS = 2000


def _visible(text: str) -> str:
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


class Inspection:
    """One row of ids. `text` is what each token completes, so the texts join to the decode."""

    def __init__(
        self, tokenizer: Any, write: Write, layout: str, index: int, special: bool, unknown: str
    ) -> None:
        self._tokenizer = tokenizer
        self._vocabulary = vocabulary_of(tokenizer)
        self._decoder = StreamingDecoder(tokenizer, not special)
        self._write = write
        self._layout = layout
        self._index = index
        self._unknown = unknown
        self._position = 0
        self._recap: list[str] = []
        if layout == "table":
            heading = f"{'position':>8} {'id':>7}  {'piece':<18} {'bytes':<24} text"
            write(paint(heading, "bold") + "\n")

    def put(self, ids: Iterable[int]) -> None:
        for token_id in map(int, ids):
            if self._vocabulary.has(token_id):
                text = self._decoder.add_token(token_id) or ""
                data = self._vocabulary.bytes_of(token_id)
                self._row(token_id, self._tokenizer.id_to_token(token_id), data, text)
            elif self._unknown == "error":
                raise UnknownTokenError(token_id, self._vocabulary.size, self._position)
            elif self._unknown == "replace":
                self._row(token_id, None, b"", "\ufffd")
            self._position += 1

    def end(self, error: BaseException | None = None) -> None:
        if rest := self._decoder.flush():
            self._row(None, None, b"", rest)
        if self._recap and self._position <= _RECAP_TOKENS:
            self._write("\n" + "".join(self._recap) + "\n")

    def _row(self, token_id: int | None, piece: str | None, data: bytes, text: str) -> None:
        split = data.decode(errors="ignore").encode() != data
        if self._layout == "jsonl":
            fields = {"position": self._position, "id": token_id, "piece": piece}
            fields |= {"bytes": data.hex(" "), "text": text, "split": split}
            self._write(json_line({"type": "token", "index": self._index, **fields}))
            return
        number, name, shown = (
            "" if token_id is None else token_id,
            _visible(piece or ""),
            _visible(text),
        )
        note = "(split character)" if split else ""
        if self._layout == "rows":
            self._write(f"{self._position}\t{number}\t{name}\t{data.hex(' ')}\t{shown}\t{note}\n")
            return
        from ..panels.drawing import padded

        shown = paint(shown, ("even", "odd")[self._position % 2])
        if self._position < _RECAP_TOKENS:
            self._recap.append(shown)
        spelled = paint(data.hex(" ").ljust(24), "dim")
        cells = f"{self._position:>8} {number:>7}  {padded(name, 18)} {spelled}"
        self._write(f"{cells} {shown} {paint(note, 'dim')}\n")
