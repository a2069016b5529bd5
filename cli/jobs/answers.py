"""One request's answer."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from streamers import GenerationRequest, Interrupt, StreamersError
from streamers.events import End, Error, Event

from ..loading import Backend

_ANSWER_TOKENS = 1024


@dataclass(frozen=True)
class Question:
    """What all of a run's requests have in common. `text` was piped or named, `prompt` typed."""

    request: GenerationRequest
    history: list[dict[str, Any]]
    text: str
    prompt: str

    def about(self, text: str, **fields: Any) -> GenerationRequest:
        """The text, then the prompt."""
        if self.prompt and text.strip():
            fields = {"reusable": len(text.rstrip("\n")) + 2} | fields
        return self.saying(self.joined(text), **fields)

    def joined(self, text: str) -> str:
        if self.prompt and text.strip():
            return text.rstrip("\n") + "\n\n" + self.prompt
        return self.prompt or (text if self.request.raw else text.rstrip("\n"))

    def saying(self, text: str, **fields: Any) -> GenerationRequest:
        turn = [{"role": "user", "content": text}] if text else []
        prompt = text if self.request.raw else [*self.history, *turn]
        return replace(self.request, prompt=prompt, **fields)

    def room_to_answer(self, limit: int) -> int:
        wanted = self.request.max_tokens
        return min(_ANSWER_TOKENS, limit // 4) if wanted is None else wanted

    def with_room(self, tokens: int | None) -> "Question":
        """Nobody watches each of many answers, so by default half their room is kept for them."""
        if tokens is None or self.request.thinking_budget is not None:
            return self
        return replace(self, request=replace(self.request, thinking_budget=tokens // 2))


def answer(backend: Backend, request: GenerationRequest, interrupt: Interrupt) -> Iterator[Event]:
    """The backend's events, with an error if the answer is not whole."""
    for event in backend.events(request, interrupt):
        if (
            isinstance(event, Error)
            and event.code == "prompt_too_long"
            and backend.context_limit < backend.trained_length
        ):
            event = replace(
                event, message=f"{event.message} (-c allows up to {backend.trained_length})"
            )
        if isinstance(event, End) and (why := _shortfall(request, event, backend.trained_length)):
            yield Error(why, event.finish_reason, index=event.index)
        yield event


def _shortfall(request: GenerationRequest, end: End, trained: int) -> str | None:
    if end.finish_reason == "context":
        total = end.input_tokens + end.generated_tokens
        remedy = "Raise -c, or limit" if total < trained else "The model knows no longer one. Limit"
        cause = f"the answer is cut short: it filled the context of {total} tokens."
        return f"{cause}\n{remedy} the answer with -n."
    if end.finish_reason == "length" and request.constrained and end.generated_tokens:
        return (
            f"the answer is cut short by -n {end.generated_tokens}, before its schema or grammar "
            "was complete. Raise -n."
        )
    ended_by_itself = end.finish_reason == "stop" and not request.stop
    if (
        end.thinking_tokens
        and not end.answer
        and (ended_by_itself or end.finish_reason == "length")
    ):
        return (
            f"the model spent its {end.generated_tokens} tokens on thinking, and gave no answer.\n"
            "Raise -n, or use --thinking-budget N or --thinking off."
        )
    return None


def length_of(backend: Backend, request: GenerationRequest, interrupt: Interrupt) -> int:
    """The prompt's tokens. One that is too long counts as the whole context."""
    *rest, end = backend.events(replace(request, max_tokens=0, show_prompt=False), interrupt)
    interrupt.check()
    for event in rest:
        if isinstance(event, Error) and event.code != "prompt_too_long":
            raise StreamersError(event.message)
    whole = isinstance(end, End) and end.finish_reason != "error"
    return getattr(end, "input_tokens", 0) if whole else backend.context_limit
