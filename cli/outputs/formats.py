"""A transcript's formats, by name."""

from dataclasses import dataclass, field

from streamers.subtitles import CueRules, Subtitles

from ..events import Output, Write
from .json_lines import JsonLines
from .subtitles import Captions, Json, Tsv
from .text import TimedTranscript, Transcript

EXTENSIONS = {"text": ".txt"} | {
    name: f".{name}" for name in ("jsonl", "srt", "vtt", "tsv", "json")
}


@dataclass(frozen=True)
class Layout:
    timestamps: bool = False
    words: bool = False
    rules: CueRules = field(default_factory=CueRules)
    speakers: bool = False

    def output(self, format: str, write: Write) -> Output:
        match format:
            case "jsonl":
                return JsonLines(write, words=self.words)
            case "srt" | "vtt":
                return Captions(write, Subtitles(format, self.rules))
            case "tsv":
                return Tsv(write, self.speakers)
            case "json":
                return Json(write, self.words)
        return TimedTranscript(write) if self.timestamps else Transcript(write)
