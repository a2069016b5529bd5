"""A transcript's formats, by name."""

from dataclasses import dataclass

from ..events import Output, Write
from .cues import Cues
from .json_lines import JsonLines
from .subtitles import Json, Srt, Tsv, Vtt
from .text import TimedTranscript, Transcript

EXTENSIONS = {"text": ".txt"} | {
    name: f".{name}" for name in ("jsonl", "srt", "vtt", "tsv", "json")
}


@dataclass(frozen=True)
class Layout:
    timestamps: bool = False
    words: bool = False
    line_width: int = 42
    line_count: int = 2

    def output(self, format: str, write: Write) -> Output:
        match format:
            case "jsonl":
                return JsonLines(write, words=self.words)
            case "srt":
                return Srt(write, Cues(self.line_width, self.line_count))
            case "vtt":
                return Vtt(write, Cues(self.line_width, self.line_count))
            case "tsv":
                return Tsv(write)
            case "json":
                return Json(write, self.words)
        return TimedTranscript(write) if self.timestamps else Transcript(write)
