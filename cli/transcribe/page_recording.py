"""Finds the recording for a web page, and copies one that browsers can't play exactly."""

import hashlib
import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import quote

from streamers import StreamersError
from streamers.formats import EXTENSIONS, Layout
from streamers.formats.page import LinkedRecording

from ..errors import explain
from ..signals import interrupt
from ..terminal.console import Console
from .audio import RECORDING_EXTENSIONS

_TRANSCRIPT_EXTENSIONS = {*EXTENSIONS.values(), ".htm", ".markdown", ".mhtml"}
# Browsers play these. Where several files have the recording's name, the first is taken.
_PLAYABLE = (".flac", ".wav", ".m4a", ".mp3", ".ogg", ".opus", ".mp4", ".webm", ".mov", ".mkv")
_NUMBERED_DOWNLOAD = re.compile(r"(?<=\.corrected) ?\(\d+\)$")  # of a page that was saved again
_STEM_BYTES = 200  # of a copy's name, which leaves room for the rest


@dataclass
class PageRecording:
    """`inputs` are the input's name, and any others that its recording may be found by."""

    inputs: Sequence[str]
    page_folder: Path
    track: int | None
    may_copy: bool
    console: Console

    def applied_to(self, layout: Layout) -> Layout:
        return replace(layout, find_recording=self.find)

    def find(self, named_in_events: str) -> LinkedRecording:
        paths = [Path(name) for name in (*self.inputs, named_in_events) if name != "-"]
        recording = next(_recordings(paths, self.page_folder), None)
        if recording is None:  # it may yet be put beside the page
            return LinkedRecording(_quoted(_likely_names(paths)))
        from streamers.backends.speech.audio.playback import playback_of

        # Its bare name is for when both are handed over in one folder.
        links = _quoted([*_ways_to(recording, self.page_folder), recording.name])
        playback = interrupt.wait_for(lambda: playback_of(recording, self.track))
        if playback is None:
            return LinkedRecording(links)
        if playback.is_exact:
            return LinkedRecording(links, (), playback.has_picture, playback.duration)
        if self.may_copy:
            try:
                return replace(self._copy(recording, playback.has_picture), inexact_links=links)
            except (StreamersError, OSError) as error:
                self.console.warn(
                    f"the page may play {recording} from the wrong place, or not at all, "
                    f"since no copy could be made: {explain(error)}"
                )
        return LinkedRecording((), links, playback.has_picture)

    def _copy(self, recording: Path, has_picture: bool) -> LinkedRecording:
        """The copy in the page's folder, which is made unless an earlier run has made it."""
        from streamers.backends.speech.audio.playback import playback_of

        name = interrupt.wait_for(lambda: _copy_name(recording, self.track, has_picture))
        copy = self.page_folder / name
        if not os.path.lexists(copy):
            self.console.tell(f"copying {recording} to {copy}, which browsers play exactly")
            _write_copy(recording, self.track, copy)
        playback = playback_of(copy)
        if not (playback and playback.is_exact):
            raise StreamersError(f"{copy} is in the way. Move it, and make the page again.")
        return LinkedRecording(_quoted([name]), (), playback.has_picture, playback.duration)


def _copy_name(recording: Path, track: int | None, has_picture: bool) -> str:
    """It has a checksum, so that no page plays the copy of a recording that has since changed."""
    with recording.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256")
    digest.update(f"track {track}".encode())
    stem = os.fsencode(recording.stem)[:_STEM_BYTES].decode(errors="ignore")
    return f"{stem}.page-{digest.hexdigest()[:8]}{'.mp4' if has_picture else '.m4a'}"


def _write_copy(recording: Path, track: int | None, copy: Path) -> None:
    """It gets its name only when whole, and is as private as the recording."""
    from streamers.backends.speech.audio.playback import write_playable_copy

    descriptor, name = tempfile.mkstemp(".partial", f"{copy.name}.", copy.parent)
    os.close(descriptor)
    partial = Path(name)
    try:
        write_playable_copy(recording, track, partial, interrupt.check)
        partial.chmod(recording.stat().st_mode & 0o644)
        partial.replace(copy)
    finally:
        partial.unlink(missing_ok=True)


def _quoted(links: Iterable[str]) -> list[str]:
    return [quote(os.fsencode(link)) for link in dict.fromkeys(links)]


def _likely_names(paths: list[Path]) -> list[str]:
    """What a recording that is not found may be called. A transcript may have said so."""
    said = [path.name for path in paths if path.suffix.lower() in RECORDING_EXTENSIONS]
    stems = [stem for path in paths for stem in _stems(path)]
    return [*said, *(stem + extension for stem in stems for extension in _PLAYABLE)]


def _recordings(paths: list[Path], page_folder: Path) -> Iterator[Path]:
    """The inputs that are recordings, and then the recordings that are named like an input."""
    for path in paths:
        if path.suffix.lower() not in _TRANSCRIPT_EXTENSIONS and os.path.isfile(path):  # noqa: PTH113
            yield path
    for path in paths:
        for stem in _stems(path):
            for folder in (path.parent, page_folder, Path()):
                yield from _named(stem, folder)


def _stems(path: Path) -> list[str]:
    """What the recording of `talk.en.json` may be called: `talk.en`, or `talk`."""
    stem = Path(_NUMBERED_DOWNLOAD.sub("", path.stem))
    has_suffix = stem.suffix[1:].replace("-", "").isalpha()  # and not the end of a date
    return [stem.name, stem.stem] if has_suffix else [stem.name]


def _named(stem: str, folder: Path) -> list[Path]:
    """The folder's recordings of this name, with the playable ones first."""
    try:
        found = [path for path in folder.iterdir() if stem in (path.stem, path.name)]
    except OSError:  # the page's folder may not be there yet
        return []
    order = [*_PLAYABLE, *sorted(RECORDING_EXTENSIONS)]
    recordings = [path for path in found if path.suffix.lower() in order]
    return sorted(recordings, key=lambda path: order.index(path.suffix.lower()))


def _ways_to(recording: Path, page_folder: Path) -> Iterator[str]:
    """The relative paths to it. They differ if the page's folder is reached by a symbolic link."""
    real = recording.parent.resolve() / recording.name
    for target, origin in ((recording, page_folder), (real, page_folder.resolve())):
        with suppress(ValueError):  # on Windows, no path leads to another drive
            yield Path(os.path.relpath(target, origin)).as_posix()
