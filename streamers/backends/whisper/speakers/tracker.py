"""Following voices through a stream.

The model hears overlapping spans, and a voice that two spans share is one track. A track is matched
to the known speakers once it has enough clean speech, ends, or can't wait.
"""

from dataclasses import dataclass, field

import numpy as np

from ..audio.samples import RATE, Samples
from .segmenter import SAMPLE, SPAN, STEP, Segmenter
from .timeline import Timeline
from .voices import Voices

_HOP = SPAN // 2 // STEP * STEP
_EDGE = _HOP // 2 // STEP  # frames at a span's end that the next one hears better
_SHARED_FRAMES = 15
_CHECK = 2 * SAMPLE  # of a track's speech, after which it is compared with its speaker again


@dataclass(eq=False)
class _Track:
    speech: Samples = field(default_factory=lambda: np.zeros(0, np.float32))
    """What it alone has said since it was last compared."""
    stretches: list[tuple[int, Samples]] = field(default_factory=list)
    """Those not yet on the timeline."""
    others: set[int] = field(default_factory=set)
    speaker: int | None = None


class Tracker:
    """Its frames count from the recording's start, and the first sample it gets is at `start`."""

    def __init__(self, segmenter: Segmenter, count: tuple[int, int] | None, start: float) -> None:
        self.timeline = Timeline()
        self._segmenter, self._voices = segmenter, Voices(segmenter, count)
        self._first = self._done = round(start * RATE / STEP)  # of `_samples`; and of what is new
        self._samples = np.zeros(0, np.float32)
        self._last: tuple[int, Samples, dict[int, _Track]] = (0, np.zeros((0, 3), np.float32), {})
        self._latest = 0

    def feed(self, samples: Samples) -> None:
        self._samples = np.concatenate([self._samples, samples])
        while (
            end := max(self._first + SPAN // STEP, self._done + _EDGE + _HOP // STEP)
        ) <= self._end:
            self._hear(end, end - _EDGE)

    def settle(self, seconds: float, waits: bool = False) -> float:
        """Put all before `seconds` on the timeline, unless it `waits`. Gives how far that is."""
        frame = min(round(seconds * RATE / STEP), self._end)
        if frame > self._done:
            self._hear(self._end, frame)
        for track in self._last[2].values():
            due = track.stretches and track.stretches[0][0] < frame
            if due and (track.speaker is not None or not waits or len(track.speech) > SAMPLE // 2):
                self._place(track)
        waiting = [track.stretches[0][0] for track in self._last[2].values() if track.stretches]
        return min([seconds, *(each * STEP / RATE for each in waiting)])

    @property
    def _end(self) -> int:
        return self._first + len(self._samples) // STEP

    def _hear(self, end: int, final: int) -> None:
        """Run the span that ends at `end`, and take its frames up to `final`."""
        start = max(self._first, end - SPAN // STEP)
        self._samples, self._first = self._samples[(start - self._first) * STEP :], start
        rows = self._samples[: (end - start) * STEP].reshape(-1, STEP)
        silent = np.abs(rows).max(initial=0) < 1e-4
        activity = (
            np.zeros((len(rows), 3), np.float32)
            if silent
            else self._segmenter.activity(rows.reshape(-1))
        )
        tracks, new = self._linked(start, activity), slice(self._done - start, final - start)
        alone = (activity > 0.5) & ((activity > 0.3).sum(axis=1, keepdims=True) == 1)
        for voice, track in tracks.items():
            if len(heard := np.flatnonzero(activity[new, voice] > 0.3)):
                track.stretches.append(
                    (self._done + heard[0], activity[new, voice][heard[0] : heard[-1] + 1])
                )
                track.speech = np.concatenate(
                    [track.speech, rows[new][alone[new, voice]].reshape(-1)]
                )
            track.others |= {
                each.speaker
                for each in tracks.values()
                if each is not track and each.speaker is not None
            }
        for track in self._last[2].values():
            if track not in tracks.values():
                self._place(track)
        for track in tracks.values():
            if len(track.speech) >= (SAMPLE if track.speaker is None else _CHECK):
                self._place(track)
        self._last, self._done = (start, activity, tracks), final

    def _linked(self, start: int, activity: Samples) -> dict[int, _Track]:
        """Each voice of the span, as the track that it overlaps most or as a new one."""
        before, earlier, known = self._last
        old = earlier[start - before :] > 0.5
        new = activity[: len(old)] > 0.5
        shared = new.T.astype(int) @ old[: len(new)]
        tracks: dict[int, _Track] = {}
        for voice, other in zip(
            *np.unravel_index(np.argsort(-shared, axis=None), shared.shape), strict=True
        ):
            enough = shared[voice, other] >= max(_SHARED_FRAMES, new[:, voice].sum() / 2)
            if (
                enough
                and other in known
                and voice not in tracks
                and known[other] not in tracks.values()
            ):
                tracks[int(voice)] = known[int(other)]
        return {v: tracks.get(v) or _Track() for v in range(3) if (activity[:, v] > 0.5).any()}

    def _place(self, track: _Track) -> None:
        if not track.stretches:
            return
        if track.speaker is not None and len(track.speech) >= SAMPLE:
            if self._voices.is_still(track.speaker, track.speech):
                self._voices.learn(track.speaker, track.speech[-SAMPLE:])
                track.speech = track.speech[:0]
            else:
                track.speaker = None
        speaker = track.speaker
        if speaker is None:
            speaker = self._voices.identify(track.speech, track.others)
            if len(track.speech) >= SAMPLE // 2:  # with less, it is judged again as it goes on
                track.speaker, track.speech = speaker, track.speech[:0]
        self._latest = self._latest if speaker is None else speaker
        self.timeline.stretches += [(self._latest, *each) for each in track.stretches]
        track.stretches = []


class Loudest:
    """For live channels, which are heard as one: the speaker is the channel with most power."""

    def __init__(self, start: float) -> None:
        self.timeline = Timeline()
        self._at = round(start * RATE)

    def feed(self, block: Samples) -> None:
        power = np.square(block).sum(axis=0)
        frames = (self._at + len(block)) // STEP - self._at // STEP
        for channel, share in enumerate(power / (power.sum() + 1e-9)):
            self.timeline.stretches.append(
                (channel, self._at // STEP, np.full(frames, share, np.float32))
            )
        self._at += len(block)

    def settle(self, seconds: float, waits: bool = False) -> float:
        return seconds
