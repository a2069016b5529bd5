"""The options that say what `generate` asks, and how a long text is dealt with."""

import os
import re
from dataclasses import replace
from pathlib import Path

from streamers import GenerationRequest, Message, StreamersError
from streamers.chat import read_messages
from streamers.chat.messages import Part
from streamers.chat.question import Question
from streamers.errors import UsageError
from streamers.text_files import checked

from ..hosting.options import ChatModelOptions, name_and_server
from ..hosting.resident.progress_relay import relayed_progress
from ..options.declaring import (
    OptionConflict,
    argument,
    option,
    option_group,
    option_sources,
    refuse_together,
    switch,
)
from ..options.precedence import ValueSource
from ..terminal.console import Console
from ..terminal.panel import WaitingPanel
from ..terminal.streams import read_stdin, stdin_has_data
from .answer import AnswerOptions
from .history import KeptConversation
from .sight import Sight

_ASKS_FOR_A_SUMMARY = re.compile(
    r"\b(summar|sum (\w+ )?up|recap|tl;?dr|(main|key) points|zusammenfass|fass\w* .*zusammen"
    r"|résum|resum(en|o|a)|riassu|samenvat)|总结|總結|摘要|要約|요약",
    re.IGNORECASE,
)


@option_group
class ConversationOptions:
    """What `generate` and `chat` start from."""

    system: str | None = option(
        "--system", metavar="TEXT", help="A system prompt: standing instructions for the model."
    )
    file: list[Path] | None = option(
        "--file",
        metavar="PATH",
        help="Let the model read this first: a text, PDF or Word file, a picture, a folder, or a "
        "pattern in quotes. Can be repeated.",
    )
    search: bool | None = switch(
        "--search",
        default=None,
        help="Read only the passages that best match the question, and list the answer's sources.",
    )
    meaning: bool = switch(
        "--meaning", help="With --search, also find English passages that say it in other words."
    )
    conversation: str | None = option(
        "--conversation",
        metavar="FILE",
        help="Keep the conversation in this file, and go on from what it has. "
        "chat also takes a number that `streamgen history` lists.",
    )
    resume: bool = switch(
        "--continue",
        allow_from_autoenv=False,
        help="Go on from the last conversation that you had in a terminal.",
    )
    sources: dict[str, ValueSource] = option_sources()

    def __post_init__(self) -> None:
        refuse_together("--continue", self.resume, conversation=self.conversation)
        may_search = self.search or (self.search is None and (self.resume or self.conversation))
        if self.meaning and not may_search:
            raise OptionConflict("--meaning goes with --search.", "--meaning")

    @property
    def names_model(self) -> bool:
        """Whether the model was asked for in this run, and is not only a default."""
        return self.sources["model"] >= ValueSource.PRESET

    def open_conversation(
        self, model: ChatModelOptions, by_number: bool = False
    ) -> KeptConversation:
        """With `by_number`, --conversation may be a number in the history."""
        if self.resume:
            conversation = KeptConversation.last()
        elif self.conversation:
            conversation = KeptConversation.named(self.conversation, "", by_number)
        else:
            conversation = KeptConversation("", self._first_messages())
        is_from_history = bool(conversation.model)  # no other has a model of its own
        was_held_elsewhere = name_and_server(conversation.model)[1] != model.remote_url
        has_default_server = model.remote and self.sources["remote"] < ValueSource.PRESET
        if is_from_history and was_held_elsewhere and has_default_server:
            # The command starts again without it, so a default never sends an old conversation.
            raise OptionConflict("this conversation was not held with that server.", "--remote")
        if not is_from_history or self.names_model:
            conversation.model = model.model
        is_only_a_default = self.sources["system"] <= ValueSource.TABLE
        keeps_own_system = conversation.said_by("system") and is_only_a_default
        if self.system is not None and not keeps_own_system:
            conversation.set_system(self.system)
        return conversation

    def searched_before(self, conversation: KeptConversation) -> list[Path]:
        """The files that a follow-up searches again, under names as short as the user's were.

        A conversation file may come from anywhere, so what it names is read only with --search.
        """
        is_own = self.resume or conversation.history_file is not None
        if not (is_own if self.search is None else self.search):
            return []
        here = Path.cwd()
        return [
            path.relative_to(here) if path.is_relative_to(here) else path
            for path in conversation.searched
        ]

    def _first_messages(self) -> list[Message]:
        """What a new conversation starts with."""
        return []


@option_group
class PromptOptions(ConversationOptions):
    """Where `generate` gets its question from."""

    prompt: str | None = argument("[PROMPT]", "What to ask. It comes after any text piped in.")
    messages: Path | None = option(
        "--messages", metavar="FILE", help="Start from these earlier messages, in OpenAI's JSON."
    )
    raw: bool = switch("--raw", help="Have the model continue the text, without its chat template.")
    show_prompt: bool = switch(
        "--show-prompt", help="Write the prompt first, as the model sees it."
    )
    split: bool = switch("--split", help="Cut a long text into pieces, and answer each one.")
    merge: bool = switch(
        "--merge", help="Like --split, then combine the answers into one. Use it to summarise."
    )
    no_stdin: bool = switch("--no-stdin", help="Don't read stdin, as inside a `while read` loop.")

    @property
    def converses(self) -> bool:
        return bool(self.conversation or self.resume)

    @property
    def cuts_text(self) -> bool:
        return self.split or self.merge

    @property
    def _text_only_flag(self) -> str | None:
        """The option, if any is given, that has no use for a picture."""
        flags = {"raw": self.raw, "split": self.split, "merge": self.merge, "search": self.search}
        return next((f"--{name}" for name, is_given in flags.items() if is_given), None)

    @property
    def summarises(self) -> bool:
        """Other answers, such as a translation of subtitles, have no room for added times."""
        return (self.merge or asks_for_a_summary(self.prompt or "")) and not self.raw

    def question(
        self, settings: GenerationRequest, history: list[Message], sight: Sight, console: Console
    ) -> Question:
        """The prompt and the files that are read whole, without what is piped in."""
        checked((self.prompt or "") + (self.system or ""), "the prompt")
        settings = replace(
            settings, raw=self.raw, show_prompt=self.show_prompt, continues=self.converses
        )
        if self.file and self.prompt and os.path.isfile(self.prompt):  # noqa: PTH113 (Path's raises on a long prompt)
            console.warn(
                f"the name {self.prompt} is taken as the prompt, since --file takes only one. "
                "Put a pattern in quotes, or repeat --file"
            )
        question = Question(settings, history, "", self.prompt or "")
        if not self.file or self.search:
            return question
        from streamers.documents.attachments import attached

        reader = None if self._text_only_flag else sight
        return question.adding(attached(self.file, console.note, reader))

    def with_stdin(self, question: Question, console: Console) -> Question:
        """Add what is piped in, and refuse a question that then asks nothing."""
        if not self.no_stdin and stdin_has_data():
            question = question.adding([_piped(console)])
        if question.pictures and self._text_only_flag:
            raise StreamersError(
                f"stdin has a picture, and {self._text_only_flag} takes only text. Drop it."
            )
        has_text = bool(question.text.strip())
        if self.cuts_text and not has_text:
            raise StreamersError(
                "there is no text to split. The command before this one may have failed."
            )
        awaits_answer = bool(question.history) and question.history[-1].role in ("user", "tool")
        if not (self.prompt or has_text or question.pictures or self.messages or awaits_answer):
            raise UsageError(
                'there is no prompt. Give one, or pipe one in: streamgen generate "Hello"'
            )
        return question

    def _first_messages(self) -> list[Message]:
        return read_messages(self.messages) if self.messages else []


def asks_for_a_summary(prompt: str) -> bool:
    return bool(_ASKS_FOR_A_SUMMARY.search(prompt))


def fixed_forms(answering: AnswerOptions) -> dict[str, object]:
    """The options that leave no room in an answer for the numbers of its sources."""
    return {
        "choice": answering.choice,
        "json_schema": answering.json_schema is not None,
        "grammar_file": answering.grammar_file,
        "logprobs": answering.logprobs is not None,
    }


def _piped(console: Console) -> Part:
    def warn(message: str) -> None:
        if not relayed_progress():  # if a `transcribe` before us is at work, a wait is no surprise
            console.warn(message)

    console.show(WaitingPanel(relayed_progress))
    return read_stdin(warn)
