"""Makes SRT and WebVTT subtitles of a transcript, by the rules that subtitlers work to.

A chunk is split into `units`, and `breaks` says how good a break between two of them is. `cues`
groups and times them, `lines` wraps each cue, and `writing` gives its text.
"""

from typing import TYPE_CHECKING

from ..lazy import names_from

if TYPE_CHECKING:
    from ..clocks import clock
    from ..sentences import ends_sentence
    from .cues import Cue, Cues
    from .lines import wrap_lines
    from .units import CueRules
    from .writing import Subtitles, escape_cue_text, subtitles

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
__getattr__ = names_from(
    __name__,
    {
        "..clocks": "clock",
        "..sentences": "ends_sentence",
        ".cues": "Cue Cues",
        ".lines": "wrap_lines",
        ".units": "CueRules",
        ".writing": "Subtitles escape_cue_text subtitles",
    },
)
