"""Puts a question to a chat backend, and explains an answer that is not whole."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from streamers import GenerationRequest, Interrupt, Message, UnfinishedCallError
from streamers.events import End, Error, Event

from ..backends import ChatBackend, ChatInfo

_USUAL_ANSWER_TOKENS = 1024
_BLANK_LINE = "\n\n"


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
