"""One answer, an answer for each piece of a long text, or one for each line."""

import threading
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any

from streamers import GenerationRequest, Interrupt, StreamersError
from streamers.events import End, Error, Event, Progress, Start

from ..events import Planned, failure
from .pieces import cut_to_fit

if TYPE_CHECKING:
    from streamers.backends.llama import Generator

_READ_AHEAD = 8  # lines for each slot, so that one long answer does not idle the others
_SPLIT_CONTEXT = 8192
_SPLIT_ANSWER_TOKENS = 1024


@dataclass(frozen=True)
class Question:
    """What all of a run's requests have in common. `text` was piped in, and `prompt` typed."""

    request: GenerationRequest
    history: list[dict[str, Any]]
    text: str
    prompt: str

    def about(self, text: str, **fields: Any) -> GenerationRequest:
        """The text, then the prompt."""
        if self.prompt and text.strip():
            lead = text.rstrip("\n") + "\n\n"
            return self._saying(lead + self.prompt, **{"reusable": len(lead)} | fields)
        return self._saying(
            self.prompt or (text if self.request.raw else text.rstrip("\n")), **fields
        )

    def before(self, line: str, index: int) -> GenerationRequest:
        """The prompt, then the line."""
        lead = f"{self.prompt}\n\n" if self.prompt else ""
        return self._saying(lead + line, index=index, reusable=len(lead))

    def _saying(self, text: str, **fields: Any) -> GenerationRequest:
        turn = [{"role": "user", "content": text}] if text else []
        prompt = text if self.request.raw else [*self.history, *turn]
        return replace(self.request, prompt=prompt, **fields)


def answer(
    backend: "Generator", request: GenerationRequest, interrupt: Interrupt
) -> Iterator[Event]:
    """The backend's events, with an error if the answer is not whole."""
    for event in backend.events(request, interrupt):
        if isinstance(event, End) and (why := _shortfall(request, event)):
            yield Error(why, event.finish_reason, index=event.index)
        yield event


def _shortfall(request: GenerationRequest, end: End) -> str | None:
    if end.finish_reason == "context":
        return (
            f"the answer is cut short: it filled the context of "
            f"{end.input_tokens + end.generated_tokens} tokens.\n"
            "Raise -c, or limit the answer with -n."
        )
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


def _with_room(question: Question, tokens: int | None) -> Question:
    """Nobody watches each of many answers, so by default half of the room is kept for it."""
    if tokens is None or question.request.thinking_budget is not None:
        return question
    return replace(question, request=replace(question.request, thinking_budget=tokens // 2))


def answer_pieces(
    backend: "Generator", question: Question, size: int | None, interrupt: Interrupt
) -> Iterator[Event]:
    limit, wanted = min(backend.context_limit, size or _SPLIT_CONTEXT), question.request.max_tokens
    room = limit - (min(_SPLIT_ANSWER_TOKENS, limit // 4) if wanted is None else wanted)
    question = _with_room(question, limit - room)

    def fits(piece: str) -> bool:
        *_, end = backend.events(question.about(piece, max_tokens=0, show_prompt=False), interrupt)
        interrupt.check()
        return isinstance(end, End) and end.input_tokens < room

    pieces = [piece for piece in cut_to_fit(question.text, fits) if piece.strip()] or [""]
    yield Planned("piece", len(pieces))
    for index, piece in enumerate(pieces):
        interrupt.check()
        once = {"reusable": 0} if len(pieces) > 1 else {}  # a long text would evict its own start
        yield from answer(backend, question.about(piece, index=index, **once), interrupt)


def answer_lines(
    backend: "Generator",
    question: Question,
    lines: Iterator[str | StreamersError],
    slots: int,
    interrupt: Interrupt,
) -> Iterator[Event]:
    """Lines are answered side by side, and their events given in the order of the input."""
    question = _with_room(question, question.request.max_tokens)
    # A shared batch changes the logits slightly, and with the timing of the input.
    slots = slots if question.request.seed is None else 1
    free, unwritten = threading.Semaphore(slots), threading.Semaphore(_READ_AHEAD * slots)
    arrived: SimpleQueue[Event | tuple[str | StreamersError] | Exception | None] = SimpleQueue()

    def read() -> None:
        try:
            for line in lines:
                unwritten.acquire()
                free.acquire()
                arrived.put((line,))
        except Exception as error:
            arrived.put(error)
        arrived.put(None)

    def run(line: str | StreamersError, index: int) -> None:
        try:
            for event in _answer_line(backend, question, line, index, interrupt):
                arrived.put(event)
        except Exception as error:  # so that the index still gets its end
            arrived.put(error)
            for event in failure(error, index, answer="", input=""):
                arrived.put(event)
        free.release()

    yield Planned("line")
    threading.Thread(target=read, daemon=True).start()
    held: dict[int | None, deque[Event]] = defaultdict(deque)
    started, written, reading, error = 0, 0, True, None
    with interrupt.waking(lambda: arrived.put(None)):
        while reading or written < started:
            match item := arrived.get():
                case (line,) if reading:
                    threading.Thread(target=run, args=(line, started), daemon=True).start()
                    started += 1
                case Progress():
                    yield item
                case Event():
                    held[item.index].append(item)
                case None | Exception():
                    reading, error = False, error or item
            while held[written]:
                yield (event := held[written].popleft())
                if isinstance(event, End):
                    del held[written]
                    written += 1
                    unwritten.release()
    if error:
        raise error


def _answer_line(
    backend: "Generator",
    question: Question,
    line: str | StreamersError,
    index: int,
    interrupt: Interrupt,
) -> Iterator[Event]:
    if isinstance(line, StreamersError):
        yield from failure(line, index, answer="", input="")
    elif not line.strip():
        yield Start(backend.name, input_tokens=0, cached_input_tokens=0, index=index)
        yield End((), "stop", 0, 0, 0, 0, None, 0.0, "", line, index=index)
    else:
        for event in answer(backend, question.before(line, index), interrupt):
            yield replace(event, input=line) if isinstance(event, End) else event
