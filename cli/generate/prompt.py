"""The options that say what `generate` asks, and how a long text is dealt with."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from streamers import GenerationRequest, Message, StreamersError
from streamers.chat import history
from streamers.chat.conversation import Conversation
from streamers.chat.message_files import read_messages
from streamers.chat.question import Question
from streamers.documents import attached
from streamers.errors import UsageError
from streamers.text_files import checked

from ..hosting.model_options import ChatModelOptions
from ..hosting.resident.progress_relay import relayed_progress
from ..options.declaring import argument, option, option_sources, refuse_together, switch
from ..options.precedence import Source
from ..records.options import BatchOptions
from ..terminal.console import Console
from ..terminal.panel import WaitingPanel
from ..terminal.streams import read_stdin, stdin_has_data


@dataclass(frozen=True)
class ConversationOptions:
    """What `generate` and `chat` start from."""

    system: str | None = option(
        "--system", metavar="TEXT", help="A system prompt: standing instructions for the model."
    )
    file: list[Path] | None = option(
        "--file",
        metavar="PATH",
        help="Let the model read this first: a text, PDF or Word file, a folder, or a pattern in "
        "quotes. Can be repeated.",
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
    sources: dict[str, Source] = option_sources()

    def __post_init__(self) -> None:
        refuse_together("--continue", self.resume, conversation=self.conversation)

    def open_conversation(self, model: ChatModelOptions, by_number: bool = False) -> Conversation:
        """With `by_number`, --conversation may be a number in the history."""
        if self.resume:
            conversation = Conversation.last()
        elif self.conversation:
            conversation = _named(self.conversation, model.model, by_number)
        else:
            conversation = Conversation(model.model, self._first_messages())
        if self.sources["model"] >= Source.PRESET:
            conversation.model = model.model
        keeps_own_system = conversation.said_by("system") and self.sources["system"] <= Source.TABLE
        if self.system is not None and not keeps_own_system:
            conversation.set_system(self.system)
        return conversation

    def _first_messages(self) -> list[Message]:
        """What a new conversation starts with."""
        return []


def _named(name: str, default_model: str, by_number: bool) -> Conversation:
    """A conversation that is taken from the history goes on with the model that it had."""
    path = Path(name)
    may_be_number = by_number and name.isdecimal() and not path.exists()
    if may_be_number and (numbered := history.numbered_conversations().get(name)):
        return Conversation.from_history(numbered.model, numbered.file)
    if history.is_ours(path) and (kept := history.kept_in(path)):
        return Conversation.from_file(kept.model, path)
    return Conversation.from_file(default_model, path)


@dataclass(frozen=True)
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

    def check_against(self, batch: BatchOptions) -> None:
        refuse_together(
            "--continue" if self.resume else "--conversation",
            self.converses,
            raw=self.raw,
            messages=self.messages,
            split=self.split,
            merge=self.merge,
            each_line=batch.each_line,
            records=batch.records,
        )
        refuse_together("--raw", self.raw, system=self.system is not None, messages=self.messages)
        refuse_together(
            "--records" if batch.records else "--each-line",
            batch.is_wanted,
            split=self.split,
            merge=self.merge,
            no_stdin=self.no_stdin and not batch.input_path,
        )

    def question(
        self, settings: GenerationRequest, history: list[Message], console: Console
    ) -> Question:
        """The prompt and the files, without what is piped in."""
        checked((self.prompt or "") + (self.system or ""), "the prompt")
        settings = replace(
            settings, raw=self.raw, show_prompt=self.show_prompt, continues=self.converses
        )
        if self.file and self.prompt and os.path.isfile(self.prompt):  # noqa: PTH113 (Path's raises on a long prompt)
            console.warn(
                f"the name {self.prompt} is taken as the prompt, since --file takes only one. "
                "Put a pattern in quotes, or repeat --file"
            )
        files = attached(self.file or [], console.note)
        return Question(settings, history, files, self.prompt or "")

    def with_stdin(self, question: Question, console: Console) -> Question:
        """Add the text that is piped in, and refuse a question that then asks nothing."""

        def warn(message: str) -> None:
            # If a `transcribe` before us is at work, the wait is no surprise.
            if not relayed_progress():
                console.warn(message)

        if not self.no_stdin and stdin_has_data():
            console.show(WaitingPanel(relayed_progress))
            try:
                piped = read_stdin(warn)
            except StreamersError as error:
                raise StreamersError(f"{error}\nGive a PDF or Word file with --file.") from None
            question = question.about(question.text + piped)
        has_text = bool(question.text.strip())
        if self.cuts_text and not has_text:
            raise StreamersError(
                "there is no text to split. The command before this one may have failed."
            )
        awaits_answer = bool(question.history) and question.history[-1].role in ("user", "tool")
        if not (self.prompt or has_text or self.messages or awaits_answer):
            raise UsageError(
                'there is no prompt. Give one, or pipe one in: streamgen generate "Hello"'
            )
        return question

    def _first_messages(self) -> list[Message]:
        return read_messages(self.messages) if self.messages else []
