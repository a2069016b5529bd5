"""Separates a model's reasoning from its answer.

A tag opens a span at the end of the prompt, at the start of the output, or anywhere if it is a
token of its own. Elsewhere it is text that the answer quotes.
"""

from typing import Literal

from .markers import first_marker, open_prefix
from .reasoning_formats import HEADER_ENDS, MESSAGE_ENDS, Dialect, closing, headers_of

MAX_HELD_CHARACTERS = 256
PROMPT_TAIL_IDS = 48  # enough to hold any marker, a byte a token

Part = tuple[str, bool]
"""Text, and whether it is reasoning."""


class ThinkingSplitter:
    """Holds at most a possible marker, and the white space before the first one."""

    def __init__(self, prompt: str = "", dialect: Dialect | None = None) -> None:
        dialect = dialect or Dialect()
        self._spans = dialect.spans if dialect.opens else {}
        self._openers = (*self._spans, *dialect.header_starts) if dialect.opens else ()
        self._wrappers = dialect.wrappers
        self._state: Literal["start", "thinking", "header", "answer"] = "start"
        self._awaited: tuple[str, ...] = ()
        self._held = self._way_out = ""
        self._trim = False  # white space after a marker is layout, not text
        self._undecided = self._tokens = 0
        if tag := next((tag for tag in dialect.spans if prompt.rstrip().endswith(tag)), None):
            self._enter_span(dialect.spans[tag])
        elif prompt.endswith(HEADER_ENDS):
            self._enter_message(prompt[max(map(prompt.rfind, MESSAGE_ENDS)) + 1 :])

    def feed(self, text: str, special: str = "") -> list[Part]:
        """Take one token's text, or the name of a special token that is not to be shown."""
        if (
            self._state == "answer"
            and self._awaited == self._wrappers
            and (special or text) in self._spans
        ):
            self._state = "start"
        if special and self._is_marker(special):
            text += special
        before = self._state
        parts = self._scan(self._held + text)
        self._undecided += 1
        if {before, self._state} & {"thinking", "header"} or any(p[1] for p in parts):
            self._tokens += self._undecided
        if self._state != "start":
            self._undecided = 0
        return parts

    def finish(self, text: str) -> list[Part]:
        parts = self._scan(self._held + text)
        held, self._held = self._held, ""
        return parts + self._release(held)

    @property
    def is_undecided(self) -> bool:
        return self._state == "start"

    def way_out(self) -> str:
        """The text that would end the reasoning under way, if any is, and start the answer."""
        return self._way_out if self._state == "thinking" else ""

    def take_tokens(self) -> int:
        """How many tokens proved to be reasoning or its markers since the last call."""
        tokens, self._tokens = self._tokens, 0
        return tokens

    def _is_marker(self, special: str) -> bool:
        if self._state == "start":
            return any(tag.startswith(self._held.lstrip() + special) for tag in self._openers)
        return self._state == "header" or special in self._awaited

    def _scan(self, text: str) -> list[Part]:
        self._held = ""
        if self._state == "start":
            body = text.lstrip()
            if opener := next((tag for tag in self._openers if body.startswith(tag)), None):
                if opener in self._spans:
                    self._enter_span(self._spans[opener])
                    return self._scan(body.removeprefix(opener))
                self._enter("header", *HEADER_ENDS)
                return self._scan(body)
            if len(text) < MAX_HELD_CHARACTERS and any(t.startswith(body) for t in self._openers):
                self._held = text
                return []
            self._state, self._awaited = "answer", self._wrappers
        parts: list[Part] = []
        while found := first_marker(text, self._awaited):
            at, marker = found
            parts += self._release(text[:at])
            if marker in HEADER_ENDS:
                self._enter_message(text[:at] + marker)
            elif marker in MESSAGE_ENDS:
                self._enter("header", *HEADER_ENDS)
            else:
                self._enter("answer", *self._wrappers)
            text = text[at + len(marker) :]
        if self._state == "header" and len(text) >= MAX_HELD_CHARACTERS:
            self._enter("answer")  # no header is this long
        cut = 0 if self._state == "header" else open_prefix(text, self._awaited)
        self._held = text[cut:]
        return parts + self._release(text[:cut])

    def _release(self, text: str) -> list[Part]:
        if self._trim:
            text = text.lstrip()
            self._trim = not text
        return [(text, self._state == "thinking")] if text and self._state != "header" else []

    def _enter(self, state: Literal["thinking", "header", "answer"], *awaited: str) -> None:
        self._state, self._awaited, self._trim = state, awaited, True

    def _enter_span(self, closer: str) -> None:
        self._enter("thinking", closer)
        self._way_out = closing(closer)

    def _enter_message(self, header: str) -> None:
        headers = headers_of(header)
        self._enter("thinking" if headers else "answer", *MESSAGE_ENDS)
        self._way_out = headers.between + headers.answer if headers else ""
