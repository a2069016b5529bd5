"""A text that does not fit: an answer for each piece, and their merging into one."""

from collections.abc import Generator, Iterator
from dataclasses import replace

from streamers import Interrupt, StreamersError
from streamers.events import End, Error, Event, Progress

from ..events import Planned, Step
from ..loading import Backend
from .answers import Question, answer, length_of
from .pieces import cut_to_fit

_CONTEXT = 8192
_MERGE = (
    "Those are answers about the parts of one long text, in order. Combine them into one answer "
    "about the whole text, without speaking of the parts."
)


class LongText:
    def __init__(
        self, backend: Backend, question: Question, size: int | None, interrupt: Interrupt
    ) -> None:
        self._backend, self._interrupt = backend, interrupt
        self._limit = min(backend.context_limit, size or _CONTEXT)
        self._room = question.room_to_answer(self._limit)
        self._question = question.with_room(self._room)

    def each_piece(self) -> Iterator[Event]:
        pieces = self._pieces()
        yield Planned("piece", len(pieces))
        once = {"reusable": 0} if len(pieces) > 1 else {}  # a long text would evict its own start
        for index, piece in enumerate(pieces):
            self._interrupt.check()
            request = self._question.about(piece, index=index, **once)
            yield from answer(self._backend, request, self._interrupt)

    def merged(self) -> Iterator[Event]:
        """Only the last answer has events of its own, and only it follows a schema."""
        texts, question, rounds = self._pieces(), self._question, 0
        asked = f" The request was: {question.prompt}" if question.prompt else ""
        merging = replace(question, prompt=_MERGE + asked)
        # Any two answers must fit one request, or the rounds would never end.
        spare = self._limit - self._room - self._length(merging, "-")
        if len(texts) > 1 and (longest := min(self._room, spare // 2 - 8)) < 1:
            raise StreamersError(
                "the context leaves no room to merge answers. Raise -c, or lower -n."
            )
        while len(texts) > 1:
            answers = yield from self._round(question, texts, longest, rounds := rounds + 1)
            texts, question = self._grouped(merging, answers), merging
        yield Planned("", 1)
        yield from answer(
            self._backend, question.about(texts[0], index=0, reusable=0), self._interrupt
        )

    def _round(
        self, question: Question, texts: list[str], longest: int, number: int
    ) -> Generator[Event, None, list[str]]:
        yield Planned("piece", len(texts))
        budget = min(question.request.thinking_budget or 0, longest // 2)
        plain = {"json_schema": None, "grammar": None, "choices": (), "show_prompt": False}
        answers = []
        for index, text in enumerate(texts):
            where = f"round {number}, piece {index + 1} of {len(texts)}"
            request = question.about(
                text, reusable=0, max_tokens=longest, thinking_budget=budget, **plain
            )
            for event in answer(self._backend, request, self._interrupt):
                if isinstance(event, Error):
                    raise StreamersError(f"{where}: {event.message}")
                if isinstance(event, End):
                    answers.append((event.answer or "").strip())
                    yield Step(event, f"answered {where}")
                elif isinstance(event, Progress):
                    yield event
            self._interrupt.check()
        return answers

    def _grouped(self, merging: Question, answers: list[str]) -> list[str]:
        groups: list[list[str]] = []
        for each in answers:
            if groups and (
                len(groups[-1]) < 2 or self._fits(merging, "\n\n".join([*groups[-1], each]))
            ):
                groups[-1].append(each)
            else:
                groups.append([each])
        return ["\n\n".join(group) for group in groups]

    def _pieces(self) -> list[str]:
        cut = cut_to_fit(self._question.text, lambda piece: self._fits(self._question, piece))
        return [piece for piece in cut if piece.strip()]

    def _fits(self, question: Question, text: str) -> bool:
        return self._length(question, text) < self._limit - self._room

    def _length(self, question: Question, text: str) -> int:
        return length_of(self._backend, question.about(text, reusable=None), self._interrupt)
