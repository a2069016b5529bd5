"""Groups pieces of speech by their voice.

A `Describer` says how alike two sounds are. The segmenter's hearing is a second vote.
"""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple, Protocol

import numpy as np

from ..audio.samples import Samples
from .pieces import HeardSpan, Piece
from .timeline import VoicePrint, best_path

# The log-odds for each second in which the segmenter heard one voice, or two. The latter is the
# reliable verdict.
_HEARD_ALIKE = 1.5
_HEARD_APART = 5
_SWITCH_COST = 3  # in log-odds, of another voice in the next piece
_SWITCH_COST_AT_A_PAUSE = 1
_TOO_FEW_COST = 6  # against a merge that would leave fewer voices than there are said to be
_ROUNDS = 2  # of moving pieces between groups


class Describer(Protocol):
    """A way to describe the voices of one stream, as the `moments` of its pieces."""

    new_seconds: float
    """How much of a voice must be heard before it can be someone new."""
    segmenter_seconds: float
    """After how long the segmenter's vote levels off. Beside a better judge, that is soon."""
    doubt_odds: float
    """A piece may also hold a second voice, if that fits by less than this much worse."""
    well_known_seconds: float
    """Two voices that have both said this much are never joined."""
    recent_seconds: float
    """How long speech is still grouped afresh, once it has its speaker."""
    look_ahead_seconds: float
    """How much of a file to hear, beyond the words that get their speakers."""
    most_strays: int
    """How many old pieces that fit nobody to keep, in case their speaker says more."""

    def feed(self, samples: Samples) -> None: ...

    def pieces(self, first: int, features: Samples, spans: list[HeardSpan]) -> list[Piece]:
        """The pieces from the frame `first` on, which is where the rows of `features` start."""

    def comparable(self, moments: np.ndarray) -> np.ndarray:
        """All the moments that are to be grouped, in the form that `likeness` takes."""

    def likeness(self, ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
        """The log of the odds that two sums of moments are one voice."""

    def print_of(self, moments: np.ndarray) -> VoicePrint | None: ...


class SpeakerCount(NamedTuple):
    """How many speakers there may be."""

    fewest: int
    most: int


@dataclass(frozen=True)
class Grouping:
    """The number of the group that each known voice and each piece is in."""

    of_known: list[int]
    of_pieces: list[int]
    fits: list[float]
    """For each piece, the log of the odds that it is in the voice of the rest of its group."""
    rivals: list[dict[int, float]]
    """For each piece, the other groups that may be heard in it, and how surely, up to 1."""


@dataclass(frozen=True)
class _Sounds:
    """The `moments` and `voices` of pieces, or of groups of them, a row for each."""

    moments: np.ndarray
    voices: np.ndarray
    describer: Describer

    def __getitem__(self, rows: np.ndarray | int) -> "_Sounds":
        return replace(self, moments=self.moments[rows], voices=self.voices[rows])

    def summed(self, members: np.ndarray) -> "_Sounds":
        """A sum for each row of `members`, which marks the rows that go into it."""
        moments = np.tensordot(members, self.moments, 1)
        return replace(self, moments=moments, voices=np.tensordot(members, self.voices, 1))

    @property
    def seconds(self) -> np.ndarray:
        return self.moments[..., 0, 0]

    def likeness(self, other: "_Sounds") -> np.ndarray:
        """The log of the odds that they are one voice."""
        by_sound = self.describer.likeness(self.moments, other.moments)
        return np.asarray(by_sound + self._likeness_by_segmenter(other))

    def _likeness_by_segmenter(self, other: "_Sounds") -> np.ndarray:
        """Each span that heard both says whether it took them for the same voice."""
        our_seconds, their_seconds = self.voices.sum(axis=-1), other.voices.sum(axis=-1)
        same = (self.voices * other.voices).sum(axis=-1) / (our_seconds * their_seconds + 1e-9)
        shared_seconds = np.minimum(our_seconds, their_seconds)
        odds = (shared_seconds * (same * _HEARD_ALIKE - (1 - same) * _HEARD_APART)).sum(axis=-1)
        levelling = 1 + shared_seconds.sum(axis=-1) / self.describer.segmenter_seconds
        return np.asarray(odds / levelling)


def group_by_voice(
    known: list[np.ndarray], pieces: list[Piece], count: SpeakerCount, describer: Describer
) -> Grouping:
    """Group the `pieces`, and the moments of the voices `known` from earlier speech."""
    moments = describer.comparable(np.array(known + [piece.moments for piece in pieces]))
    unheard = [np.zeros_like(pieces[0].voices) for _ in known]  # no span reaches back to them
    voices = np.array(unheard + [piece.voices for piece in pieces])
    sounds = _Sounds(moments, voices, describer)
    piece_rows = len(known) + np.arange(len(pieces))
    well_known = [
        row for row, each in enumerate(known) if each[0, 0] >= describer.well_known_seconds
    ]
    switch_costs = [
        _SWITCH_COST_AT_A_PAUSE if after.first > before.end else _SWITCH_COST
        for before, after in pairwise(pieces)
    ]

    groups = _merge(sounds, np.arange(len(moments)), count, well_known)
    for _ in range(_ROUNDS):
        numbers = np.unique(groups)
        fits = np.array([_fit(sounds, piece_rows, groups == number) for number in numbers]).T
        path = best_path(fits, switch_costs)
        groups[piece_rows] = numbers[path]
        groups = _merge(sounds, groups, count, well_known)
    return Grouping(
        rivals=_rivals(sounds, piece_rows, groups),
        of_known=groups[: len(known)].tolist(),
        of_pieces=groups[piece_rows].tolist(),
        fits=fits[np.arange(len(pieces)), path].tolist(),
    )


def _rivals(sounds: _Sounds, rows: np.ndarray, groups: np.ndarray) -> list[dict[int, float]]:
    """A change that the segmenter missed leaves two voices in a piece, which then fits both."""
    rivals: list[dict[int, float]] = [{} for _ in rows]
    doubt = sounds.describer.doubt_odds
    if doubt:
        fits = {group: _fit(sounds, rows, groups == group) for group in set(groups.tolist())}
        for at, own in enumerate(groups[rows].tolist()):
            for group, fit in fits.items():
                margin = max(0, fits[own][at] - fit[at])
                if group != own and margin < doubt:
                    rivals[at][group] = 1 - margin / doubt
    return rivals


def _fit(sounds: _Sounds, rows: np.ndarray, is_member: np.ndarray) -> np.ndarray:
    """How like a group each of `rows` is. A row is compared with the group less itself."""
    members = np.tile(is_member.astype(float), (len(rows), 1))
    members[np.arange(len(rows)), rows] = 0
    return sounds[rows].likeness(sounds.summed(members))


def _merge(
    sounds: _Sounds, groups: np.ndarray, count: SpeakerCount, well_known: list[int]
) -> np.ndarray:
    """Join the likest two groups, for as long as two are one voice or one is too short to tell.

    The rows that are `well_known` stay apart, unless `count` forbids that.
    """
    _, groups = np.unique(groups, return_inverse=True)  # numbered from 0, with no gaps
    alive = np.arange(groups.max() + 1)
    sums = sounds.summed(groups == alive[:, None])
    odds = np.full((len(alive), len(alive)), -np.inf)
    new_seconds = sounds.describer.new_seconds

    def compare(one: int, others: np.ndarray) -> None:
        likeness = sums[one].likeness(sums[others])
        # What is too short to be someone new gets odds just above even, in the same order.
        is_short = np.minimum(sums.seconds[one], sums.seconds[others]) < new_seconds
        likeness = np.where(is_short & (likeness <= 0), 1e-3 / (1 + np.abs(likeness)), likeness)
        if one in groups[well_known]:
            # Two voices as one would be broad enough to draw in a third, and in time all.
            also_well_known = np.isin(others, groups[well_known])
            likeness = np.where(also_well_known, np.minimum(likeness, 0), likeness)
        odds[one, others] = odds[others, one] = likeness

    for one in range(1, len(alive)):
        compare(one, alive[:one])
    while len(alive) > 1:
        kept, gone = divmod(int(odds.argmax()), len(odds))
        needed_odds = 0
        if len(alive) == count.fewest and sums.seconds[[kept, gone]].min() >= new_seconds:
            needed_odds = _TOO_FEW_COST
        if len(alive) <= count.most and odds[kept, gone] <= needed_odds:
            break
        sums.moments[kept] += sums.moments[gone]
        sums.voices[kept] += sums.voices[gone]
        groups[groups == gone] = kept
        alive = alive[alive != gone]
        odds[gone] = odds[:, gone] = -np.inf
        compare(kept, alive[alive != kept])
    return groups
