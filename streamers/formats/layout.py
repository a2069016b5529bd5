"""Names the formats of a transcript, and makes the writer for each."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from ..events import Event
from ..subtitles import CueRules, Subtitles
from .json_formats import JsonDocument, JsonLines
from .page import LinkedRecording, Page, beside_the_page
from .plain import Captions, TimedText, TranscriptText, Tsv
from .prose import Markdown
from .word_document import WordDocument

EXTENSIONS = {
    "text": ".txt",
    "jsonl": ".jsonl",
    "srt": ".srt",
    "vtt": ".vtt",
    "tsv": ".tsv",
    "json": ".json",
    "md": ".md",
    "docx": ".docx",
    "html": ".html",
}
"""Each format's name, and the extension of its files."""


@dataclass(frozen=True)
class Layout:
    """The choices of how a transcript is written. Each format takes those that concern it."""

    timestamps: bool = False
    """Whether each line of `text` starts with its times."""
    words: bool = False
    """Whether `json` and `jsonl` give each word's times."""
    rules: CueRules = field(default_factory=CueRules)
    """The limits of a cue in `srt` and `vtt`."""
    speakers: bool = False
    """Whether `tsv` has a column for the speaker. Its header is written before anyone speaks."""
    recording_links: Callable[[str], Sequence[str]] = field(default=beside_the_page)
    """Takes the input's name, and gives the URLs at which `html` looks for the recording."""
    find_recording: Callable[[str], LinkedRecording] | None = None
    """Takes the place of `recording_links`, for a caller that knows more of the recording."""

    def output(self, format: str, write: Callable[[str], object]) -> Callable[[Event], None]:
        """A function that takes a recording's events, and passes their text to `write`."""
        match format:
            case "text" | "txt":
                return TimedText(write) if self.timestamps else TranscriptText(write)
            case "jsonl":
                return JsonLines(write, words=self.words)
            case "srt" | "vtt":
                return Captions(write, Subtitles(format, self.rules))
            case "tsv":
                return Tsv(write, self.speakers)
            case "json":
                return JsonDocument(write, self.words)
            case "md":
                return Markdown(write)
            case "html":
                return Page(write, self.find_recording or self._linked_recording)
            case "docx":
                raise ValueError("docx is not text. Layout.binary_output writes it")
        raise ValueError(f"format must be one of {', '.join(EXTENSIONS)}, not {format!r}")

    def binary_output(
        self, format: str, write: Callable[[bytes], object]
    ) -> Callable[[Event], None]:
        """The same for the bytes of a file, which is the only way to have `docx`."""
        if format == "docx":
            return WordDocument(write)
        return self.output(format, lambda text: write(text.encode(errors="backslashreplace")))

    def render(self, format: str, events: Iterable[Event]) -> str:
        """The whole of a recording's transcript, from all of its events."""
        parts: list[str] = []
        output = self.output(format, parts.append)
        for event in events:
            output(event)
        return "".join(parts)

    def _linked_recording(self, name: str) -> LinkedRecording:
        return LinkedRecording(self.recording_links(name))
