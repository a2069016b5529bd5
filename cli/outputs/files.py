"""Writes one recording's events to a file for each format."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Literal

from streamers.events import End, Event, Start
from streamers.formats import Layout

from ..errors import OutputError, explain
from ..events import Output
from .partial import OutputFile, Taken

Existing = Literal["refuse", "skip", "overwrite"]
"""What to do about an output that is there already."""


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
