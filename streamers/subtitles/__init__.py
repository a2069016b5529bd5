"""Makes SRT and WebVTT subtitles of a transcript, by the rules that subtitlers work to.

A chunk is split into `units`. `division` groups those into cues, `lines` wraps each cue, `cues`
times it, and `writing` gives its text. `paragraphs` groups the same units for reading.
"""

from .cues import Cue, Cues
from .lines import wrap_lines
from .sentences import ends_sentence
from .units import CueRules
from .writing import Subtitles, clock, escape_cue_text, subtitles

__all__ = [
    "Cue",
    "CueRules",
    "Cues",
    "Subtitles",
    "clock",
    "ends_sentence",
    "escape_cue_text",
    "subtitles",
    "wrap_lines",
]
