"""Reads files, folders and patterns as passages, with each file and each recording only once."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ..errors import StreamersError
from ..events import Passage
from ..text_files import Warn
from .passages import passages_of_page, passages_of_skimmed_speech, passages_of_text
from .reading import (
    check_size,
    is_recording,
    kind_of,
    name_of,
    stands_for_many,
    text_of,
    transcribed,
)
from .skimming import skimmed
from .spoken import Said, Speech, speech_in, speech_in_file

MAX_CHARACTERS = 200_000_000
_MAX_FOLDER_BYTES = 2_000_000_000  # most of a transcript in JSON is not its words
_FEW_FILES = 10  # of so few, most are among the results, so skimming would save nothing
_ALWAYS_TIMED = (".json", ".jsonl", ".vtt", ".srt", ".html", ".htm", ".mhtml")
# In order of how well a format keeps times and speakers.
_TRANSCRIPT_SUFFIXES = (*_ALWAYS_TIMED, ".tsv", ".md", ".markdown", ".docx", ".txt")

OnError = Callable[[StreamersError | OSError], None]


class Part(NamedTuple):
    """The passages of a file, a recording or a page."""

    passages: list[Passage]
    read_exactly: Callable[[], list[Passage]] | None = None
    """If these were only skimmed, it gives the passages that are fit to be shown."""


def text_part(text: str, name: str) -> Part:
    speech = speech_in(text, name)
    return Part(speech.passages(name) if speech else list(passages_of_text(text, name)))


class Collection:
    """The files that some paths stand for.

    As with `read_documents`, `warn` is told of what is left out of a folder. `on_error` is told of
    a path that gives nothing.
    """

    def __init__(self, paths: Iterable[Path], warn: Warn, on_error: OnError) -> None:
        self._warn = warn
        self._on_error = on_error
        self._named: set[Path] = set()
        files: dict[Path, Path] = {}  # by where they really are
        for path in paths:
            try:
                for file in self._files_of(path):
                    files.setdefault(file.resolve(), file)
            except (StreamersError, OSError) as error:
                on_error(error)
        recordings = set(filter(is_recording, self._named))
        others = [file for file in files.values() if file not in recordings]
        passed_over = transcribed(recordings, others)
        self._files = [file for file in files.values() if file not in passed_over]

    def parts(self) -> Iterator[Part]:
        namesakes: dict[Path, list[Path]] = defaultdict(list)
        for file in self._files:
            namesakes[file.parent / file.stem].append(file)
        length = 0
        for files in namesakes.values():
            files.sort(key=_preference)
            skim = self._skim(files) if len(namesakes) > _FEW_FILES else None
            for part in [skim] if skim else self._parts_of_namesakes(files):
                length += sum(len(passage.text) for passage in part.passages)
                if length > MAX_CHARACTERS:
                    raise StreamersError(
                        f"the files are over the limit of {MAX_CHARACTERS:,} characters. "
                        "Search fewer at a time."
                    )
                yield part

    def _files_of(self, path: Path) -> list[Path]:
        if not stands_for_many(path):
            self._named.add(path)
            return [path]
        from .selection import Selection

        selection = Selection(path, _MAX_FOLDER_BYTES)
        selection.excuse_recordings()
        return selection.checked_files(self._warn)

    def _skim(self, files: list[Path]) -> Part | None:
        """None unless these are the transcripts of a recording."""

        def read_exactly() -> list[Passage]:
            return [each for part in self._parts_of_namesakes(files) for each in part.passages]

        if not all(
            file.suffix.lower() in _TRANSCRIPT_SUFFIXES and file.is_file() for file in files
        ):
            return None
        text = skimmed(files, self._warn)
        if text is None:
            return None
        return Part(list(passages_of_skimmed_speech(text, name_of(files[0]))), read_exactly)

    def _parts_of_namesakes(self, files: list[Path]) -> Iterator[Part]:
        """Such as talk.json and talk.srt. What the first says is not given again."""
        said: list[Said] = []
        for file in files:
            try:
                parts, speech = self._read(file)
            except (StreamersError, OSError) as error:
                if file in self._named:
                    self._on_error(error)
                else:
                    self._warn(f"left out: {error}")
                continue
            for part in parts:
                for earlier in said:
                    part = part._replace(passages=list(earlier.not_repeated(part.passages)))
                yield part
            if speech and file != files[-1]:
                said.append(Said(speech))

    def _read(self, file: Path) -> tuple[list[Part], Speech | None]:
        name, suffix = name_of(file), file.suffix.lower()
        kind = kind_of(file) if file.is_file() else "pipe"
        if kind == "pdf":
            return _pages(file, self._warn), None
        if kind == "recording":
            raise StreamersError(
                f"{file} is a recording. To search it, first save its transcript with "
                "streamgen transcribe -f json --beside, and name that."
            )
        if kind == "text" and suffix in _ALWAYS_TIMED:
            speech = speech_in_file(file)
            text = "" if speech else text_of(file, self._warn)
        else:
            text = text_of(file, self._warn)
            may_be_speech = suffix in _TRANSCRIPT_SUFFIXES or not suffix
            speech = speech_in(text, name) if may_be_speech else None
        passages = speech.passages(name) if speech else list(passages_of_text(text, name))
        return [Part(passages)], speech


def _preference(file: Path) -> int:
    suffix = file.suffix.lower()
    if suffix in _TRANSCRIPT_SUFFIXES:
        return _TRANSCRIPT_SUFFIXES.index(suffix)
    return len(_TRANSCRIPT_SUFFIXES)


def _pages(file: Path, warn: Warn) -> list[Part]:
    from .pdf import SkimmedPdf

    check_size(file)
    pdf, name = SkimmedPdf(file, warn), name_of(file)

    def read_exactly(number: int) -> list[Passage]:
        return list(passages_of_page(pdf.read_page(number), name, number))

    return [
        Part(list(passages_of_page(text, name, number)), partial(read_exactly, number))
        for number, text in enumerate(pdf.pages, 1)
        if text
    ]
