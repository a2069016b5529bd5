"""For `--extract`, stops the model after its first code block, and writes only the code."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from streamers import GenerationRequest, Interrupt
from streamers.events import End, Error, Event, Text, Thinking
from streamers.events.jobs import Output
from streamers.filters.fences import FirstBlock
from streamers.protocols import ChatBackend, ChatInfo


class CodeOnly:
    """Passes events on as if the code were the whole answer. One with no code goes at its end.

    An output that shows Markdown needs the code `fenced`, to know it for code.
    """

    def __init__(self, output: Output, fenced: bool = False) -> None:
        self._output = output
        self._fenced = fenced
        self._start_answer()

    def _start_answer(self) -> None:
        self._block = FirstBlock()
        self._passed: list[str] = []
        self._held_ids: list[int] = []  # those of text that was left out

    def __call__(self, event: Event) -> None:
        if isinstance(event, Text):
            self._held_ids += event.tokens
            self._pass_on(self._block.feed(event.text), event.index)
        elif isinstance(event, Thinking):
            self._output(replace(event, tokens=self._take_ids() + event.tokens))
        elif isinstance(event, End):
            rest = self._block.finish()
            self._pass_on(rest if self._block.fence else event.answer or "", event.index)
            tokens = self._take_ids() + event.tokens
            self._output(replace(event, answer="".join(self._passed), tokens=tokens))
            self._start_answer()
        else:
            self._output(event)

    def _pass_on(self, text: str, index: int | None) -> None:
        if not text:
            return
        fence = self._block.fence
        if self._fenced and fence and not self._passed:
            text = f"{fence.marker}{fence.info}\n{text}"
        self._passed.append(text)
        self._output(Text(text, self._take_ids(), index=index))

    def _take_ids(self) -> tuple[int, ...]:
        ids, self._held_ids = tuple(self._held_ids), []
        return ids


@dataclass(frozen=True)
class UntilCodeEnds:
    """A `ChatBackend` whose answers end with their first closing fence, as at a stop string."""

    backend: ChatBackend

    @property
    def info(self) -> ChatInfo:
        return self.backend.info

    def count(self, request: GenerationRequest) -> int:
        return self.backend.count(request)

    def close(self, wait: bool = True) -> None:
        self.backend.close(wait)

    def events(self, request: GenerationRequest, interrupt: Interrupt) -> Iterator[Event]:
        block = FirstBlock()
        stop = Interrupt()
        surplus_ids: list[int] = []  # what the model made before it could be stopped
        with interrupt.waking(stop.request):
            for event in self.backend.events(request, stop):
                match event:
                    case Text() if not block.is_over:
                        read_before = block.length
                        block.feed(event.text)
                        if block.is_over:
                            stop.request()
                        yield replace(event, text=event.text[: block.length - read_before])
                    case Text() | Thinking() if block.is_over:
                        surplus_ids += event.tokens
                    case Error() if block.is_over:
                        pass  # the answer was whole by then
                    case End() if block.is_over:
                        yield replace(
                            event,
                            finish_reason="stop",
                            answer=(event.answer or "")[: block.length],
                            tokens=(*surplus_ids, *event.tokens),
                        )
                    case _:
                        yield event
