"""An exchange after earlier ones, of which as many are read as fit."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from streamers import Interrupt
from streamers.events import Event, Notice

from ..inputs.messages import Message
from ..loading import Backend
from .answers import Question, answer, length_of

_TURN_TOKENS = 8  # that a template puts around a message


def converse(backend: Backend, question: Question, interrupt: Interrupt) -> Iterator[Event]:
    history = question.history
    starts = [at for at, each in enumerate(history) if each["role"] == "user"]
    limit = backend.context_limit
    room = limit - min(question.room_to_answer(limit), limit // 2)  # -n is only an upper bound

    def without(count: int) -> Question:
        cut = [*starts, len(history)][count] if count else 0
        kept = [each for at, each in enumerate(history) if at >= cut or each["role"] == "system"]
        return replace(question, history=kept)

    def length(of: Question) -> int:
        return length_of(backend, of.about(of.text), interrupt)

    dropped = 0
    size = sum(len(each["content"].encode()) + _TURN_TOKENS for each in history)
    if (
        starts
        and size + len(question.joined(question.text).encode()) > room // 2
        and length(question) > room
    ):
        exchanges = [history[start:end] for start, end in pairwise([*starts, len(history)])]
        sizes = [_tokens(backend, question, each, interrupt) for each in exchanges]
        bare = length(replace(without(len(starts)), text="", prompt="-"))
        dropped = _to_drop(sizes, max(0, room - bare))
        while dropped < len(starts) and length(without(dropped)) > room:
            dropped += 1  # for a long question
        what = "exchange is" if dropped == 1 else f"{dropped} exchanges are"
        yield Notice(f"the conversation has outgrown the context, so its oldest {what} left out")
    fitted = without(dropped)
    yield from answer(backend, fitted.about(fitted.text), interrupt)


def _tokens(
    backend: Backend, question: Question, exchange: list[Message], interrupt: Interrupt
) -> int:
    text = "".join(each["content"] for each in exchange) or "-"
    request = replace(question.request, prompt=text, raw=True, system=None, continues=False)
    return length_of(backend, request, interrupt) + _TURN_TOKENS * len(exchange)


def _to_drop(sizes: list[int], room: int) -> int:
    """Replays the conversation, halving it each time that it filled the room.

    So every turn and every process makes the same cut, and the turns after it are cached.
    """
    dropped = 0
    for end in range(1, len(sizes) + 1):
        if sum(sizes[dropped:end]) > room * 7 // 8:
            while sum(sizes[dropped:end]) > room // 2:
                dropped += 1
    return dropped
