"""Answers a question from the passages that match it best, and says which of them it used."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Unpack

from .. import GenerationRequest, Interrupt, Message
from ..events import End, Event, Passage, Start, Text
from ..events.jobs import Output
from ..protocols import ChatBackend
from ..requests import GenerationOptions
from .citations import Evidence, SentenceMarker, marked
from .conversation import Conversation, converse
from .question import KEYWORDS, Question, answers_in

if TYPE_CHECKING:
    from ..documents.search import SearchIndex

NOT_ANSWERED = "The passages that were found don't answer this."
NOTHING_FOUND = "No passage has the words of this question."
UNFOUNDED = "\n\n(No passage was found that says this.)"

_PASSAGES = 3  # reading them is nearly all of the wait
_FOLLOW_UP_PASSAGES = 2  # for each of its two queries
_LONGEST_QUERY = 400  # characters of an earlier message, whose question comes last
_LEAST_SHARE = 0.5
_NO_ANSWER = "NONE FOUND"
_INSTRUCTION = (
    "Answer the question from the passages above alone, briefly and in {language}. "
    f"If they do not give the answer, write only: {_NO_ANSWER}\n\nQuestion: "
)
# By the first word of a letter's Unicode name. Japanese and Korean have Chinese characters too.
_LANGUAGES_OF_SCRIPTS = {"HIRAGANA": "Japanese", "HANGUL": "Korean", "CJK": "Chinese"}
_YES_OR_NO = re.compile(
    r"\W*(yes|no|ja|nein|oui|non|s[ií]|sim|não|да|нет|是的?|不是|否|はい|いいえ)\W*", re.IGNORECASE
)
_NUMBER = re.compile(r"\[\d{1,3}\]")
_MARKS = re.compile(rf" (?:{_NUMBER.pattern})+")


@dataclass(frozen=True)
class SourcedAnswer:
    """An answer, in which `[1]` stands for the source with that `number`."""

    text: str
    sources: tuple[Passage, ...]


def ask_with_sources(
    backend: ChatBackend,
    documents: "SearchIndex",
    prompt: str,
    output: Output | None = None,
    conversation: Conversation | None = None,
    **options: Unpack[GenerationOptions],
) -> SourcedAnswer:
    """Answer from the passages that match `prompt`. `output` gets each event as it happens.

    With a `conversation`, the prompt may follow up on it, and the exchange is added to it.
    """
    talk = conversation or Conversation()
    question = Question(GenerationRequest("", **options), talk.messages, "", prompt, KEYWORDS)
    talk.begin_exchange(prompt)
    sources: list[Passage] = []

    def follow(event: Event) -> None:
        talk(event)
        if isinstance(event, End):
            sources.extend(event.sources or ())
        if output:
            output(event)

    (answer,) = answers_in(with_sources(backend, documents, question, Interrupt()), follow)
    return SourcedAnswer(answer, tuple(sources))


def with_sources(
    backend: ChatBackend, index: "SearchIndex", question: Question, interrupt: Interrupt
) -> Iterator[Event]:
    """The events of an answer whose `End` has its `sources`.

    Only this question's passages are read. Of the history, the model gets questions and answers.
    """
    settings = question.settings
    if settings.constrained or settings.raw or settings.tools or settings.logprobs is not None:
        raise ValueError("an answer with sources has no fixed form, raw prompt, tools or logprobs")
    question = replace(question, history=[_as_written(each) for each in question.history])
    passages = _best_passages(index, question)
    if not passages:
        yield Start(backend.info.name, input_tokens=0, cached_input_tokens=0)
        yield Text(NOTHING_FOUND)
        yield replace(End.empty(answer=NOTHING_FOUND), sources=())
        return
    while len(passages) > 1 and not _fits(backend, _about(passages, question)):
        passages.pop()

    sources = _Sources(passages, question.prompt)
    events = converse(backend, _about(passages, question), interrupt, reusable=0)
    for event in marked(events, SentenceMarker(sources.mark_for, _NUMBER)):
        if isinstance(event, End):
            answer = event.answer or ""
            if event.finish_reason == "stop" and not sources.cited:
                remark = UNFOUNDED if answer else NOT_ANSWERED
                yield Text(remark, index=event.index)
                answer += remark
            event = replace(event, answer=answer, sources=sources.numbered())
        yield event


class _Sources:
    """Numbers passages in the order in which an answer first cites them."""

    def __init__(self, passages: list[Passage], question: str) -> None:
        self._evidence = Evidence(passages, _LEAST_SHARE, question)
        self._question = question
        self.cited: dict[Passage, int] = {}

    def mark_for(self, sentence: str) -> str:
        if _YES_OR_NO.fullmatch(sentence):  # what it says is in the question's words
            sentence = self._question
        behind = self._evidence.behind(sentence)
        numbers = [self.cited.setdefault(passage, len(self.cited) + 1) for passage in behind]
        return " " + "".join(f"[{number}]" for number in sorted(numbers)) if numbers else ""

    def numbered(self) -> tuple[Passage, ...]:
        return tuple(replace(passage, number=number) for passage, number in self.cited.items())


def _as_written(message: Message) -> Message:
    """An earlier answer without what was added to it, which the model would imitate."""
    if "sources" not in message.extra:
        return message
    if message.content in (NOT_ANSWERED, NOTHING_FOUND):
        return Message(message.role, _NO_ANSWER)
    return Message(message.role, _MARKS.sub("", message.content.removesuffix(UNFOUNDED)))


def _best_passages(index: "SearchIndex", question: Question) -> list[Passage]:
    """A follow-up such as "And when?" has its subject in the exchange before it.

    It may as well turn to another subject, so it is searched for both with that exchange and alone.
    Of two passages that have an answer's words, the earlier is cited.
    """
    last_exchange = [each for each in question.history if each.role != "system"][-2:]
    if not last_exchange:
        return index.search(question.prompt, _PASSAGES, with_replies=True)
    said = [each.content[-_LONGEST_QUERY:] for each in last_exchange if each.content != _NO_ANSWER]
    found: dict[tuple[str, str], Passage] = {}
    for query in (" ".join([*said, question.prompt]), question.prompt):
        for passage in index.search(query, _FOLLOW_UP_PASSAGES, with_replies=True):
            found.setdefault((passage.place, passage.text), passage)
    return list(found.values())


def _about(passages: list[Passage], question: Question) -> Question:
    """The question as the model gets it. Unless sampling was asked for, it has one answer."""
    stop = (*question.settings.stop, _NO_ANSWER)
    # No later request goes on from this one, since the next question has other passages.
    settings = replace(question.settings.steady(), stop=stop, continues=False)
    text = "".join(f"From {passage.place}:\n{passage.text}\n\n" for passage in passages)
    prompt = _INSTRUCTION.format(language=_language_of(question.prompt)) + question.prompt
    return replace(question, settings=settings, text=text, prompt=prompt)


def _language_of(prompt: str) -> str:
    """Unless these are named, a small model may answer in the instruction's English."""
    scripts = [unicodedata.name(each, "").partition(" ")[0] for each in prompt if each.isalpha()]
    is_mostly_latin = scripts.count("LATIN") > len(scripts) * 3 / 4  # which needs many letters
    for script, language in _LANGUAGES_OF_SCRIPTS.items():
        if script in scripts and not is_mostly_latin:
            return language
    return "the language of the question"


def _fits(backend: ChatBackend, question: Question) -> bool:
    """Without its history, which is cut to fit later."""
    limit = backend.info.context_limit
    system = [message for message in question.history if message.role == "system"]
    room = limit - min(question.room_to_answer(limit), limit // 2)
    return backend.count(replace(question, history=system).request()) <= room
