"""Keeps a conversation's exchanges, and gives the model as many of them as fit its context."""

import json
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Unpack

from .. import FunctionCall, GenerationRequest, Interrupt, Message, StreamersError
from ..events import End, Error, Event, Notice, Thinking, ToolCall
from ..events.jobs import Output
from ..protocols import ChatBackend
from ..requests import GenerationOptions
from .message_files import (
    append_lines,
    line_of,
    read_conversation,
    with_system,
    without_last_exchange,
)
from .messages import Picture
from .question import KEYWORDS, Question, answers_in

_TURN_TOKENS = 8  # that a template puts around a message
# A request takes only so many messages. Even the largest context has no use for more than these.
_MOST_MESSAGES = 8_000


class Conversation:
    """The messages so far. With a `path`, it goes on from that file and adds each exchange to it.

    It is an output too. After `begin_exchange`, the events of the answer complete that exchange.
    """

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        self.path = None if path is None else Path(path)
        self.messages = _open(self.path) if self.path else []
        self.unanswered: Message | None = None
        """The latest message, if it got no text and so is not among `messages`."""
        self._unwritten: list[dict[str, Any]] = []  # lines that wait for the next exchange
        self._exchange = _Exchange(Message("user", ""), replaces=False)

    def ask(
        self,
        backend: ChatBackend,
        prompt: str,
        output: Output | None = None,
        pictures: Iterable[Picture] = (),
        **options: Unpack[GenerationOptions],
    ) -> str:
        """Give the answer to `prompt`, and keep both. `output` gets each event as it happens."""
        if (system := options.pop("system", None)) is not None:
            self.set_system(system)
        options.setdefault("continues", True)
        settings = GenerationRequest("", **options)
        question = Question(settings, self.messages, "", prompt, KEYWORDS, tuple(pictures))
        self.begin_exchange(prompt, pictures=question.pictures)

        def follow(event: Event) -> None:
            self(event)
            if output:
                output(event)

        (answer,) = answers_in(converse(backend, question, Interrupt()), follow)
        return answer

    def said_by(self, role: str) -> list[str]:
        return [message.content for message in self.messages if message.role == role]

    def set_system(self, text: str) -> None:
        messages = with_system(self.messages, text)
        if messages == self.messages:
            return
        line = Message("system", text).to_dict()
        if self.messages:
            line["replaces"] = True
        self._unwritten = [line]
        self.messages = messages

    def clear(self) -> None:
        """Keep only the system prompt. A file stays as it is, and is no longer added to."""
        self.messages = [message for message in self.messages if message.role == "system"]
        self.path = None
        self.unanswered = None

    def save_to(self, path: str | os.PathLike[str]) -> None:
        """Write it to a new file, which later exchanges are added to."""
        if os.path.lexists(path):
            raise StreamersError(f"{path} exists. Choose another name.")
        append_lines(Path(path), [line_of(message) for message in self.messages])
        self.path = Path(path)
        self._unwritten = []

    def earlier(self, replacing: bool = False) -> list[Message]:
        """What the model reads before a new message, which may be `replacing` the last one."""
        return without_last_exchange(self.messages) if replacing else self.messages

    @property
    def searched(self) -> list[Path]:
        """The files and folders that were searched for the last answer, if any were."""
        names = self.messages[-1].extra.get("searched") if self.messages else None
        return [Path(str(name)) for name in names] if isinstance(names, list) else []

    def begin_exchange(
        self, text: str, replacing: bool = False, pictures: tuple[Picture, ...] = ()
    ) -> None:
        asked = Message("user", text, pictures=pictures)
        self._exchange = _Exchange(asked, replacing)
        self.unanswered = None if replacing else asked

    def note_searched(self, paths: list[Path]) -> None:
        """Keep with this exchange where its passages came from, for a follow-up to search."""
        self._exchange.searched = [str(path.absolute()) for path in paths]

    def __call__(self, event: Event) -> None:
        exchange = self._exchange
        if isinstance(event, Error):
            exchange.has_failed = True
        elif isinstance(event, Thinking):
            exchange.reasoning.append(event.text)
        elif isinstance(event, ToolCall):
            exchange.calls.append(event.call)
        elif isinstance(event, End) and (added := exchange.messages(event)):
            self.messages = [*self.earlier(exchange.replaces), *added]
            self.unanswered = None
            lines = [line_of(message) for message in added]
            if exchange.replaces:
                lines[0]["replaces"] = True
            self._store(self._unwritten + lines)
            self._unwritten = []

    def _store(self, lines: list[dict[str, Any]]) -> None:
        if self.path:
            append_lines(self.path, lines)


def _open(path: Path) -> list[Message]:
    """The file's messages. A file that can't be added to fails now, before an answer is lost."""
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise StreamersError(f"can't write {path}. Check its folder and its permissions.")
    return read_conversation(path) if path.exists() else []


@dataclass
class _Exchange:
    """A message that is being answered, and what its answer has brought so far."""

    asked: Message
    replaces: bool
    has_failed: bool = False
    calls: list[FunctionCall] = field(default_factory=list)
    reasoning: list[str] = field(default_factory=list)
    searched: list[str] = field(default_factory=list)

    def messages(self, end: End) -> list[Message]:
        """What it adds to the conversation, which is nothing if no answer came."""
        if not (end.answer or self.calls or end.finish_reason == "stop"):
            return []
        extra: dict[str, Any] = {}
        if self.has_failed or end.finish_reason == "interrupted":
            extra["interrupted"] = True
        if self.calls and self.reasoning:  # the model reads it again with the calls' results
            extra["reasoning_content"] = "".join(self.reasoning)
        if end.sources is not None:
            extra["sources"] = [json.loads(source.to_json()) for source in end.sources]
        if self.searched:
            extra["searched"] = self.searched
        answer = Message("assistant", end.answer or "", tool_calls=tuple(self.calls), extra=extra)
        # Nothing was asked if the file already ended with the user's message or a tool's result.
        return [self.asked, answer] if self.asked.parts else [answer]


def converse(
    backend: ChatBackend, question: Question, interrupt: Interrupt, **changes: Any
) -> Iterator[Event]:
    """Ask the question, without the oldest exchanges of a history that has outgrown the context."""
    history = _HistoryFitter(backend, question, interrupt)
    dropped = history.exchanges_to_drop()
    if dropped and not history.is_refused(dropped):
        oldest = "exchange is" if dropped == 1 else f"{dropped} exchanges are"
        yield Notice(f"the conversation has outgrown the context, so its oldest {oldest} left out")
    yield from history.without(dropped).events(backend, interrupt, **changes)


class _HistoryFitter:
    """Works out how much of a question's history fits the context.

    An exchange is what the user said, and all that follows it up to their next message after an
    answer. The one that is being answered always stays, though it may have begun in the history,
    as it has when a tool's result comes last.
    """

    def __init__(self, backend: ChatBackend, question: Question, interrupt: Interrupt) -> None:
        self._backend = backend
        self._question = question
        self._interrupt = interrupt
        self._starts = _exchange_starts(question)
        limit = backend.info.context_limit
        # -n is only an upper bound, so it never takes more than half of the context.
        self._room = limit - min(question.room_to_answer(limit), limit // 2)

    def without(self, count: int) -> Question:
        """The question, less its oldest `count` exchanges. System messages always stay."""
        if count == 0:
            return self._question
        messages, cut = self._question.history, self._starts[count]
        system = [message for message in messages[:cut] if message.role == "system"]
        return replace(self._question, history=system + messages[cut:])

    def is_refused(self, dropped: int) -> bool:
        """Whether the backend will refuse the prompt as too long, even without these exchanges."""
        if dropped < len(self._starts) - 1:
            return False
        return self._count(self.without(dropped)) >= self._backend.info.context_limit

    def exchanges_to_drop(self) -> int:
        total = len(self._starts) - 1  # the last is the current one
        exchanges = [self._exchange(number) for number in range(total)]
        too_old = _steady_cut([len(exchange) for exchange in exchanges], _MOST_MESSAGES)
        if total == 0 or self._fits(self.without(too_old)):
            return too_old
        system = [message for message in self._question.history if message.role == "system"]
        bare = self._count(Question(self._question.settings, system, "", "-"))
        sizes = [self._tokens_of(exchange) for exchange in exchanges[too_old:]]
        dropped = too_old + _steady_cut(sizes, max(0, self._room - bare))
        while dropped < total and not self._fits(self.without(dropped)):
            dropped += 1  # the current exchange is a long one
        return dropped

    def _exchange(self, number: int) -> list[Message]:
        return self._question.history[self._starts[number] : self._starts[number + 1]]

    def _fits(self, question: Question) -> bool:
        """A token has at least one byte, so a short conversation needs no counting."""
        settings = question.settings
        if settings.tools or settings.constrained or question.has_pictures:  # they add to the text
            return self._count(question) <= self._room
        most = sum(len(_text_of(message).encode()) + _TURN_TOKENS for message in question.history)
        most += len(question.message.encode())
        return most <= self._room // 2 or self._count(question) <= self._room

    def _count(self, question: Question) -> int:
        self._interrupt.check()
        return self._backend.count(question.request())

    def _tokens_of(self, exchange: list[Message]) -> int:
        text = "".join(_text_of(message) for message in exchange)
        pictures = tuple(picture for message in exchange for picture in message.pictures)
        settings = replace(self._question.settings, raw=not pictures, tools=(), tool_choice="auto")
        alone = Question(settings, [], text or "-", "", pictures=pictures)
        return self._count(alone) + _TURN_TOKENS * len(exchange)


def _exchange_starts(question: Question) -> list[int]:
    """Where each exchange starts in the history. The last is the one that is being answered."""
    roles = [message.role for message in question.history]
    if question.message or question.pictures:
        roles.append("user")
    starts: list[int] = []
    is_answered = True
    for at, role in enumerate(roles):
        if role == "user" and is_answered:
            starts.append(at)
        if starts and role != "system":
            is_answered = role == "assistant"
    return starts or [0]


def _text_of(message: Message) -> str:
    return message.content + "".join(str(call.to_dict()) for call in message.tool_calls)


def _steady_cut(sizes: list[int], room: int) -> int:
    """How many of the first `sizes` to drop, so that the rest fit in `room`.

    It replays the conversation, and halves it each time that it nearly filled the room. So every
    turn and every process makes the same cut, and the turns after the cut stay cached.
    """
    dropped = held = 0
    for size in sizes:
        held += size
        if held > room * 7 // 8:
            while held > room // 2:
                held -= sizes[dropped]
                dropped += 1
    return dropped
