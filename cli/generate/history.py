"""Keeps the conversations that were held in a terminal, and knows which `--continue` goes on from.

Each has a record, `ID.json`, with its model, time and first words. Its messages are in `ID.jsonl`
beside that, or in the file that the user named, which the record then points to.
"""

import hashlib
import json
import os
import re
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, Self

from streamers import Message, StreamersError, atomic
from streamers.backends import models
from streamers.chat import Conversation
from streamers.chat.message_files import append_lines, json_lines, line_of, read_conversation
from streamers.chat.messages import Picture
from streamers.errors import OutputError

from ..options.shared import keeps_history
from ..terminal.streams import STDERR, STDOUT

FORMAT = 1
MAX_KEPT = 200
_ID = re.compile(r"[0-9a-f]{16}")
_TITLE_CHARACTERS = 80


class HistoryEntry(NamedTuple):
    """What the history lists of a conversation."""

    file: Path
    model: str
    time: float
    """Of its last exchange, in seconds since 1970."""
    title: str
    """The first words of its first message."""


class _LastConversation(NamedTuple):
    """What `last.json` has: a model, and either the messages or the file that has them."""

    model: str
    messages: list[Message]
    file: str | None = None


class KeptConversation(Conversation):
    """A conversation with one model, which joins the history if it is held in a terminal."""

    def __init__(
        self, model: str, messages: Iterable[Message] = (), path: Path | None = None
    ) -> None:
        super().__init__(path)
        self.model = model
        self.messages += messages
        self.history_file: Path | None = None
        """The history's own file, which keeps it where the user named none."""
        self._is_last = False  # whether it is the one that `--continue` goes on from
        self._cached = list(self.messages)  # what the prompt cache may hold, answered or not

    @classmethod
    def named(cls, name: str, default_model: str, by_number: bool) -> Self:
        """That of `--conversation`. One from the history goes on with the model that it had."""
        path = Path(name)
        may_be_number = by_number and name.isdecimal() and not path.exists()
        if may_be_number and (entry := entries().get(name)):
            return cls._listed(entry.model, entry.file)
        entry = _read_record(_record_file(path)) if _is_ours(path) else None
        return cls(entry.model if entry else default_model, path=path)

    @classmethod
    def last(cls) -> Self:
        """The one that was last held in a terminal."""
        if _keeps_this_run():
            _adopt_last()
        last = _read_last()
        if not last.file:
            conversation = cls(last.model, last.messages)
        elif os.path.lexists(last.file):
            conversation = cls._listed(last.model, Path(last.file))
        else:
            raise StreamersError(
                f"there is no conversation to continue: {last.file} is gone.\n"
                "If you moved it, name it with --conversation."
            )
        conversation._is_last = True
        return conversation

    @classmethod
    def _listed(cls, model: str, file: Path) -> Self:
        """A file of the history's own is added to only where the history is being kept."""
        if not _is_ours(file):
            return cls(model, path=file)
        conversation = cls(model, read_conversation(file))
        conversation.history_file = file
        return conversation

    def clear(self) -> None:
        if any(message.role == "user" for message in self._cached):
            models.forget_prompts(self._cached)
        self._cached = []
        self.history_file = None
        super().clear()
        if self._is_last:
            _forget_last()
            if _keeps_this_run():
                with suppress(OSError):
                    _save_last(_LastConversation(self._lasting_model(), self.messages))

    def save_to(self, path: str | os.PathLike[str]) -> None:
        super().save_to(path)
        if self.history_file:  # so that it is not listed twice
            moved_from, self.history_file = self.history_file, None
            if self._keep([]):
                _unlist(moved_from)

    def begin_exchange(
        self, text: str, replacing: bool = False, pictures: tuple[Picture, ...] = ()
    ) -> None:
        leave_last(going_on_with=self.path or self.history_file)
        if keeps_history():
            self._cached.append(Message("user", text))
        super().begin_exchange(text, replacing, pictures)

    def _store(self, lines: list[dict[str, Any]]) -> None:
        super()._store(lines)
        self._keep(lines)

    def _keep(self, new_lines: list[dict[str, Any]]) -> bool:
        """Make this the latest conversation of the history. Gives whether it was kept."""
        if not _keeps_this_run():
            return False
        model = self._lasting_model()
        try:
            _adopt_last()
            file = self.path or self._updated_history_file(new_lines)
            _write_record(file, model, self.messages, time.time())
            _save_last(_LastConversation(model, [], str(file.absolute())))
        except (OSError, OutputError):
            # The history is only a convenience, but an older state must not be continued instead.
            self.history_file = None
            with suppress(OSError):
                _forget_last()
            return False
        self._is_last = True
        return True

    def _updated_history_file(self, new_lines: list[dict[str, Any]]) -> Path:
        if self.history_file and self.history_file.exists():
            append_lines(self.history_file, new_lines)
        else:
            self.history_file = _new_file(self.messages)
        return self.history_file

    def _lasting_model(self) -> str:
        """The model's name for a later command, which may run in another folder."""
        is_path = os.path.exists(self.model)  # noqa: PTH110
        return str(Path(self.model).absolute()) if is_path else self.model


def _keeps_this_run() -> bool:
    """False in a script, and where history is off."""
    return keeps_history() and os.isatty(STDERR)


def entries() -> dict[str, HistoryEntry]:
    """The history by number, latest first. A conversation whose file has gone is left out."""
    _adopt_last()
    records = filter(None, map(_read_record, _record_files()))
    present = [each for each in records if os.path.isfile(each.file)]  # noqa: PTH113
    present.sort(key=lambda each: each.time, reverse=True)
    return {str(number): each for number, each in enumerate(present, 1)}


def _is_ours(file: Path) -> bool:
    """Whether the history made this conversation file, and so may delete it."""
    has_our_name = file.suffix == ".jsonl" and bool(_ID.fullmatch(file.stem))
    return has_our_name and os.path.realpath(file.parent) == os.path.realpath(_folder())


def _new_file(messages: list[Message]) -> Path:
    """Write messages to a new conversation file of the history's own."""
    file = _folder() / f"{os.urandom(8).hex()}.jsonl"
    _write_privately(file, json_lines(map(line_of, messages)))
    return file


def _write_record(file: Path, model: str, messages: list[Message], when: float) -> None:
    """List the conversation that is in `file`, and drop the oldest if that makes too many."""
    asked = next((message.printable for message in messages if message.role == "user"), "")
    first_words = asked.split(maxsplit=_TITLE_CHARACTERS)
    fields = {
        "format": FORMAT,
        "model": model,
        "time": when,
        "title": " ".join(first_words)[:_TITLE_CHARACTERS].strip(),
        "file": None if _is_ours(file) else str(file.absolute()),
    }
    _write_privately(_record_file(file), json.dumps(fields))
    if len(_record_files()) > MAX_KEPT:
        records = sorted(filter(None, map(_read_record, _record_files())), key=lambda r: r.time)
        for oldest in records[:-MAX_KEPT]:
            remove(oldest.file)


def remove(file: Path) -> None:
    """Delete a conversation from the history and the prompt cache. A user's own file stays."""
    messages = None
    with suppress(StreamersError, OSError):
        if file.is_file():
            messages = read_conversation(file)
    if messages:
        models.forget_prompts(messages)
    else:  # there is no telling which entries are its own
        models.remove("prompts")
    _unlist(file)


def _unlist(file: Path) -> None:
    """Take a conversation file out of the history, and delete it if the history made it."""
    _record_file(file).unlink(missing_ok=True)
    if _is_ours(file):
        file.unlink(missing_ok=True)
    with suppress(StreamersError):
        if _read_last().file == str(file.absolute()):
            _forget_last()


def remove_all() -> None:
    """Also removes what can't be listed, such as a conversation whose record is damaged."""
    models.remove("prompts")
    _forget_last()
    for file in [*_record_files(), *filter(_is_ours, _folder().glob("*.jsonl"))]:
        file.unlink(missing_ok=True)


def _read_last() -> _LastConversation:
    try:
        fields = json.loads(_last_file().read_bytes())
        if fields["format"] > FORMAT:
            raise StreamersError(f"{_last_file()} has a later format. Upgrade streamgen.")
        messages = [Message.from_dict(each) for each in fields["messages"]]
        return _LastConversation(fields["model"], messages, fields["file"])
    except (OSError, ValueError, KeyError, TypeError):
        raise StreamersError(
            "there is no conversation to continue: your last run in a terminal left none.\n"
            "For earlier ones, see: streamgen history. In a script, use --conversation FILE."
        ) from None


def _save_last(last: _LastConversation) -> None:
    messages = [message.to_dict() for message in last.messages]
    fields = {"format": FORMAT, "model": last.model, "messages": messages, "file": last.file}
    _write_privately(_last_file(), json.dumps(fields))


def _forget_last() -> None:
    _last_file().unlink(missing_ok=True)


def leave_last(going_on_with: Path | None = None) -> None:
    """Note that the user has turned to something else, which may never join the history.

    `--continue` must then not go on from the conversation before it. A script changes nothing.
    """
    if not (os.isatty(STDERR) or os.isatty(STDOUT)):
        return
    _adopt_last()
    with suppress(StreamersError, OSError):
        last = _read_last()
        is_only_copy = any(message.role == "user" for message in last.messages)
        is_the_same = going_on_with is not None and last.file == str(going_on_with.absolute())
        if not (is_only_copy or is_the_same):
            _forget_last()


def _adopt_last() -> None:
    """Move into the history a conversation that an earlier release kept only in `last.json`."""
    if not keeps_history():
        return
    with suppress(StreamersError, OSError):  # there is none, or it stays as it is
        last = _read_last()
        if any(message.role == "user" for message in last.messages):
            when = _last_file().stat().st_mtime
            file = _new_file(last.messages)
            _write_record(file, last.model, last.messages, when)
            _save_last(_LastConversation(last.model, [], str(file)))


def _read_record(path: Path) -> HistoryEntry | None:
    """None if it is missing, damaged or of a later format."""
    try:
        fields = json.loads(path.read_bytes())
        if fields["format"] > FORMAT:
            return None
        file = Path(fields["file"]) if fields["file"] else path.with_suffix(".jsonl")
        return HistoryEntry(file, str(fields["model"]), float(fields["time"]), str(fields["title"]))
    except (OSError, ValueError, KeyError, TypeError):
        return None


def _record_file(file: Path) -> Path:
    """The record of a user's file is named after its path, so that it is listed only once."""
    if _is_ours(file):
        return _folder() / f"{file.stem}.json"
    digest = hashlib.sha256(os.fsencode(os.path.abspath(file))).hexdigest()  # noqa: PTH100
    return _folder() / f"{digest[:16]}.json"


def _record_files() -> list[Path]:
    return [file for file in _folder().glob("*.json") if _ID.fullmatch(file.stem)]


def _write_privately(path: Path, text: str) -> None:
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    with atomic.replacing(path) as file:
        file.write(text.encode(errors="backslashreplace"))


def _last_file() -> Path:
    return _folder() / "last.json"


def _folder() -> Path:
    return models.cache_dir() / "conversations"
