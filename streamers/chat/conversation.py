"""A conversation, which keeps each exchange in memory, in its file and in the history."""

import json
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from .. import FunctionCall, Message, StreamersError
from ..backends.models import forget_prompts
from ..errors import OutputError
from ..events import End, Error, Event, Thinking, ToolCall
from ..text_files import write_all
from . import history
from .history import LastConversation
from .message_files import read_conversation, with_system, without_last_exchange


class Conversation:
    """The messages so far, and where later ones are kept.

    It is an output too. After `begin_exchange`, the events of the answer complete that exchange.
    """

    def __init__(self, model: str, messages: list[Message], path: Path | None = None) -> None:
        self.model = model
        self.messages = messages
        self.path = path
        """The file that the user named for it, if any."""
        self.unanswered: str | None = None
        """The latest message, if it got no text and so is not among `messages`."""
        self._history_file: Path | None = None  # what keeps it where the user named no file
        self._is_last = False  # whether it is the one that `--continue` goes on from
        self._unwritten: list[dict[str, Any]] = []  # lines that wait for the next exchange
        self._cached = list(messages)  # what the prompt cache may hold, answered or not
        self._asked = ""
        self._replaces = False
        self._failed = False
        self._calls: list[FunctionCall] = []
        self._reasoning: list[str] = []

    @classmethod
    def from_file(cls, model: str, path: Path) -> "Conversation":
        """Also checks, before there is an answer to lose, that the file can be added to."""
        if not os.access(path if path.exists() else path.parent, os.W_OK):
            raise StreamersError(f"can't write {path}. Check its folder and its permissions.")
        return cls(model, read_conversation(path) if path.exists() else [], path)

    @classmethod
    def from_history(cls, model: str, file: Path) -> "Conversation":
        """A file of the history's own is added to only where the history is being kept."""
        if not history.is_ours(file):
            return cls.from_file(model, file)
        if not file.exists():
            raise history.nothing_to_continue()
        conversation = cls(model, read_conversation(file))
        conversation._history_file = file
        return conversation

    @classmethod
    def last(cls) -> "Conversation":
        """The one that was last held in a terminal."""
        if history.keeps_this_run():
            history.adopt_last()
        last = history.read_last()
        if last.file:
            if not os.path.lexists(last.file):
                raise StreamersError(
                    f"there is no conversation to continue: {last.file} is gone.\n"
                    "If you moved it, name it with --conversation."
                )
            conversation = cls.from_history(last.model, Path(last.file))
        else:
            conversation = cls(last.model, last.messages)
        conversation._is_last = True
        return conversation

    @property
    def is_in_history(self) -> bool:
        """Whether the history has a file of its own with these messages."""
        return self._history_file is not None

    def said_by(self, role: str) -> list[str]:
        return [message.content for message in self.messages if message.role == role]

    def set_system(self, text: str) -> None:
        messages = with_system(self.messages, text)
        if messages == self.messages:
            return
        line = Message("system", text).to_dict()
        if self.messages:
            line["replaces"] = True
        self._unwritten = [line]
        self.messages = messages

    def clear(self) -> None:
        """Keep only the system prompt. A file stays as it is, and is no longer added to."""
        if any(message.role == "user" for message in self._cached):
            forget_prompts(self._cached)
        self._cached = []
        self.messages = [message for message in self.messages if message.role == "system"]
        self.path = self._history_file = None
        self.unanswered = None
        if self._is_last:
            history.forget_last()
            if history.keeps_this_run():
                with suppress(OSError):
                    history.save_last(LastConversation(self._lasting_model(), self.messages))

    def save_to(self, path: Path) -> None:
        """Write it to a new file, which later exchanges are added to."""
        if os.path.lexists(path):
            raise StreamersError(f"{path} exists. Choose another name.")
        _append_lines(path, [message.to_dict() for message in self.messages])
        self.path = path
        self._unwritten = []
        if self._history_file:  # so that it is not listed twice
            moved_from, self._history_file = self._history_file, None
            if self._keep([]):
                history.unlist(moved_from)

    def earlier(self, replacing: bool = False) -> list[Message]:
        """What the model reads before a new message, which may be `replacing` the last one."""
        return without_last_exchange(self.messages) if replacing else self.messages

    def begin_exchange(self, text: str, replacing: bool = False) -> None:
        history.leave_last(going_on_with=self.path or self._history_file)
        if history.keeps_history():
            self._cached.append(Message("user", text))
        self._asked = text
        self._replaces = replacing
        self._failed = False
        self._calls = []
        self._reasoning = []
        self.unanswered = None if replacing else text

    def __call__(self, event: Event) -> None:
        if isinstance(event, Error):
            self._failed = True
        elif isinstance(event, Thinking):
            self._reasoning.append(event.text)
        elif isinstance(event, ToolCall):
            self._calls.append(event.call)
        elif isinstance(event, End) and (
            event.answer or self._calls or event.finish_reason == "stop"
        ):
            is_cut = self._failed or event.finish_reason == "interrupted"
            extra: dict[str, Any] = {"interrupted": True} if is_cut else {}
            calls = tuple(self._calls)
            if calls and self._reasoning:  # the model reads it again with the calls' results
                extra["reasoning_content"] = "".join(self._reasoning)
            answer = Message("assistant", event.answer or "", tool_calls=calls, extra=extra)
            self._finish_exchange(answer)

    def _finish_exchange(self, answer: Message) -> None:
        # Nothing was asked if the file already ended with the user's message or a tool's result.
        exchange = [Message("user", self._asked), answer] if self._asked else [answer]
        self.messages = [*self.earlier(self._replaces), *exchange]
        self.unanswered = None
        lines = [message.to_dict() for message in exchange]
        if self._replaces:
            lines[0]["replaces"] = True
        lines = self._unwritten + lines
        if self.path:
            _append_lines(self.path, lines)
        self._unwritten = []
        self._keep(lines)

    def _keep(self, new_lines: list[dict[str, Any]]) -> bool:
        """Make this the latest conversation of the history. Gives whether it was kept."""
        if not history.keeps_this_run():
            return False
        model = self._lasting_model()
        try:
            history.adopt_last()
            file = self.path or self._updated_history_file(new_lines)
            history.record(file, model, self.messages, time.time())
            history.save_last(LastConversation(model, [], str(file.absolute())))
        except (OSError, OutputError):
            # The history is only a convenience, but an older state must not be continued instead.
            self._history_file = None
            with suppress(OSError):
                history.forget_last()
            return False
        self._is_last = True
        return True

    def _updated_history_file(self, new_lines: list[dict[str, Any]]) -> Path:
        if self._history_file and self._history_file.exists():
            _append_lines(self._history_file, new_lines)
        else:
            self._history_file = history.new_file(self.messages)
        return self._history_file

    def _lasting_model(self) -> str:
        """The model's name for a later command, which may run in another folder."""
        is_path = os.path.exists(self.model)  # noqa: PTH110
        return str(Path(self.model).absolute()) if is_path else self.model


def _append_lines(path: Path, lines: list[dict[str, Any]]) -> None:
    """Add all of them to a JSON Lines file, or none."""
    from filelock import lock_descriptor

    text = "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in lines)
    try:
        with path.open("a+b", buffering=0) as file:
            with suppress(OSError):  # where there are no locks, one write is still added whole
                lock_descriptor(file.fileno())
            size = file.seek(0, os.SEEK_END)
            file.seek(max(0, size - 1))
            if file.read(1) not in (b"", b"\n"):
                text = "\n" + text
            try:
                write_all(file.fileno(), text)
                os.fsync(file.fileno())
            except OSError:
                file.truncate(size)
                raise
    except OSError as error:
        raise OutputError(f"can't add this exchange to {path}: {error.strerror}") from error
