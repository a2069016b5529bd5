"""Puts a question to a chat backend, and explains an answer that is not whole."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from .. import GenerationRequest, Interrupt, Message
from ..errors import PromptTooLongError, StreamersError, UnfinishedCallError
from ..events import End, Error, Event, Notice
from ..events.jobs import Output
from ..protocols import ChatBackend, ChatInfo
from .messages import Part, Picture

_USUAL_ANSWER_TOKENS = 1024
_BLANK_LINE = "\n\n"

log = logging.getLogger(__name__)


class OptionNames(NamedTuple):
    """How the advice in an error spells the options that would help."""

    max_tokens: str
    ctx_size: str
    less_thinking: str


FLAGS = OptionNames("-n", "-c", "--thinking-budget N or --thinking off")
KEYWORDS = OptionNames("max_tokens", "ctx_size", "thinking_budget or thinking=False")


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
    names: OptionNames = FLAGS
    pictures: tuple[Picture, ...] = ()
    """Each has its place in the `message`."""

    @property
    def has_pictures(self) -> bool:
        """Whether the model must be one that can see."""
        return bool(self.pictures) or any(message.pictures for message in self.history)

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

    def adding(self, parts: Iterable[Part]) -> "Question":
        """The same prompt, with these after its text and pictures."""
        text, pictures = self.text, self.pictures
        for part in parts:
            if isinstance(part, Picture):
                pictures += (replace(part, at=len(text)),)
            else:
                text += part
        return replace(self, text=text, pictures=pictures)

    def request(self) -> GenerationRequest:
        request = self.request_for(self.message)
        if self.prompt and self.text.strip():
            request = request.quoting([self.text])
        if self.prompt and (self.text.strip() or self.pictures):  # a later question may repeat them
            request = replace(request, reusable=len(self.message) - len(self.prompt))
        return request

    def request_for(self, message: str) -> GenerationRequest:
        """The request in which the user says this, after the history."""
        if self.settings.raw:
            return replace(self.settings, prompt=message)
        if not (message or self.pictures):
            return replace(self.settings, prompt=self.history)
        asked = Message("user", message, pictures=self.pictures)
        return replace(self.settings, prompt=[*self.history, asked])

    def events(self, backend: ChatBackend, interrupt: Interrupt, **changes: Any) -> Iterator[Event]:
        """Ask it, with any `changes` to its request."""
        request = replace(self.request(), **changes)
        yield from explained(backend.events(request, interrupt), request, backend.info, self.names)

    def room_to_answer(self, context_limit: int) -> int:
        """How many tokens of the context to keep free for the answer."""
        if self.settings.max_tokens is None:
            return min(_USUAL_ANSWER_TOKENS, context_limit // 4)
        return self.settings.max_tokens

    def with_thinking_capped(self, room: int | None) -> "Question":
        """Nobody watches each of many answers, so by default reasoning gets half their room."""
        if room is None:
            return self
        return replace(self, settings=replace(self.settings, thinking_cap=room // 2))


def answers_in(events: Iterable[Event], output: Output | None) -> list[str]:
    """Follow a job's events to their end. An error is raised, and a warning is logged."""
    answers = []
    for event in events:
        if output:
            output(event)
        if isinstance(event, Error):
            error = StreamersError(event.message)
            error.code = event.code or ""
            raise error
        if isinstance(event, Notice):
            log.warning("%s", event.message)
        elif isinstance(event, End):
            answers.append(event.answer or "")
    return answers


def explained(
    events: Iterable[Event], request: GenerationRequest, info: ChatInfo, names: OptionNames = FLAGS
) -> Iterator[Event]:
    """A request's events, with an `Error` before the end if the answer is not whole."""
    lost_call = None
    for event in events:
        if isinstance(event, Error) and event.code == UnfinishedCallError.code:
            lost_call = event  # the end, which comes next, has the cause
            continue
        if isinstance(event, Error) and event.code == PromptTooLongError.code:
            if info.context_limit < info.trained_length:
                advice = f"{names.ctx_size} allows up to {info.trained_length}"
                event = replace(event, message=f"{event.message} ({advice})")
        elif isinstance(event, End):
            if problem := _shortfall(request, event, info, lost_call is not None, names):
                yield Error(problem, event.finish_reason, index=event.index)
            elif lost_call:
                yield lost_call
        yield event


def _shortfall(
    request: GenerationRequest, end: End, info: ChatInfo, lost_call: bool, names: OptionNames
) -> str | None:
    """What is wrong with an answer that ended this way, if anything is."""
    limit = names.max_tokens
    if end.finish_reason == "context":
        total = end.input_tokens + end.generated_tokens
        cause = f"the answer is cut short: it filled the context of {total} tokens."
        if total < info.trained_length:
            return f"{cause}\nRaise {names.ctx_size}, or limit the answer with {limit}."
        return f"{cause}\nThe model knows no longer one. Limit the answer with {limit}."
    reached_limit = end.finish_reason == "length"
    if reached_limit and request.constrained and end.generated_tokens:
        return (
            f"the answer is cut short by {limit} {end.generated_tokens}, before its schema or "
            f"grammar was complete. Raise {limit}."
        )
    has_nothing_else = not end.answer or request.tool_choice != "auto"
    is_past_thinking = end.generated_tokens > end.thinking_tokens
    was_to_call = request.may_call_tools and has_nothing_else and is_past_thinking
    if reached_limit and (lost_call or was_to_call):
        return (
            f"the answer is cut short by {limit} {end.generated_tokens}, and an unfinished call "
            f"of a tool is left out. Raise {limit}."
        )
    ended_by_itself = end.finish_reason == "stop" and not request.stop
    if end.thinking_tokens and not end.answer and (ended_by_itself or reached_limit):
        return (
            f"the model spent its {end.generated_tokens} tokens on thinking, and gave no answer.\n"
            f"Raise {limit}, or use {names.less_thinking}."
        )
    return None
