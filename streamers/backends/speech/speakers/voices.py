"""Groups pieces of speech by their voice.

A voice is a Gaussian over cepstra. Two groups are one voice if a single Gaussian explains both
better than two do, by their marginal likelihoods. The segmenter's hearing is a second vote.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from .pieces import CEPSTRA, Piece

_SAMPLES_A_SECOND = 7  # that are independent, as neighbouring frames are not
_ENOUGH_SECONDS = 6  # a Gaussian is only nearly right, so that more would tell any two apart
_NEW_SECONDS = 2.2  # of a voice's loudest frames, before it can be someone new
_MEAN_PRIOR = 11  # in samples
_SPREAD_PRIOR = 55
_PRIOR = np.diag([_MEAN_PRIOR] + [_SPREAD_PRIOR] * CEPSTRA)
# The log-odds for each second in which the segmenter heard one voice, or two. The latter is the
# reliable verdict. Both level off after some seconds.
_HEARD_ALIKE = 1.5
_HEARD_APART = 5
_HEARD_SECONDS = 8
_SWITCH_COST = 3  # in log-odds, of another voice in the next piece
_SWITCH_COST_AT_A_PAUSE = 1
_REPEAT_DISTANCE = 0.9  # one voice's pieces are about three times as far apart
_TOO_FEW_COST = 6  # against a merge that would leave fewer voices than there are said to be
_ROUNDS = 2  # of moving pieces between groups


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


@dataclass(frozen=True)
class _Sounds:
    """The `moments` and `voices` of pieces, or of groups of them, a row for each."""

    moments: np.ndarray
    voices: np.ndarray

    def __getitem__(self, rows: np.ndarray | int) -> "_Sounds":
        return _Sounds(self.moments[rows], self.voices[rows])

    def summed(self, members: np.ndarray) -> "_Sounds":
        """A sum for each row of `members`, which marks the rows that go into it."""
        return _Sounds(
            np.tensordot(members, self.moments, 1), np.tensordot(members, self.voices, 1)
        )

    @property
    def seconds(self) -> np.ndarray:
        return self.moments[..., 0, 0]

    def likeness(self, other: "_Sounds") -> np.ndarray:
        """The log of the odds that they are one voice."""
        ours, theirs = self._as_samples(), other._as_samples()
        by_spectrum = _evidence(ours + theirs) - _evidence(ours) - _evidence(theirs)
        return np.asarray(by_spectrum + self._likeness_by_segmenter(other))

    def _as_samples(self) -> np.ndarray:
        """The moments in independent samples, with no more than enough of them."""
        share = np.minimum(1, _ENOUGH_SECONDS / (self.moments[..., :1, :1] + 1e-9))
        return np.asarray(self.moments * share * _SAMPLES_A_SECOND)

    def _likeness_by_segmenter(self, other: "_Sounds") -> np.ndarray:
        """Each span that heard both says whether it took them for the same voice."""
        our_seconds, their_seconds = self.voices.sum(axis=-1), other.voices.sum(axis=-1)
        same = (self.voices * other.voices).sum(axis=-1) / (our_seconds * their_seconds + 1e-9)
        shared_seconds = np.minimum(our_seconds, their_seconds)
        odds = (shared_seconds * (same * _HEARD_ALIKE - (1 - same) * _HEARD_APART)).sum(axis=-1)
        return np.asarray(odds / (1 + shared_seconds.sum(axis=-1) / _HEARD_SECONDS))


def group_by_voice(known: list[np.ndarray], pieces: list[Piece], count: SpeakerCount) -> Grouping:
    """Group the `pieces`, and the moments of the voices `known` from earlier speech."""
    moments = _whitened(np.array(known + [piece.moments for piece in pieces]))
    unheard = [np.zeros_like(pieces[0].voices) for _ in known]  # no span reaches back to them
    voices = np.array(unheard + [piece.voices for piece in pieces])
    sounds = _Sounds(_discount_repeats(moments), voices)
    piece_rows = len(known) + np.arange(len(pieces))
    well_known = [row for row, each in enumerate(known) if each[0, 0] >= _ENOUGH_SECONDS]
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
        of_known=groups[: len(known)].tolist(),
        of_pieces=groups[piece_rows].tolist(),
        fits=fits[np.arange(len(pieces)), path].tolist(),
    )


def _discount_repeats(moments: np.ndarray) -> np.ndarray:
    """A passage that is played again is no new evidence, and would become a voice of its own."""
    means = moments[:, 0, 1:] / moments[:, :1, 0]
    distances = np.linalg.norm(means - means[:, None], axis=2)
    copies = np.count_nonzero(distances < _REPEAT_DISTANCE, axis=1)
    return np.asarray(moments / copies[:, None, None])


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

    def compare(one: int, others: np.ndarray) -> None:
        likeness = sums[one].likeness(sums[others])
        # What is too short to be someone new gets odds just above even, in the same order.
        is_short = np.minimum(sums.seconds[one], sums.seconds[others]) < _NEW_SECONDS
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
        if len(alive) == count.fewest and sums.seconds[[kept, gone]].min() >= _NEW_SECONDS:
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


def best_path(fits: np.ndarray, switch_costs: Sequence[float]) -> list[int]:
    """A column for each row of `fits`, by a Viterbi search.

    `switch_costs` has the cost of a change of column, between each row and the next.
    """
    columns = np.arange(fits.shape[1])
    scores = fits[0]
    came_from = []
    for fit, cost in zip(fits[1:], switch_costs, strict=True):
        switched = scores.max() - cost
        came_from.append(np.where(scores >= switched, columns, scores.argmax()))
        scores = np.maximum(scores, switched) + fit
    backwards = [int(scores.argmax())]
    for sources in reversed(came_from):
        backwards.append(int(sources[backwards[-1]]))
    return backwards[::-1]


def _whitened(moments: np.ndarray) -> np.ndarray:
    """The moments, centred on the recording's mean, and scaled by the spread within a piece."""
    seconds = moments[:, 0, 0]
    sums = moments[:, 0, 1:]
    scatter = moments[:, 1:, 1:] - sums[:, :, None] * sums[:, None, :] / seconds[:, None, None]
    weights = np.minimum(1, _ENOUGH_SECONDS / seconds)
    weights /= weights @ seconds
    mean = weights @ sums
    covariance = np.tensordot(weights, scatter, 1) + np.eye(CEPSTRA) / 100
    scale = np.linalg.inv(np.linalg.cholesky(covariance))
    transform = np.eye(CEPSTRA + 1)  # of (1, cepstra)
    transform[1:, 1:] = scale
    transform[1:, 0] = -scale @ mean
    return np.asarray(transform @ moments @ transform.T)


def _evidence(moments: np.ndarray) -> np.ndarray:
    """Nearly the log marginal likelihood under a normal-inverse-Wishart prior."""
    mean_samples = moments[..., 0, 0] + _MEAN_PRIOR
    spread_samples = moments[..., 0, 0] + _SPREAD_PRIOR
    _, log_determinant = np.linalg.slogdet(moments + _PRIOR)
    log_volume = log_determinant - np.log(mean_samples) - CEPSTRA * np.log(spread_samples)
    mean_cost = np.log(mean_samples / _MEAN_PRIOR)
    spread_cost = (CEPSTRA + 1) / 2 * np.log(spread_samples / _SPREAD_PRIOR)
    misfit = (spread_samples + CEPSTRA / 2) * log_volume
    return np.asarray(-(misfit + CEPSTRA * (mean_cost + spread_cost)) / 2)
