"""What `--search` looks through, in `generate` and `chat`, and what it can't be used with."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from streamers import StreamersError
from streamers.chat.question import Question
from streamers.chat.sources import with_sources
from streamers.documents.search import SearchIndex
from streamers.errors import UsageError
from streamers.events import Event
from streamers.protocols import ChatBackend
from streamers.text_files import Warn

from .. import signals
from ..options.declaring import OptionConflict


@dataclass(frozen=True)
class Searched:
    """The passages of some files, and of any piped text."""

    index: SearchIndex
    paths: list[Path]
    """Those that a later run could read again."""

    def answer(self, backend: ChatBackend, question: Question) -> Iterator[Event]:
        return with_sources(backend, self.index, question, signals.interrupt)


def read_for_search(paths: list[Path], piped: str, warn: Warn) -> Searched:
    paths = list({os.path.abspath(path): path for path in paths}.values())  # noqa: PTH100
    index = SearchIndex(paths, warn)
    if piped.strip():
        index.add_text(piped)
    if not index.passages:
        name = paths[0] if paths else "the piped text"
        raise StreamersError(f"{name} has no words, so there is nothing to search.")
    return Searched(index, [path for path in paths if not path.is_fifo()])


def split_off_text(question: Question, paths: list[Path], warn: Warn) -> tuple[Question, Searched]:
    """The question alone, and what is searched. With no prompt, piped text is the question."""
    piped = question.text
    if paths and not question.prompt.strip():
        question, piped = replace(question, prompt=piped.strip()), ""
    if not question.prompt.strip():
        raise UsageError('--search needs a question: generate --search --file lease.pdf "When?"')
    if not (paths or piped.strip()):
        raise OptionConflict(
            "--search goes with --file, or with text that is piped in.", "--search"
        )
    return question.about(""), read_for_search(paths, piped, warn)
