"""Puts a question to a chat backend, and explains an answer that is not whole."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from .. import GenerationRequest, Interrupt, Message, UnfinishedCallError
from ..events import End, Error, Event, Notice
from ..protocols import ChatBackend, ChatInfo

_USUAL_ANSWER_TOKENS = 1024
_BLANK_LINE = "\n\n"

Exchange = list[Message]
"""What the user said, and all that follows it up to their next message after an answer."""

_TURN_TOKENS = 8  # that a template puts around a message
# A request takes only so many messages. Even the largest context has no use for more than these.
_MOST_MESSAGES = 8_000


@dataclass(frozen=True)
class Question:
    """What the user asked, from which a job makes one request or many."""

    settings: GenerationRequest
    """A request with everything but its prompt."""
    history: list[Message]
    text: str
    """What was piped in or named by `--file`."""
    prompt: str
    """What was typed. The model reads it after the text."""

    @property
    def message(self) -> str:
        """The text and the prompt, as the user's one message."""
        if self.prompt and self.text.strip():
            return self.text.rstrip("\n") + _BLANK_LINE + self.prompt
        if self.prompt:
            return self.prompt
        return self.text if self.settings.raw else self.text.rstrip("\n")

    def about(self, text: str) -> "Question":
        """The same prompt, about another text."""
        return replace(self, text=text)

    def request(self) -> GenerationRequest:
        request = self.request_for(self.message)
        if self.prompt and self.text.strip():  # a later question may be about the same text
            return replace(request, reusable=len(self.message) - len(self.prompt))
        return request

    def request_for(self, message: str) -> GenerationRequest:
        """The request in which the user says this, after the history."""
        if self.settings.raw:
            return replace(self.settings, prompt=message)
        if not message:
            return replace(self.settings, prompt=self.history)
        return replace(self.settings, prompt=[*self.history, Message("user", message)])

    def room_to_answer(self, context_limit: int) -> int:
        """How many tokens of the context to keep free for the answer."""
        if self.settings.max_tokens is None:
            return min(_USUAL_ANSWER_TOKENS, context_limit // 4)
        return self.settings.max_tokens

    def with_thinking_capped(self, room: int | None) -> "Question":
        """Nobody watches each of many answers, so by default reasoning gets half their room."""
        if room is None or self.settings.thinking_budget is not None:
            return self
        return replace(self, settings=replace(self.settings, thinking_budget=room // 2))


def answer(
    backend: ChatBackend, request: GenerationRequest, interrupt: Interrupt
) -> Iterator[Event]:
    """The backend's events, with an `Error` before the end if the answer is not whole."""
    yield from explained(backend.events(request, interrupt), request, backend.info)


def explained(
    events: Iterable[Event], request: GenerationRequest, info: ChatInfo
) -> Iterator[Event]:
    """The same as `answer`, for events that have been fetched in another way."""
    lost_call = None
    for event in events:
        if isinstance(event, Error) and event.code == UnfinishedCallError.code:
            lost_call = event  # the end, which comes next, has the cause
            continue
        if isinstance(event, Error):
            event = _with_advice(event, info)
        elif isinstance(event, End):
            if problem := _shortfall(request, event, info, lost_call is not None):
                yield Error(problem, event.finish_reason, index=event.index)
            elif lost_call:
                yield lost_call
        yield event


def _with_advice(error: Error, info: ChatInfo) -> Error:
    if error.code == "prompt_too_long" and info.context_limit < info.trained_length:
        return replace(error, message=f"{error.message} (-c allows up to {info.trained_length})")
    return error


def _shortfall(request: GenerationRequest, end: End, info: ChatInfo, lost_call: bool) -> str | None:
    """What is wrong with an answer that ended this way, if anything is."""
    if end.finish_reason == "context":
        total = end.input_tokens + end.generated_tokens
        cause = f"the answer is cut short: it filled the context of {total} tokens."
        if total < info.trained_length:
            return f"{cause}\nRaise -c, or limit the answer with -n."
        return f"{cause}\nThe model knows no longer one. Limit the answer with -n."
    reached_limit = end.finish_reason == "length"
    if reached_limit and request.constrained and end.generated_tokens:
        return (
            f"the answer is cut short by -n {end.generated_tokens}, before its schema or grammar "
            "was complete. Raise -n."
        )
    has_nothing_else = not end.answer or request.tool_choice != "auto"
    is_past_thinking = end.generated_tokens > end.thinking_tokens
    was_to_call = request.may_call_tools and has_nothing_else and is_past_thinking
    if reached_limit and (lost_call or was_to_call):
        return (
            f"the answer is cut short by -n {end.generated_tokens}, and an unfinished call of a "
            "tool is left out. Raise -n."
        )
    ended_by_itself = end.finish_reason == "stop" and not request.stop
    if end.thinking_tokens and not end.answer and (ended_by_itself or reached_limit):
        return (
            f"the model spent its {end.generated_tokens} tokens on thinking, and gave no answer.\n"
            "Raise -n, or use --thinking-budget N or --thinking off."
        )
    return None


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
