"""What a chat holds between messages: its model, its options and its conversation."""

from contextlib import ExitStack
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from streamers import GenerationRequest, Message
from streamers.backends.models import DEFAULT_CHAT_MODEL
from streamers.chat.conversation import converse
from streamers.chat.messages import Part
from streamers.chat.question import Question
from streamers.chat.transcript_times import Transcripts
from streamers.documents.attachments import attached, check_picture_count, count_pictures
from streamers.protocols import ChatBackend, ChatInfo

from .. import signals
from ..generate.answer import AnswerOptions
from ..generate.history import KeptConversation
from ..generate.prompt import asks_for_a_summary, fixed_forms
from ..generate.searching import Searched, read_for_search
from ..generate.sight import TOO_LONG_WITH_PICTURES, Sight
from ..hosting.opening import find_chat_model, open_backend, search_by_meaning
from ..hosting.options import SMALLER_CHAT_MODELS, ChatModelOptions, RuntimeOptions, at_server
from ..options.config_file import Key
from ..options.declaring import refuse_together
from ..terminal.answers import AnswerPanel, SlowReading, SourceList
from ..terminal.console import Console

_FOR_A_LONG_TEXT = (
    "For questions on a long text, use chat --search. For a summary, generate --merge."
)


class Session:
    """One run of `chat`. A change of model or option that fails leaves it as it was."""

    def __init__(
        self,
        conversation: KeptConversation,
        model: ChatModelOptions,
        answering: AnswerOptions,
        runtime: RuntimeOptions,
        keys: dict[str, Key],
        searches: bool = False,
        by_meaning: bool = False,
        is_model_named: bool = False,
    ) -> None:
        self.conversation = conversation
        self.files: list[Part] = []
        """The text and pictures of the files that go ahead of the next message."""
        self.searches = searches
        """Whether files are instead searched for every message."""
        self._by_meaning = by_meaning
        self._searched: Searched | None = None
        settable = _field_names(model) | _field_names(answering)
        self.keys = {name: key for name, key in keys.items() if key.field in settable}
        """The options that `set_option` can change."""
        self._model = replace(model, model=conversation.model)
        self._is_model_named = is_model_named
        self._loaded_name = ""  # not the model's own while another sees for it
        self._answering = answering
        self._runtime = runtime
        self._scope = model.new_scope()
        self._backend: ChatBackend | None = None
        self._loaded = ExitStack()

    def start(self) -> None:
        with self._runtime.console(SMALLER_CHAT_MODELS) as console:
            self._settings = self._settings_from(self._answering, console)
            self._backend_for(self._question(self.files, ""), console)

    def close(self) -> None:
        self._backend = None
        self._loaded.close()

    def attach(self, paths: list[Path]) -> None:
        if not paths:
            return
        if not self.searches:
            with self._runtime.console() as console:
                sight = self._sight(console)
                added = signals.interrupt.wait_for(lambda: attached(paths, console.note, sight))
            check_picture_count(count_pictures(self.files + added))
            self.files += added
        else:  # the earlier ones are read again, so naming a file twice takes in its changes
            note = Console(panel=False, quiet=self._runtime.quiet).note
            every = [*self._searched.paths, *paths] if self._searched else paths
            searched = signals.interrupt.wait_for(lambda: read_for_search(every, "", note))
            if self._by_meaning:
                offline, threads = self._runtime.offline, self._model.threads
                with self._runtime.console() as console:
                    search_by_meaning(searched.index, console, offline, threads)
            self._searched = searched

    def ask(self, files: list[Part], prompt: str) -> None:
        self._answer(self._question(files, prompt), replacing=False)

    def ask_again(self, asked: Message, replacing: bool) -> None:
        history = self.conversation.earlier(replacing)
        question = Question(self._settings, history, "", asked.content, pictures=asked.pictures)
        self._answer(question, replacing)

    def _question(self, files: list[Part], prompt: str) -> Question:
        return Question(self._settings, self.conversation.messages, "", prompt).adding(files)

    def _answer(self, question: Question, replacing: bool) -> None:
        is_about_a_text = bool(question.text) and not question.pictures
        has_a_form = any(fixed_forms(self._answering).values())
        transcripts = None
        if is_about_a_text and asks_for_a_summary(question.prompt) and not has_a_form:
            transcripts = Transcripts(question)
            question = transcripts.question
        self.conversation.begin_exchange(question.message, replacing, question.pictures)
        with self._runtime.console() as console:
            backend = self._backend_for(question, console)
            console.remedies["prompt_too_long"] = _advice_on_length(backend.info, question)
            outputs = self._answering.text_outputs(console)
            outputs += [SourceList(console.write), self.conversation]
            if is_about_a_text:
                outputs.append(SlowReading(console.note, _FOR_A_LONG_TEXT))
            if self._searched:
                self.conversation.note_searched(self._searched.paths)
                events = self._searched.answer(backend, question)
            else:
                events = converse(backend, question, signals.interrupt)
            if transcripts:
                events = transcripts.with_times(events)
            console.play(events, AnswerPanel(), outputs)

    def option(self, field: str) -> Any:
        group = self._answering if field in _field_names(self._answering) else self._model
        return getattr(group, field)

    def set_option(self, field: str, value: Any) -> None:
        """An option of the model, such as its name or its context size, has it loaded again."""
        with self._runtime.console(SMALLER_CHAT_MODELS) as console:
            if field in _field_names(self._answering):
                answering = replace(self._answering, **{field: value})
                refuse_together("--search", self.searches, **fixed_forms(answering))
                self._settings = self._settings_from(answering, console)
                self._answering = answering
            elif field == "model":
                self._load(replace(self._model, model=value), value, console)
                self._is_model_named = value != DEFAULT_CHAT_MODEL
            else:
                self._load(replace(self._model, **{field: value}), self._loaded_name, console)

    def _settings_from(self, answering: AnswerOptions, console: Console) -> GenerationRequest:
        return replace(answering.settings(console), scope=self._scope, continues=True)

    def _sight(self, console: Console) -> Sight:
        return Sight(self._model.model, self._is_model_named, self._model, self._runtime, console)

    def _backend_for(self, question: Question, console: Console) -> ChatBackend:
        """A model that sees stands in only while the conversation has pictures."""
        name = self._model.model
        if question.has_pictures:
            name = signals.interrupt.wait_for(self._sight(console).model_for_pictures)
        if self._backend and name == self._loaded_name:
            return self._backend
        if self._backend:
            reason = ", which can see" if question.has_pictures else ""
            console.note(f"going on with {name}{reason}.")
        return self._load(self._model, name, console)

    def _load(self, model: ChatModelOptions, name: str, console: Console) -> ChatBackend:
        """Two models may not fit in memory, so the old one goes as soon as the new one is found.

        If the new one then fails to load, the next message loads the old one again.
        """
        spec = find_chat_model(model, name, self._settings, console, self._runtime)
        self.close()
        self._backend = self._loaded.enter_context(open_backend(spec, console, self._runtime))
        self._model = model
        self._loaded_name = name
        self.conversation.model = at_server(spec.name, spec.path) if model.remote else name
        return self._backend


def _advice_on_length(info: ChatInfo, question: Question) -> str:
    if question.pictures:
        return TOO_LONG_WITH_PICTURES
    if question.text:
        return f".\n{_FOR_A_LONG_TEXT}"
    if info.context_limit < info.trained_length:
        return ".\nSend less, or type /set ctx-size N and then /retry."
    return f".\nSend less. {_FOR_A_LONG_TEXT}"


def _field_names(group: Any) -> set[str]:
    """--no-cache is left out, since it can't take back what has been shared or stored."""
    return {each.name for each in fields(group)} - {"no_cache"}
