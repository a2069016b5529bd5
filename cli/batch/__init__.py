"""Runs `generate` on each line, row or cue of its input: `--each-line` and `--records`."""

from .run import answer_each
from .sources import protect_sources

__all__ = ["answer_each", "protect_sources"]
