"""The options that say what `transcribe` writes, to which files, and what it corrects."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

from streamers import TranscriptionRequest
from streamers.errors import UsageError
from streamers.events.jobs import Output, Write
from streamers.formats import EXTENSIONS, Layout
from streamers.subtitles import CueRules
from streamers.transcripts import read_glossary
from streamers.transcripts.corrections import Corrections

from ..options.declaring import (
    OptionConflict,
    option,
    option_group,
    refuse_together,
    switch,
    typed_names,
)
from ..options.shared import OutputOptions
from ..terminal.streams import write_stdout
from .files import Existing, Naming, format_named_by, refuse_foreign_format

_ALIASES = {"txt": ["text"], "all": ["text", "srt", "vtt", "tsv", "json"]}
_NEED_WORD_TIMES = {"srt", "vtt", "md", "docx", "html"}


@option_group
class TranscriptOptions(OutputOptions):
    """The formats, the rules for subtitles, and the files."""

    format: str = option(  # type: ignore[assignment]
        "-f",
        "--format",
        metavar="FORMAT",
        default="text",
        help="Default: text. To read: md, docx, html. Subtitles: srt, vtt. Data: tsv, json, "
        "jsonl. For files, list several with commas.",
    )
    timestamps: bool = switch("--timestamps", help="Start each line of text with its times.")
    word_timestamps: bool = switch(
        "--word-timestamps", help="Give each word's times, in json and jsonl."
    )
    max_line_width: int = option(
        "--max-line-width",
        metavar="N",
        default=42,
        min=1,
        help="The most characters in a subtitle's line. Default: 42.",
    )
    max_line_count: int = option(
        "--max-line-count",
        metavar="N",
        default=2,
        min=1,
        help="The most lines in a subtitle. Default: 2.",
    )
    max_cps: float = option(
        "--max-cps",
        metavar="N",
        default=20,
        min=1,
        help="Reading speed in characters a second, which sets how long a subtitle stays. "
        "Default: 20.",
    )
    speaker_labels: Literal["always", "changes", "never"] = option(
        "--speaker-labels",
        metavar="always|changes|never",
        default="always",
        help="Which subtitles name their speaker. Default: always.",
    )
    highlight_words: bool = switch(
        "--highlight-words", help="Underline each word of a subtitle as it is spoken."
    )
    output_dir: Path | None = option(
        "-o", "--output-dir", metavar="DIR", help="Write files in this folder, not to stdout."
    )
    output_file: Path | None = option(
        "--output-file", metavar="FILE", help="Write this one file. Its extension sets the format."
    )
    suffix: str = option(
        "--suffix", metavar="TEXT", default="", help="Add this to names: .en gives talk.en.srt."
    )
    beside: bool = switch("--beside/--no-beside", help="Write files next to each input.")
    skip_existing: bool = switch(
        "--skip-existing", help="Skip files that are done, or that another job is writing."
    )
    overwrite: bool = switch("--overwrite", help="Replace files that already exist.")
    no_copy: bool = switch(
        "--no-copy", help="For html, make no copy of a recording that browsers can't play exactly."
    )
    typed: frozenset[str] = typed_names()

    def __post_init__(self) -> None:
        refuse_together(
            "--output-file",
            self.output_file,
            output_dir=self.output_dir,
            beside=self.beside,
            suffix=self.suffix,
        )
        names_files = bool(self.output_dir or self.beside)
        if self.suffix and ("/" in self.suffix or "\\" in self.suffix or not names_files):
            raise OptionConflict(
                "--suffix takes text such as .en, and goes with -o DIR or --beside.", "--suffix"
            )
        refuse_together("--beside", self.beside, output_dir=self.output_dir)
        refuse_together("--overwrite", self.overwrite, skip_existing=self.skip_existing)
        if (self.overwrite or self.skip_existing) and not (names_files or self.output_file):
            raise OptionConflict(
                "--skip-existing and --overwrite are about files. Add -o DIR or --beside.",
                "--overwrite" if self.overwrite else "--skip-existing",
            )
        for name in self.formats:
            if name not in EXTENSIONS:
                raise UsageError(
                    f"there is no format {name!r}. Choose from {', '.join(EXTENSIONS)}.", "--format"
                )

    @property
    def formats(self) -> list[str]:
        if self.output_file and "format" not in self.typed:
            if named := format_named_by(self.output_file):
                return [named]
            if self.format == "text":  # no variable has chosen a format either
                refuse_foreign_format(self.output_file)
        formats = []
        for given in self.format.split(","):
            name = given.strip().lower()
            formats += _ALIASES.get(name, [name])
        return list(dict.fromkeys(formats))

    @property
    def existing(self) -> Existing:
        """What to do about an output that is already there."""
        if self.skip_existing:
            return "skip"
        return "overwrite" if self.overwrite else "refuse"

    @property
    def naming(self) -> Naming:
        file = None if str(self.output_file) == "-" else self.output_file
        return Naming(self.output_dir, self.beside, file, self.suffix)

    def applied_to(self, request: TranscriptionRequest) -> TranscriptionRequest:
        needs_word_times = not _NEED_WORD_TIMES.isdisjoint(self.formats)
        return replace(
            request,
            word_timestamps=self.word_timestamps or needs_word_times,
            chunk=self.chunking,
            special=self.special,
        )

    def layout(self, speakers: bool) -> Layout:
        rules = CueRules(
            self.max_line_width,
            self.max_line_count,
            self.max_cps,
            self.speaker_labels,
            self.highlight_words,
        )
        return Layout(self.timestamps, self.word_timestamps, rules, speakers)

    def stdout_output(self, layout: Layout, write: Write) -> Output:
        """The output for stdout. Text goes through `write`."""
        if self.formats == ["docx"]:
            return layout.binary_output("docx", write_stdout)
        return layout.output(self.formats[0], write)


@option_group
class CorrectionOptions:
    """Cleaning, the glossary, the speakers' new names, and where corrected text gets its times."""

    clean: bool = switch(
        "--clean", help='Delete "um", stutters and repeated false starts. Default: verbatim.'
    )
    replace: Path | None = option(
        "--replace",
        metavar="FILE",
        help="Correct words and phrases by this glossary of `wrong => right` lines.",
    )
    rename: list[str] | None = option(
        "--rename",
        metavar="OLD=NEW",
        allow_from_autoenv=False,
        help='Name one speaker, as in "Speaker 2=Bob". Repeat it for more. '
        "Two who get one name are merged.",
    )
    times_from: Path | None = option(
        "--times-from",
        metavar="FILE",
        help="Give a corrected transcript the word times of this JSON file or page.",
    )

    def corrections(self, more_renamings: Sequence[str]) -> Corrections:
        """Read the glossary, and the renamings with any that other options gave."""
        names = _new_names([*more_renamings, *(self.rename or ())])
        return Corrections(names, read_glossary(self.replace) if self.replace else {}, self.clean)


def _new_names(renamings: list[str]) -> dict[str, str]:
    names: dict[str, str] = {}
    by_any_case: dict[str, str] = {}
    for renaming in renamings:
        old, _, new = (" ".join(part.split()) for part in renaming.partition("="))
        if not (old and new):
            raise UsageError(
                f'--rename takes OLD=NEW, as in "Speaker 2=Bob", not {renaming!r}.', "--rename"
            )
        earlier = by_any_case.setdefault(old.casefold(), new)
        if earlier != new:
            raise UsageError(
                f"--rename calls {old} both {earlier} and {new}. Keep one of the two.", "--rename"
            )
        names[old] = new
    return names
