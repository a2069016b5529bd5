"""Reads a transcript that someone may have corrected: JSON, JSON Lines, SRT, VTT or Markdown.

`files` tells a transcript from audio, and hands it to the reader of its format. Each gives a
`SavedTranscript`. `words` and `alignment` time the words of a text that has been changed.
`cues` reads SRT and VTT, `turns` splits a cue by speaker, and `labels` tells a name from speech.
"""

from .files import is_transcript, read_transcript
from .saved import SavedTranscript

__all__ = ["SavedTranscript", "is_transcript", "read_transcript"]
