"""Keeps the conversations that were held in a terminal, and knows which `--continue` goes on from.

Each has a record, `ID.json`, with its model, time and first words. Its messages are in `ID.jsonl`
beside that, or in the file that the user named, which the record then points to.
"""

import hashlib
import json
import os
import re
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from streamgen.terminal.streams import STDERR, STDOUT

from .. import Message, StreamersError
from ..backends.models import cache_dir, forget_prompts
from ..backends.models import remove as remove_stored
from .message_files import read_conversation

FORMAT = 1
MAX_KEPT = 200
_ID = re.compile(r"[0-9a-f]{16}")
_TITLE_CHARACTERS = 80


@dataclass(frozen=True)
class Kept:
    """A conversation in the history."""

    file: Path
    model: str
    time: float
    """Of its last exchange, in seconds since 1970."""
    title: str
    """The first words of its first message."""


@dataclass(frozen=True)
class LastConversation:
    """What `last.json` has: a model, and either the messages or the file that has them."""

    model: str
    messages: list[Message]
    file: str | None = None


def keeps_history() -> bool:
    """Whether the user lets us store what they ask."""
    return not os.environ.get("STREAMGEN_NO_HISTORY")


def keeps_this_run() -> bool:
    """False in a script, and where history is off."""
    return keeps_history() and os.isatty(STDERR)


def kept_conversations() -> list[Kept]:
    """The history, latest first. A conversation whose file has gone is left out."""
    adopt_last()
    records = filter(None, map(_read_record, _record_files()))
    present = [each for each in records if os.path.isfile(each.file)]  # noqa: PTH113
    return sorted(present, key=lambda each: each.time, reverse=True)


def numbered_conversations() -> dict[str, Kept]:
    """The history, by the numbers that `streamgen history` lists."""
    return {str(number): each for number, each in enumerate(kept_conversations(), 1)}


def kept_by_number(numbers: list[str]) -> list[Kept]:
    listed = numbered_conversations()
    for number in numbers:
        if number not in listed:
            known = f"Give a number from 1 to {len(listed)}" if listed else "None is kept"
            raise StreamersError(f"there is no conversation {number}. {known}.")
    return [listed[number] for number in numbers]


def kept_in(file: Path) -> Kept | None:
    return _read_record(_record_file(file))


def is_ours(file: Path) -> bool:
    """Whether the history made this conversation file, and so may delete it."""
    has_our_name = file.suffix == ".jsonl" and bool(_ID.fullmatch(file.stem))
    return has_our_name and os.path.realpath(file.parent) == os.path.realpath(_folder())


def new_file(messages: list[Message]) -> Path:
    """Write messages to a new conversation file of the history's own."""
    file = _folder() / f"{os.urandom(8).hex()}.jsonl"
    lines = [json.dumps(message.to_dict(), ensure_ascii=False) + "\n" for message in messages]
    _write_privately(file, "".join(lines))
    return file


def record(file: Path, model: str, messages: list[Message], when: float) -> None:
    """List the conversation that is in `file`, and drop the oldest if that makes too many."""
    asked = next((message.content for message in messages if message.role == "user"), "")
    first_words = asked.split(maxsplit=_TITLE_CHARACTERS)
    fields = {
        "format": FORMAT,
        "model": model,
        "time": when,
        "title": " ".join(first_words)[:_TITLE_CHARACTERS].strip(),
        "file": None if is_ours(file) else str(file.absolute()),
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
        forget_prompts(messages)
    else:  # there is no telling which entries are its own
        remove_stored("prompts")
    unlist(file)


def unlist(file: Path) -> None:
    """Take a conversation file out of the history, and delete it if the history made it."""
    _record_file(file).unlink(missing_ok=True)
    if is_ours(file):
        file.unlink(missing_ok=True)
    with suppress(StreamersError):
        if read_last().file == str(file.absolute()):
            forget_last()


def remove_all() -> None:
    """Also removes what can't be listed, such as a conversation whose record is damaged."""
    remove_stored("prompts")
    forget_last()
    for file in [*_record_files(), *filter(is_ours, _folder().glob("*.jsonl"))]:
        file.unlink(missing_ok=True)


def read_last() -> LastConversation:
    try:
        fields = json.loads(_last_file().read_bytes())
        if fields["format"] > FORMAT:
            raise StreamersError(f"{_last_file()} has a later format. Upgrade streamgen.")
        messages = [Message.from_dict(each) for each in fields["messages"]]
        return LastConversation(fields["model"], messages, fields["file"])
    except (OSError, ValueError, KeyError, TypeError):
        raise nothing_to_continue() from None


def nothing_to_continue() -> StreamersError:
    return StreamersError(
        "there is no conversation to continue: your last run in a terminal left none.\n"
        "For earlier ones, see: streamgen history. In a script, use --conversation FILE."
    )


def save_last(last: LastConversation) -> None:
    messages = [message.to_dict() for message in last.messages]
    fields = {"format": FORMAT, "model": last.model, "messages": messages, "file": last.file}
    _write_privately(_last_file(), json.dumps(fields))


def forget_last() -> None:
    _last_file().unlink(missing_ok=True)


def leave_last(going_on_with: Path | None = None) -> None:
    """Note that the user has turned to something else, which may never join the history.

    `--continue` must then not go on from the conversation before it. A script changes nothing.
    """
    if not (os.isatty(STDERR) or os.isatty(STDOUT)):
        return
    adopt_last()
    with suppress(StreamersError, OSError):
        last = read_last()
        is_only_copy = any(message.role == "user" for message in last.messages)
        is_the_same = going_on_with is not None and last.file == str(going_on_with.absolute())
        if not (is_only_copy or is_the_same):
            forget_last()


def adopt_last() -> None:
    """Move into the history a conversation that an earlier release kept only in `last.json`."""
    if not keeps_history():
        return
    with suppress(StreamersError, OSError):  # there is none, or it stays as it is
        last = read_last()
        if any(message.role == "user" for message in last.messages):
            when = _last_file().stat().st_mtime
            file = new_file(last.messages)
            record(file, last.model, last.messages, when)
            save_last(LastConversation(last.model, [], str(file)))


def _read_record(path: Path) -> Kept | None:
    """None if it is missing, damaged or of a later format."""
    try:
        fields = json.loads(path.read_bytes())
        if fields["format"] > FORMAT:
            return None
        file = Path(fields["file"]) if fields["file"] else path.with_suffix(".jsonl")
        return Kept(file, str(fields["model"]), float(fields["time"]), str(fields["title"]))
    except (OSError, ValueError, KeyError, TypeError):
        return None


def _record_file(file: Path) -> Path:
    """The record of a user's file is named after its path, so that it is listed only once."""
    if is_ours(file):
        return _folder() / f"{file.stem}.json"
    digest = hashlib.sha256(os.fsencode(os.path.abspath(file))).hexdigest()  # noqa: PTH100
    return _folder() / f"{digest[:16]}.json"


def _record_files() -> list[Path]:
    return [file for file in _folder().glob("*.json") if _ID.fullmatch(file.stem)]


def _write_privately(path: Path, text: str) -> None:
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    handle, name = tempfile.mkstemp(dir=path.parent)  # which only its owner can read
    try:
        with os.fdopen(handle, "w", encoding="utf-8", errors="backslashreplace") as file:
            file.write(text)
        Path(name).replace(path)
    finally:
        Path(name).unlink(missing_ok=True)


def _last_file() -> Path:
    return _folder() / "last.json"


def _folder() -> Path:
    return cache_dir() / "conversations"
