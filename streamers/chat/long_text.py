"""Answers about a text that does not fit the context: piece by piece, or merged into one."""

import re
from bisect import bisect_left
from collections.abc import Callable, Generator, Iterator
from dataclasses import replace
from typing import Unpack

from .. import GenerationRequest, Interrupt, StreamersError
from ..events import End, Error, Event, Notice, Progress
from ..events.jobs import Output, Planned, Step
from ..protocols import ChatBackend
from ..requests import GenerationOptions
from ..sentences import SENTENCE_BREAK
from .question import KEYWORDS, Question, answers_in

_DEFAULT_CONTEXT = 8192
_JOINING_TOKENS = 8  # what an answer may gain when it is tokenized again beside another
_HALF = 0.6  # of a piece that is cut in two, with a margin for finding a break
_MERGE_PROMPT = (
    "Those are answers about the parts of one long text, in order. Combine them into one answer "
    "about the whole text, without speaking of the parts."
)

_LINE_OR_SENTENCE_END = re.compile(rf"\n|{SENTENCE_BREAK}")
_SPACE = re.compile(r"\s")
_FIRST_TRY_CHARACTERS = 4096


def ask_about(
    backend: ChatBackend,
    text: str,
    prompt: str,
    output: Output | None = None,
    **options: Unpack[GenerationOptions],
) -> str:
    """Give one answer about a text of any length. `output` gets each event as it happens.

    If the text is a transcript with times, an answer in prose cites them.
    """
    if not text.strip():
        raise ValueError("there is no text to ask about")
    question = Question(GenerationRequest("", **options), [], text, prompt, KEYWORDS)
    if question.settings.constrained or question.settings.raw:
        events = LongText(backend, question, None, Interrupt()).merged()
    else:
        from .transcript_times import Transcripts

        transcripts = Transcripts(question)
        merged = LongText(backend, transcripts.question, None, Interrupt()).merged()
        events = transcripts.with_times(merged)
    (answer,) = answers_in(events, output)
    return answer


class LongText:
    """A question whose text is cut into pieces that each fit a context of `size`."""

    def __init__(
        self, backend: ChatBackend, question: Question, size: int | None, interrupt: Interrupt
    ) -> None:
        self._backend = backend
        self._interrupt = interrupt
        self._names = question.names
        self._limit = min(backend.info.context_limit, size or _DEFAULT_CONTEXT)
        self._answer_room = question.room_to_answer(self._limit)
        self._question = question.with_thinking_capped(self._answer_room)
        self._cut_off: list[str] = []  # where answers to merge met a limit that was not the user's

    def each_piece(self) -> Iterator[Event]:
        pieces = self._pieces()
        yield Planned("piece", len(pieces))
        for index, piece in enumerate(pieces):
            self._interrupt.check()
            question = self._question.about(piece)
            # In the prompt cache, a long text would evict its own start.
            reusable = 0 if len(pieces) > 1 else question.request().reusable
            yield from question.events(
                self._backend, self._interrupt, index=index, reusable=reusable
            )

    def merged(self) -> Iterator[Event]:
        """Answer each piece, then groups of those answers, until one is left.

        Only that last answer has events of its own, and only it follows a schema.
        """
        question, texts = self._question, self._pieces()
        merging = self._merging_question()
        round_number = 0
        while len(texts) > 1:
            round_number += 1
            longest = self._longest_partial_answer(merging)
            answers = yield from self._round(question, texts, longest, round_number)
            question = merging
            texts = self._grouped(merging, answers)
        yield Planned("", 1)
        last = question.about(texts[0])
        for event in last.events(self._backend, self._interrupt, index=0, reusable=0):
            if isinstance(event, End) and self._cut_off:
                yield Error(self._incompleteness(), "length", index=event.index)
            yield event

    def _incompleteness(self) -> str:
        places = self._cut_off[0]
        if others := len(self._cut_off) - 1:
            places += f", and {others} more"
        return (
            f"the result may lack a part: an answer to merge outgrew its room ({places}).\n"
            f"Ask for a shorter answer, or raise {self._names.ctx_size}."
        )

    def _merging_question(self) -> Question:
        prompt = _MERGE_PROMPT
        if self._question.prompt:
            prompt += f" The request was: {self._question.prompt}"
        settings = self._question.settings.quoting([self._question.text])  # not the pieces' answers
        return replace(self._question, settings=settings, prompt=prompt)

    def _longest_partial_answer(self, merging: Question) -> int:
        """Any two answers must fit one request, or the rounds would never end."""
        spare = self._limit - self._answer_room - self._count(merging.about("-"))
        longest = spare // 2 - _JOINING_TOKENS
        if min(longest, self._answer_room) < 1:
            raise self._no_room("the context leaves no room to merge answers")
        return longest

    def _no_room(self, problem: str) -> StreamersError:
        names = self._names
        return StreamersError(f"{problem}. Raise {names.ctx_size}, or lower {names.max_tokens}.")

    def _round(
        self, question: Question, texts: list[str], longest: int, number: int
    ) -> Generator[Event, None, list[str]]:
        yield Planned("piece", len(texts))
        ends = []
        for place, text in enumerate(texts, 1):
            where = f"round {number}, piece {place} of {len(texts)}"
            end = yield from self._partial_answer(question.about(text), longest, where)
            parts = [end]
            # Later rounds must make fewer answers, or they would never end.
            if self._outgrew_its_room(end) and number == 1:
                parts = []
                for half in _halves(text):
                    end = yield from self._partial_answer(question.about(half), longest, where)
                    parts.append(end)
            if any(map(self._outgrew_its_room, parts)):
                self._cut_off.append(where)
            yield Step(end, f"answered {where}")
            ends += parts
        cut = [e for e in ends if e.finish_reason == "length" and not self._outgrew_its_room(e)]
        if cut:
            yield Notice(
                f"in round {number}, {len(cut)} of the {len(ends)} answers to merge were cut off "
                f"at {self._answer_room} tokens, so the result may lack their ends. "
                f"Raise {self._names.max_tokens}"
            )
        return [(end.answer or "").strip() for end in ends]

    def _partial_answer(
        self, question: Question, longest: int, where: str
    ) -> Generator[Event, None, End]:
        """Without -n, the answer has all the room that its text leaves, up to `longest`."""
        room = question.settings.max_tokens or self._limit - self._count(question) - 1
        room = min(longest, room)
        events = question.events(
            self._backend,
            self._interrupt,
            prompt=replace(question.request(), choices=()).as_guided().prompt,  # with any fields
            reusable=0,
            max_tokens=room,
            thinking_budget=None,
            thinking_cap=min(question.settings.thinking_limit or 0, room // 2),
            json_schema=None,  # only the next round reads it, so it is plain text
            grammar=None,
            choices=(),
            show_prompt=False,
        )
        ends = []
        for event in events:
            if isinstance(event, Error):
                raise StreamersError(f"{where}: {event.message}")
            if isinstance(event, End):
                ends.append(event)
            elif isinstance(event, Progress):
                yield event
        self._interrupt.check()
        return ends[-1]

    def _outgrew_its_room(self, end: End) -> bool:
        """Whether the answer was cut off by a limit of ours, and not by the user's -n."""
        users_limit = self._question.settings.max_tokens
        return end.finish_reason == "length" and end.generated_tokens != users_limit

    def _grouped(self, merging: Question, answers: list[str]) -> list[str]:
        """The answers joined into as few texts as fit, with at least two in each but the last."""
        groups = [[answers[0]]]
        for each in answers[1:]:
            group = groups[-1]
            if len(group) < 2 or self._fits(merging.about("\n\n".join([*group, each]))):
                group.append(each)
            else:
                groups.append([each])
        return ["\n\n".join(group) for group in groups]

    def _pieces(self) -> list[str]:
        question = self._question
        pieces = cut_to_fit(question.text, lambda piece: self._fits(question.about(piece)))
        try:
            return [piece for piece in pieces if piece.strip()]
        except _NothingFits:
            raise self._no_room("the prompt and its answer leave no room for the text") from None

    def _fits(self, question: Question) -> bool:
        return self._count(question) < self._limit - self._answer_room

    def _count(self, question: Question) -> int:
        self._interrupt.check()
        return self._backend.count(question.request())


def _halves(text: str) -> list[str]:
    longest = max(1, int(len(text) * _HALF))
    return [half for half in cut_to_fit(text, lambda piece: len(piece) <= longest) if half.strip()]


class _NothingFits(ValueError):
    """Not even one character of a text fits."""


def cut_to_fit(text: str, fits: Callable[[str], bool]) -> Iterator[str]:
    """Pieces that join to `text`, cut at a line or sentence end, or failing that at a space."""
    start = 0
    while start < len(text):
        end = start + _longest_fit(text, start, fits)
        piece = text[start:end]
        if end < len(text):
            piece = _up_to_last_break(piece)
        start += len(piece)
        yield piece


def _up_to_last_break(piece: str) -> str:
    """A break in the first quarter would waste too much of the room."""
    for pattern in (_LINE_OR_SENTENCE_END, _SPACE):
        if breaks := list(pattern.finditer(piece, len(piece) // 4)):
            return piece[: breaks[-1].end()]
    return piece


def _longest_fit(text: str, start: int, fits: Callable[[str], bool]) -> int:
    """About how many characters from `start` fit. It doubles a guess, and then bisects."""
    fitting, too_long = 0, _FIRST_TRY_CHARACTERS
    while fits(text[start : start + too_long]):
        if start + too_long >= len(text):
            return len(text) - start
        fitting, too_long = too_long, 2 * too_long
    step = 1 + fitting // 64  # near enough, since the cut moves back to a break anyway
    sizes = range(fitting + 1, too_long, step)
    count = bisect_left(sizes, True, key=lambda size: not fits(text[start : start + size]))
    if count:
        return sizes[count - 1]
    if not fitting:
        raise _NothingFits
    return fitting
