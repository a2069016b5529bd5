"""Follows voices through a stream, and gives each a number that lasts.

Recent speech is grouped afresh each time, and a group takes the number that most of it was given
before, so an early mistake does not last. Older speech is kept only as a sum for each speaker.
"""

from collections import Counter, deque
from collections.abc import Sequence

import numpy as np

from ..audio.samples import Samples, silence
from .pieces import CEPSTRA, FFT, FRAMES_A_SECOND, SPAN, STEP, HeardSpan, Piece, Segmenter, describe
from .timeline import Stretch, Timeline
from .voices import Describer, Grouping, SpeakerCount, group_by_voice

_HEARD_AHEAD_FRAMES = round(30 * FRAMES_A_SECOND)  # of what is settled because too much is not
_MOST_UNSETTLED_FRAMES = round(180 * FRAMES_A_SECOND)  # grouping takes the square of the time
_LONGEST_WAIT_FRAMES = round(6 * FRAMES_A_SECOND)
_FAMILIAR = 3  # the log of the odds from which live words need not wait
_KNOWN_VOTES = 2 * _MOST_UNSETTLED_FRAMES  # more than recent frames could ever have
_STRAY_SECONDS = 1  # a shorter piece may fit nobody by chance
_MOST_SPEAKERS = 32
_NOBODY = -1

_QUIET = 1e-4  # a frame's power at -64 dB


class VoiceTracker:
    """Puts the speakers of a stream on a `Timeline`.

    Its frames count from the recording's start, and the first sample that it gets is at `start`
    seconds. `count` is how many speakers there are, or the fewest and the most, if that is known.
    """

    def __init__(
        self,
        segmenter: Segmenter,
        describer: Describer,
        count: int | Sequence[int] | None,
        start: float,
    ) -> None:
        self.timeline = Timeline()
        self._frames_ahead = round(describer.look_ahead_seconds * FRAMES_A_SECOND)
        self._segmenter = segmenter
        self._describer = describer
        if isinstance(count, int):
            count = (count, count)
        self._count = SpeakerCount(*(count or (1, _MOST_SPEAKERS)))
        self._first = round(start * FRAMES_A_SECOND)  # the frame of the first row of the next two
        self._features = np.zeros((0, CEPSTRA + 1), np.float32)
        self._settled = np.zeros(0, int)  # the speaker of each frame that is on the timeline
        self._next_span = self._first  # the frame at which `_samples` start
        self._samples = silence()
        self._spans: list[HeardSpan] = []
        self._known: dict[int, np.ndarray] = {}  # the moments of each speaker's older speech
        self._strays: deque[np.ndarray] = deque(maxlen=describer.most_strays)
        self._lasting: set[int] = set()  # the numbers that were more than a passing mistake

    def feed(self, samples: Samples) -> None:
        self._describer.feed(samples)
        self._samples = np.concatenate([self._samples, samples])
        undescribed = self._samples[(self._end - self._next_span) * STEP :]
        if len(undescribed) >= FFT:
            self._features = np.concatenate([self._features, describe(undescribed)])
        while self._end - self._next_span >= SPAN:
            self._spans.append(self._segmenter.hear(self._next_span, self._samples[: SPAN * STEP]))
            self._next_span += SPAN // 2  # spans overlap by half
            self._samples = self._samples[SPAN // 2 * STEP :]
        if self._end - self._settled_end > _MOST_UNSETTLED_FRAMES + self._frames_ahead:
            ahead = max(self._frames_ahead, _HEARD_AHEAD_FRAMES)
            self.settle((self._end - ahead) / FRAMES_A_SECOND)

    def has_heard_beyond(self, seconds: float) -> bool:
        """Whether a file's words up to `seconds` have waited for enough of what follows."""
        return not self._frames_ahead or self._end >= seconds * FRAMES_A_SECOND + self._frames_ahead

    def settle(self, seconds: float, may_wait: bool = False) -> float:
        """Put all before `seconds` on the timeline. Gives how far that got.

        If it `may_wait`, it stops short of recent speech that is not clearly in a known voice.
        """
        until = min(round(seconds * FRAMES_A_SECOND), self._end)
        if until <= self._settled_end:
            return seconds
        pieces = self._describer.pieces(self._first, self._features, self._spans_for(until))
        grouping = Grouping([], [], [], [])
        if pieces:
            older = [*self._known.values(), *self._strays]
            grouping = group_by_voice(older, pieces, self._count, self._describer)
        if may_wait:
            unfamiliar = self._first_unfamiliar(pieces, grouping.fits, until)
            if unfamiliar:
                until = unfamiliar.first
                seconds = until / FRAMES_A_SECOND

        speaker_of = self._number_groups(grouping, pieces, until)
        self._put_on_timeline(grouping, speaker_of, pieces, until)
        old_before = until - round(self._describer.recent_seconds * FRAMES_A_SECOND)
        if pieces:
            self._take_prints(grouping, speaker_of, pieces)
            self._sum_up_old_speech(grouping, speaker_of, pieces, old_before)
        self._drop_old_frames(pieces, old_before)
        return seconds

    @property
    def _end(self) -> int:
        return self._first + len(self._features)

    @property
    def _settled_end(self) -> int:
        return self._first + len(self._settled)

    def _spans_for(self, until: int) -> list[HeardSpan]:
        """The whole spans, and one over the latest audio if those don't hear `until` well."""
        well_heard_until = self._next_span + SPAN // 4 if self._spans else 0
        if until <= well_heard_until:
            return self._spans
        latest = self._samples[: (self._end - self._next_span) * STEP]
        return [*self._spans, self._segmenter.hear(self._next_span, latest)]

    def _first_unfamiliar(self, pieces: list[Piece], fits: list[float], until: int) -> Piece | None:
        """The first piece to be settled that fits no voice well, and has not waited too long."""
        for piece, fit in zip(pieces, fits, strict=True):
            is_due = piece.end > self._settled_end and piece.first < until
            can_wait = piece.first > self._end - _LONGEST_WAIT_FRAMES
            if is_due and can_wait and fit < _FAMILIAR:
                return piece
        return None

    def _number_groups(self, grouping: Grouping, pieces: list[Piece], until: int) -> dict[int, int]:
        """Each group's speaker. One that is heard only after `until` has none yet."""
        speaker_of: dict[int, int] = {}
        for (group, speaker), _ in self._votes(grouping, pieces).most_common():
            if group not in speaker_of and speaker not in speaker_of.values():
                speaker_of[group] = speaker
        for group, piece in zip(grouping.of_pieces, pieces, strict=True):
            if group not in speaker_of and piece.first < until:
                free = [n for n in range(self._count.most) if n not in speaker_of.values()]
                never_used = [number for number in free if number not in self._lasting]
                speaker_of[group] = (never_used or free)[0]
        return speaker_of

    def _votes(self, grouping: Grouping, pieces: list[Piece]) -> Counter[tuple[int, int]]:
        """For each group and speaker, how much of the group was given to that speaker before."""
        votes: Counter[tuple[int, int]] = Counter()
        for group, (speaker, moments) in zip(grouping.of_known, self._known.items(), strict=False):
            votes[group, speaker] += _KNOWN_VOTES + round(moments[0, 0])
        for group, piece in zip(grouping.of_pieces, pieces, strict=True):
            given = self._settled[piece.first - self._first : piece.end - self._first]
            votes.update((group, speaker) for speaker in given.tolist() if speaker != _NOBODY)
        return votes

    def _put_on_timeline(
        self, grouping: Grouping, speaker_of: dict[int, int], pieces: list[Piece], until: int
    ) -> None:
        done = self._settled_end
        self._settled = np.pad(self._settled, (0, max(0, until - done)), constant_values=_NOBODY)
        for piece, own, rivals in zip(pieces, grouping.of_pieces, grouping.rivals, strict=True):
            low = max(piece.first, done)
            high = min(piece.end, until)
            if low >= high:
                continue
            self._settled[low - self._first : high - self._first] = speaker_of[own]
            for group, sureness in ({own: 1} | rivals).items():
                if group in speaker_of:
                    activity = np.full(high - low, sureness, np.float32)
                    self.timeline.stretches.append(Stretch(speaker_of[group], low, activity))

    def _take_prints(
        self, grouping: Grouping, speaker_of: dict[int, int], pieces: list[Piece]
    ) -> None:
        groups = np.array(grouping.of_known + grouping.of_pieces)
        older = [*self._known.values(), *self._strays]
        moments = np.array(older + [piece.moments for piece in pieces])
        prints = dict(self.timeline.prints)  # another thread may be reading the last ones
        for group, speaker in speaker_of.items():
            if found := self._describer.print_of(moments[groups == group].sum(axis=0)):
                prints[speaker] = found
        self.timeline.prints = prints

    def _sum_up_old_speech(
        self, grouping: Grouping, speaker_of: dict[int, int], pieces: list[Piece], before: int
    ) -> None:
        """Add the pieces that end by `before` to their speakers' sums, and join merged sums."""
        known_speakers = [speaker_of.get(group, _NOBODY) for group in grouping.of_known]
        old = list(zip(known_speakers, self._known.values(), strict=False))
        for piece, group, fit in zip(pieces, grouping.of_pieces, grouping.fits, strict=True):
            if piece.end > before:
                break
            if self._strays.maxlen and fit < 0 and piece.moments[0, 0] >= _STRAY_SECONDS:
                self._strays.append(piece.moments)
            else:
                old.append((speaker_of[group], piece.moments))
        self._known = {}
        for speaker, moments in old:
            self._known[speaker] = self._known.get(speaker, 0) + moments
        self._lasting.update(self._known)

    def _drop_old_frames(self, pieces: list[Piece], before: int) -> None:
        keep_from = min([before, *(piece.first for piece in pieces if piece.end > before)])
        count = max(0, keep_from - self._first)
        self._first += count
        self._features = self._features[count:]
        self._settled = self._settled[count:]
        self._spans = [span for span in self._spans if span.first + SPAN > self._first]


class ChannelTracker:
    """Live channels are heard as one, so each frame goes to the channels by their share of power.

    It is used as a `VoiceTracker` is. The first sample that it gets is at `start` seconds.
    """

    def __init__(self, start: float) -> None:
        self.timeline = Timeline()
        self._next_frame = round(start * FRAMES_A_SECOND)
        self._held = silence()  # less than a frame

    def feed(self, block: Samples) -> None:
        samples = np.concatenate([self._held, block]) if len(self._held) else block
        count = len(samples) // STEP
        frames = samples[: count * STEP].reshape(count, STEP, block.shape[1])
        power = np.square(frames).sum(axis=1)
        for channel, share in enumerate(power.T / (power.sum(axis=1) + _QUIET)):
            self.timeline.stretches.append(Stretch(channel, self._next_frame, share))
        self._next_frame += count
        self._held = samples[count * STEP :]

    def settle(self, seconds: float, may_wait: bool = False) -> float:
        """All that has been fed is on the timeline already."""
        return seconds
