"""Names and writes the files of a run's transcripts."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from streamers.errors import OutputError, UsageError
from streamers.events import End, Event, Start
from streamers.events.jobs import Output
from streamers.formats import EXTENSIONS, Layout

from ..errors import explain
from ..output_files import OutputFile, Taken
from ..terminal.streams import STDOUT
from .audio import RECORDING_EXTENSIONS

# Formats that we don't write. Plain text under such a name would be a broken file.
_FOREIGN_FORMATS = {
    "a document": "doc docm dotx epub fodt key odp odt ott pages pdf ppt pptx rtf tex wpd xhtml "
    "xps",
    "a subtitle": "ass cap dfxp eaf idx itt lrc mcc sami sbv scc smi ssa stl sub sup textgrid "
    "ttml usf webvtt",
    "a spreadsheet": "csv fods numbers ods xls xlsb xlsm xlsx",
    "a data": "ctm db json5 ndjson parquet rttm sqlite toml xml yaml yml",
    "an archive": "7z bz2 gz rar tar tgz xz zip zst",
    "an image": "gif jpeg jpg png svg webp",
    "an audio or video": " ".join(extension[1:] for extension in RECORDING_EXTENSIONS),
}
_OTHER_EXTENSIONS = {".htm": "html", ".markdown": "md"}
_STREAMED_FORMATS = ("text", "jsonl")  # in which one recording can follow another

Existing = Literal["refuse", "skip", "overwrite"]
"""What to do about an output that is there already."""


@dataclass(frozen=True)
class Naming:
    """How outputs are named: in `folder`, `beside` their inputs, or as one `file`."""

    folder: Path | None
    beside: bool
    file: Path | None
    suffix: str

    @property
    def warning(self) -> str | None:
        """What to say if the folder's name looks like a file's."""
        if self.folder and format_named_by(self.folder) and not self.folder.is_dir():
            return f"-o makes a folder, {self.folder}/. For a file of that name, use --output-file"
        return None

    def folder_of(self, name: str) -> Path:
        """The folder of the input's outputs. For stdout, the current one is the best guess."""
        if self.file:
            return self.file.parent
        return Path(name).parent if self.beside else self.folder or Path()

    def path(self, name: str, format: str) -> Path:
        """Where the input `name` is written in `format`."""
        if self.file:
            return self.file
        source = Path("stdin" if name == "-" else name)
        return self.folder_of(name) / (source.stem + self.suffix + EXTENSIONS[format])


def format_named_by(file: Path) -> str | None:
    """The format of ours that has this file's extension, if any has."""
    for format, extension in EXTENSIONS.items():
        if file.suffix.lower() == extension:
            return format
    return _OTHER_EXTENSIONS.get(file.suffix.lower())


def refuse_foreign_format(file: Path) -> None:
    """Raise if the file's extension promises a format that we don't write."""
    for kind, extensions in _FOREIGN_FORMATS.items():
        if file.suffix.lower()[1:] in extensions.split():
            raise UsageError(
                f"--output-file {file}: {file.suffix} is {kind} format that we don't write.\n"
                f"Use one of {', '.join(EXTENSIONS.values())}, or keep the name and choose "
                "with -f.",
                "--output-file",
            )


def plan_targets(inputs: list[str], formats: list[str], naming: Naming) -> list[dict[str, Path]]:
    """Each input's file for each format. An input has none when the output is stdout."""
    if not (naming.folder or naming.beside):
        takes_many_inputs = not naming.file and formats[0] in _STREAMED_FORMATS
        if len(formats) > 1 or (len(inputs) > 1 and not takes_many_inputs):
            raise UsageError(
                f"that is more than one {','.join(formats)} file. Use -o DIR or --beside.",
                "--format",
            )
        if not naming.file:
            if formats == ["docx"] and os.isatty(STDOUT):
                raise UsageError(
                    "a terminal can't show a docx file. "
                    "Use --beside, -o DIR or --output-file FILE.",
                    "--format",
                )
            return [{} for _ in inputs]
    if naming.beside and "-" in inputs:
        raise UsageError("stdin has no folder to write in. Use -o DIR.", "--beside")
    targets = [{format: naming.path(name, format) for format in formats} for name in inputs]
    _refuse_clashes(inputs, targets)
    return targets


def _refuse_clashes(inputs: list[str], targets: list[dict[str, Path]]) -> None:
    """Raise if two outputs have one name."""
    owners: dict[str, str] = {}
    for name, paths in zip(inputs, targets, strict=True):
        for target in paths.values():
            if owner := owners.get(_identity(target)):
                raise UsageError(
                    f"{name} and {owner} both need {target}. Rename one, or run them apart."
                )
            owners[_identity(target)] = name


def _identity(path: Path) -> str:
    """The same string for every spelling of one file's name."""
    return os.path.normcase(path.parent.resolve() / path.name)


class Files(ExitStack):
    """Writes one recording's events to a file for each format, and publishes them at its `End`.

    Ctrl-C is how a `live` recording ends, so its files count as whole then too. A job is
    `repeatable` if its input can be read again.
    """

    def __init__(
        self,
        paths: dict[str, Path],
        layout: Layout,
        existing: Existing,
        live: bool,
        repeatable: bool = True,
    ) -> None:
        super().__init__()
        self.claimed: dict[OutputFile, Output] = {}
        """The files that this job writes. Skipped ones are not among them."""
        self._whole_reasons = ("stop", "interrupted") if live else ("stop",)
        self._started = False
        with ExitStack() as opened:  # if one can't be had, those before it are given up
            for format, path in paths.items():
                if file := _open(path, existing, repeatable):
                    opened.enter_context(closing(file))
                    if format == "docx" and not repeatable:
                        self.claimed[file] = _word_file_with_draft(file, layout)
                    else:
                        self.claimed[file] = layout.binary_output(format, file.write)
            self.push(opened.pop_all())

    def __call__(self, event: Event) -> None:
        if isinstance(event, Start):
            self._started = True
        if not self._started:  # an input that can't be opened leaves no file
            return
        is_whole = isinstance(event, End) and event.finish_reason in self._whole_reasons
        for file, output in self.claimed.items():
            output(event)
            if is_whole:
                with _as_output_error():
                    file.publish()


def _word_file_with_draft(file: OutputFile, layout: Layout) -> Output:
    """A Word file is made only at the end. Until then the words are on disk as Markdown."""

    def replace_draft(document: bytes) -> None:
        file.keep(0)
        file.write(document)

    write_draft = layout.binary_output("md", file.write)
    write_document = layout.binary_output("docx", replace_draft)

    def output(event: Event) -> None:
        write_draft(event)
        write_document(event)

    return output


def _open(path: Path, existing: Existing, repeatable: bool) -> OutputFile | None:
    """Claim `path` for this job. None if it is taken, and such files are to be skipped."""
    try:
        with _as_output_error():
            path.parent.mkdir(parents=True, exist_ok=True)
            return OutputFile(path, overwrite=existing == "overwrite", repeatable=repeatable)
    except Taken:
        if existing == "skip":
            return None
        raise


@contextmanager
def _as_output_error() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OutputError(explain(error)) from error
