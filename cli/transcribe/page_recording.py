"""Finds the recording for a web page."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from streamers.formats import Layout

from ..terminal.console import Console
from .files import recording_links


@dataclass
class PageRecording:
    """`inputs` are the input's name, and any others that its recording may be found by."""

    inputs: Sequence[str]
    page_folder: Path
    track: int | None
    may_copy: bool
    console: Console

    def applied_to(self, layout: Layout) -> Layout:
        def links(named_in_events: str) -> list[str]:
            return recording_links([*self.inputs, named_in_events], self.page_folder)

        return replace(layout, recording_links=links)
