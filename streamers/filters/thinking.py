"""Separates a model's reasoning from its answer.

Two conventions are known: a span between two tags, and gpt-oss's channels, where a header between
`<|channel|>` and `<|message|>` says what follows. A tag opens a span at the start of the output,
or anywhere if it is a token of its own. Elsewhere it is text that the answer quotes.
"""

from typing import Literal

from .markers import first_marker, open_prefix

SPANS = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "<seed:think>": "</seed:think>",
    "<mm:think>": "</mm:think>",
    "[THINK]": "[/THINK]",
    "<|START_THINKING|>": "<|END_THINKING|>",
    "<|channel>thought": "<channel|>",
}
CHANNEL, MESSAGE = "<|channel|>", "<|message|>"
FINAL_CHANNEL = f"{CHANNEL}final{MESSAGE}"
_MESSAGE_ENDS = ("<|end|>", "<|return|>", "<|call|>")
_OPENERS = (*SPANS, CHANNEL, "<|start|>")
MAX_HELD_CHARACTERS = 256

Part = tuple[str, bool]
"""Text, and whether it is reasoning."""


def open_span(prompt: str) -> str | None:
    """The tag that closes the reasoning which `prompt` has just opened, if it has."""
    return next((SPANS[tag] for tag in SPANS if prompt.rstrip().endswith(tag)), None)


class ThinkingSplitter:
    """Holds at most a possible marker, and the white space before the first one."""

    def __init__(self, prompt: str = "") -> None:
        self._state: Literal["start", "thinking", "header", "answer"] = "start"
        self._awaited: tuple[str, ...] = ()
        self._held = ""
        self._trim = False  # white space after a marker is layout, not text
        self._undecided = 0
        self._tokens = 0
        if closer := open_span(prompt):
            self._enter("thinking", closer)
        elif prompt.endswith(MESSAGE):
            self._enter_channel(prompt.rpartition(CHANNEL)[2])

    def feed(self, text: str, special: str = "") -> list[Part]:
        """Take one token's text, or the name of a special token that is not to be shown."""
        if self._state == "answer" and not self._awaited and (special or text) in SPANS:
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

    def take_tokens(self) -> int:
        """How many tokens proved to be reasoning or its markers since the last call."""
        tokens, self._tokens = self._tokens, 0
        return tokens

    def _is_marker(self, special: str) -> bool:
        if self._state == "start":
            return any(tag.startswith(special) for tag in _OPENERS)
        return self._state == "header" or special in self._awaited

    def _scan(self, text: str) -> list[Part]:
        self._held = ""
        if self._state == "start":
            body = text.lstrip()
            if opener := next((tag for tag in _OPENERS if body.startswith(tag)), None):
                if opener in SPANS:
                    self._enter("thinking", SPANS[opener])
                else:
                    self._enter("header", MESSAGE)
                return self._scan(body.removeprefix(opener))
            if len(text) < MAX_HELD_CHARACTERS and any(tag.startswith(body) for tag in _OPENERS):
                self._held = text
                return []
            self._state = "answer"
        parts: list[Part] = []
        while found := first_marker(text, self._awaited):
            at, marker = found
            parts += self._release(text[:at])
            if marker == MESSAGE:
                self._enter_channel(text[:at].rpartition(CHANNEL)[2])
            elif marker in _MESSAGE_ENDS:
                self._enter("header", MESSAGE)
            else:
                self._enter("answer")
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

    def _enter_channel(self, header: str) -> None:
        reasoning = header.lstrip().startswith(("analysis", "commentary"))
        self._enter("thinking" if reasoning else "answer", *_MESSAGE_ENDS)
