"""Reads a saved transcript, corrects it, and writes it again in any format.

`files` hands a file to the reader of its format: `json_files`, `markdown`, or `subtitles` with
`cues` and `turns`. Each gives a `SavedTranscript`. `corrections` renames speakers, and applies
`cleaning` and a `glossary`, also to live events. `alignment` times the words of a changed text.
"""

from typing import TYPE_CHECKING

from ..lazy import names_from

if TYPE_CHECKING:
    from .corrections import cleaned
    from .files import is_transcript, read_transcript
    from .glossary import read_glossary
    from .saved import SavedTranscript

__all__ = ["SavedTranscript", "cleaned", "is_transcript", "read_glossary", "read_transcript"]
__getattr__ = names_from(
    __name__,
    {
        ".corrections": "cleaned",
        ".files": "is_transcript read_transcript",
        ".glossary": "read_glossary",
        ".saved": "SavedTranscript",
    },
)
