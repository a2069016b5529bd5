"""Answers the next message of a conversation, after as many earlier exchanges as fit."""

from collections.abc import Iterator
from dataclasses import replace

from streamers import Interrupt, Message
from streamers.events import Event, Notice

from ..backends import ChatBackend
from .question import Question, answer

Exchange = list[Message]
"""What the user said, and all that follows it up to their next message after an answer."""

_TURN_TOKENS = 8  # that a template puts around a message
# A request takes only so many messages. Even the largest context has no use for more than these.
_MOST_MESSAGES = 8_000


def converse(backend: ChatBackend, question: Question, interrupt: Interrupt) -> Iterator[Event]:
    history = _History(backend, question, interrupt)
    dropped = history.exchanges_to_drop()
    request = history.without(dropped).request()
    if dropped and not history.is_refused(dropped):
        oldest = "exchange is" if dropped == 1 else f"{dropped} exchanges are"
        yield Notice(f"the conversation has outgrown the context, so its oldest {oldest} left out")
    yield from answer(backend, request, interrupt)


class _History:
    """Works out how much of a question's history fits the context.

    The exchange that is being answered always stays, though it may have begun in the history, as
    it has when a tool's result comes last.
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

    def _exchange(self, number: int) -> Exchange:
        return self._question.history[self._starts[number] : self._starts[number + 1]]

    def _fits(self, question: Question) -> bool:
        """A token has at least one byte, so a short conversation needs no counting."""
        most = sum(len(_text_of(message).encode()) + _TURN_TOKENS for message in question.history)
        most += len(question.message.encode())
        if question.settings.tools:  # the template adds their schemas, and text of its own
            return self._count(question) <= self._room
        return most <= self._room // 2 or self._count(question) <= self._room

    def _count(self, question: Question) -> int:
        self._interrupt.check()
        return self._backend.count(question.request())

    def _tokens_of(self, exchange: Exchange) -> int:
        text = "".join(_text_of(message) for message in exchange)
        settings = replace(self._question.settings, raw=True, tools=(), tool_choice="auto")
        alone = Question(settings, [], text or "-", "")
        return self._count(alone) + _TURN_TOKENS * len(exchange)


def _exchange_starts(question: Question) -> list[int]:
    """Where each exchange starts in the history. The last is the one that is being answered."""
    roles = [message.role for message in question.history]
    if question.message:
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
