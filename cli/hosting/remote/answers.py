"""Makes one request's events from the chunks that a server streams."""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from streamers import GenerationRequest, StreamersError
from streamers.chat.messages import FunctionCall
from streamers.events import End, Event, EventListener, FinishReason
from streamers.filters.chunking import chunker_for
from streamers.filters.markers import StopStrings
from streamers.filters.thinking import Part, ThinkingSplitter

from .forms import checked_answer, has_form
from .server import Json

_WHOLE = ("stop", "eos", "tool_calls")
_BYTES_PER_TOKEN = 3  # too few for English, so that what seems to fit does
_TURN_TOKENS = 8
_PICTURE_TOKENS = 1000


def estimated_tokens(request: GenerationRequest) -> int:
    """The API can't count a prompt's tokens without answering it."""
    messages = request.messages
    text = "".join(f"{message.content}{message.tool_calls or ''}" for message in messages)
    size = len(f"{text}{request.tools or ''}".encode(errors="replace"))
    pictures = sum(len(message.pictures) for message in messages)
    return size // _BYTES_PER_TOKEN + _TURN_TOKENS * len(messages) + _PICTURE_TOKENS * pictures


@dataclass
class _Call:
    """A call of a tool, whose arguments come in pieces."""

    id: str = ""
    name: str = ""
    arguments: str = ""


class RemoteAnswer:
    """Passes on the text as it comes. An answer with a form is held until it has been checked.

    Until the server gives its counts, each chunk is taken for a token.
    """

    def __init__(self, request: GenerationRequest) -> None:
        self.events = EventListener(request.index)
        self.events.on_input_tokens(estimated_tokens(request))
        self.finish_reason: str | None = None
        """The server's word for it. It is None until the answer has ended."""
        self._request = request
        self._splitter = ThinkingSplitter()  # some servers leave the reasoning in the text
        self._stops = StopStrings(tuple(request.stop))
        self._answer_chunker = chunker_for(request.chunk)
        self._thinking_chunker = chunker_for(request.chunk)
        self._received: list[str] = []
        self._written: list[str] = []
        self._calls: dict[object, _Call] = {}
        self._counts: dict[str, int] = {}
        self._has_reasoned = False

    @property
    def has_met_stop_string(self) -> bool:
        return self._stops.matched

    def take(self, chunk: Json) -> None:
        if chunk.get("usage"):
            self._counts = _counts_in(chunk["usage"])
        for choice in chunk.get("choices") or []:
            delta = choice.get("delta") or {}
            reasoning = delta.get("reasoning_content") or delta.get("reasoning")
            text = delta.get("content") or choice.get("text")
            if reasoning:
                self._put([(reasoning, True)])
                self.events.on_thinking_tokens(1)
            if text:
                self._put(self._splitter.feed(text))
                self.events.on_thinking_tokens(self._splitter.take_tokens())
            for piece in delta.get("tool_calls") or []:
                self._add_to_call(piece)
            if reasoning or text or delta.get("tool_calls"):
                self.events.on_generated_tokens(1)
                self.events.progress()
            self.finish_reason = choice.get("finish_reason") or self.finish_reason
        if self._stops.matched:
            self.finish_reason = "stop"

    def flush(self) -> None:
        """Release the text that might still have grown into a word or a marker."""
        self._put(self._splitter.finish(""))
        if reasoning := self._thinking_chunker.finish():
            self.events.on_thinking_text(reasoning)
        self._write(self._answer_chunker.feed(self._stops.finish()) + self._answer_chunker.finish())

    def finish(self) -> FinishReason:
        """Give what was held, once the server has ended the answer. Raise if it is not sound."""
        request = self._request
        self._warn_of_what_was_passed_over()
        if self.finish_reason == "length":
            limit = request.max_tokens
            if limit is None or self._counts.get("generated_tokens", limit) < limit:
                raise StreamersError(
                    "the answer is cut short: it reached the server's own limit, or filled its "
                    "context.\nRaise that on the server, or set a limit with -n."
                )
            return "length"
        if self.finish_reason not in _WHOLE:
            raise StreamersError(f"the server ended the answer for {self.finish_reason!r:.40}.")
        if self._calls:
            for call in [self._read_call(each) for each in self._calls.values()]:
                self.events.on_tool_call(call)
            return "tool_calls"
        if request.tool_choice not in ("auto", "none"):
            raise StreamersError("the server's model called no tool, though it had to.")
        if has_form(request):
            self._write(checked_answer(request, "".join(self._received)))
        return "stop"

    def end(self, reason: FinishReason) -> Iterator[Event]:
        self.events.end(reason, answer="".join(self._written))
        counts: dict[str, Any] = self._counts
        for event in self.events.take():
            yield replace(event, **counts) if isinstance(event, End) else event

    def _put(self, parts: list[Part]) -> None:
        for text, is_reasoning in parts:
            if is_reasoning:
                self._has_reasoned = self._has_reasoned or bool(text.strip())
                if words := self._thinking_chunker.feed(text):
                    self.events.on_thinking_text(words)
                continue
            if words := self._thinking_chunker.finish():
                self.events.on_thinking_text(words)
            if has_form(self._request):
                self._received.append(text)
                continue
            if self._has_reasoned and not self._received:  # a blank line follows the reasoning
                text = text.lstrip("\n")
            if text:
                self._received.append(text)
                self._write(self._answer_chunker.feed(self._stops.feed(text)))

    def _write(self, text: str) -> None:
        if text:
            self._written.append(text)
            self.events.on_text(text)

    def _add_to_call(self, piece: Json) -> None:
        call = self._calls.setdefault(piece.get("index", piece.get("id")), _Call())
        function = piece.get("function") or {}
        call.id = piece.get("id") or call.id
        call.name = function.get("name") or call.name
        call.arguments += function.get("arguments") or ""

    def _read_call(self, call: _Call) -> FunctionCall:
        try:
            arguments = json.loads(call.arguments or "{}")
        except ValueError:
            arguments = None
        offered = [tool["function"]["name"] for tool in self._request.tools]
        if call.name not in offered or not isinstance(arguments, dict):
            raise StreamersError("the model wrote a call of a tool that can't be read. Ask again.")
        return FunctionCall(call.name, arguments, call.id or f"call_{os.urandom(12).hex()}")

    def _warn_of_what_was_passed_over(self) -> None:
        if self._has_reasoned and self._request.thinking is False:
            self.events.on_warning("the server's model reasoned, though it was asked not to")
        # A word is at least one token. ollama cuts a prompt that is too long, and does not say so.
        words = sum(len(message.content.split()) for message in self._request.messages)
        read = self._counts.get("input_tokens")
        if read and read < words:
            self.events.on_warning(
                f"the server read only {read:,} tokens of a prompt of {words:,} words. "
                "Raise its context, or state that with -c"
            )


def _counts_in(usage: Json) -> dict[str, int]:
    """Those that the server gives, under an `End`'s names for them."""
    counts = {
        "input_tokens": usage.get("prompt_tokens"),
        "cached_input_tokens": (usage.get("prompt_tokens_details") or {}).get("cached_tokens"),
        "generated_tokens": usage.get("completion_tokens"),
        "thinking_tokens": (usage.get("completion_tokens_details") or {}).get("reasoning_tokens"),
    }
    return {name: count for name, count in counts.items() if isinstance(count, int)}
