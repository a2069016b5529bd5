"""Knows the prompt cache's files, and deletes those of a conversation for good. It needs no model.

An entry holds only tokens, so its name ends in a tag: a digest of how its first user message opens.
The tag is too short to give that text away. If two conversations share one, that costs only time.

A process may hold a conversation in memory, and store it long after it was deleted. So deleted tags
are added to a list, and nothing is stored whose tag was added after its request began.
"""

import hashlib
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from ...chat.messages import Message
from .store import prompts_dir

_PROMPT_FILE = re.compile(
    r"[0-9a-f]{24}-[0-9a-f]{8}(-[0-9a-f]{4})?\.state|tmp\w{8}(-[0-9a-f]{4})?\.part"
)
_TAG_DIGITS = 4
_EVERY_TAG = "*"
_OPENING_CHARACTERS = 200  # so that all questions about one document have one tag
_OWNER_ONLY = 0o700


@dataclass(frozen=True)
class Origin:
    """Says which conversation a state comes from, and how long the list of deleted tags was."""

    tag: str = "0" * _TAG_DIGITS
    list_bytes: int = 0

    @classmethod
    def of(cls, messages: Iterable[Message]) -> Self:
        """Describe a request that begins now."""
        try:
            list_bytes = _deleted_tags_file().stat().st_size
        except OSError:
            list_bytes = 0
        return cls(_tag(_user_texts(messages)[0]), list_bytes)

    def is_forgotten(self) -> bool:
        try:
            listed = _deleted_tags_file().read_text("ascii", "replace")
        except FileNotFoundError:
            listed = ""
        if len(listed) < self.list_bytes:  # someone has deleted the whole cache
            return True
        return not {self.tag, _EVERY_TAG}.isdisjoint(listed[self.list_bytes :].split())


def prompt_files() -> list[Path]:
    """List the prompt cache's own files, and none that a user has put beside them."""
    return [file for file in prompts_dir().glob("*") if _PROMPT_FILE.fullmatch(file.name)]


def make_prompts_dir() -> None:
    prompts_dir().parent.mkdir(_OWNER_ONLY, parents=True, exist_ok=True)
    prompts_dir().mkdir(_OWNER_ONLY, exist_ok=True)


def forget_prompts(messages: Iterable[Message]) -> None:
    """Delete a conversation from the prompt cache, and keep running processes from storing it.

    Once it has outgrown the context, any of the user's messages may have been a request's first.
    """
    _forget({_tag(text) for text in _user_texts(messages)})


def forget_all_prompts() -> None:
    _forget({_EVERY_TAG})


def _forget(tags: set[str]) -> None:
    _delete_files(tags, ".state")  # first, since a full disk would have no room for the list
    with suppress(OSError):  # where the list can't be written, neither can an entry
        make_prompts_dir()
        with _deleted_tags_file().open("ab") as file:
            file.write("".join(f"{tag}\n" for tag in tags).encode())
    # Writes under way are stopped first, so that none is renamed past the last search.
    _delete_files(tags, ".part")
    _delete_files(tags, ".state")


def _delete_files(tags: set[str], suffix: str) -> None:
    for file in prompt_files():
        tag = file.stem.rpartition("-")[2]
        may_be_anyones = len(tag) != _TAG_DIGITS  # it has no tag
        if file.suffix == suffix and (may_be_anyones or tag in tags or _EVERY_TAG in tags):
            file.unlink(missing_ok=True)


def _user_texts(messages: Iterable[Message]) -> list[str]:
    return [message.content for message in messages if message.role == "user"] or [""]


def _tag(text: str) -> str:
    opening = text[:_OPENING_CHARACTERS].encode(errors="replace")
    return hashlib.sha256(opening).hexdigest()[:_TAG_DIGITS]


def _deleted_tags_file() -> Path:
    return prompts_dir().with_name(".deleted-v1")
