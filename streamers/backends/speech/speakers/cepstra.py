"""Describes a voice without a network, as a Gaussian over cepstra. It is fair for two voices.

Two sounds are one voice if a single Gaussian explains both better than two do, by their marginal
likelihoods. Their moments are the sum of the outer products of (1, cepstra).
"""

import numpy as np

from ..audio.samples import Samples
from .pieces import CEPSTRA, FRAMES_A_SECOND, HeardSpan, Piece, cut, seconds_by_voice
from .timeline import VoicePrint
from .voices import Describer

_QUIETEST_SHARE = 0.4  # of a piece's frames, which say more of the room than of the voice
_OVER_NOISE = 2.5  # 11 dB. Speech that is fainter would be taken for one more voice
_FAINT_WEIGHT = 1e-3  # not 0, so that no piece is empty
_OVERLAP_DISCOUNT = 0.8

_SAMPLES_A_SECOND = 7  # that are independent, as neighbouring frames are not
_ENOUGH_SECONDS = 6  # a Gaussian is only nearly right, so that more would tell any two apart
_MEAN_PRIOR = 11  # in samples
_SPREAD_PRIOR = 55
_PRIOR = np.diag([_MEAN_PRIOR] + [_SPREAD_PRIOR] * CEPSTRA)
_REPEAT_DISTANCE = 0.9  # one voice's pieces are about three times as far apart


class CepstralDescriber(Describer):
    """It cuts and describes all recent speech afresh each time, which costs little."""

    new_seconds = 2.2
    segmenter_seconds = 8
    doubt_odds = 0
    well_known_seconds = _ENOUGH_SECONDS
    recent_seconds = 30
    look_ahead_seconds = 0
    most_strays = 0

    def feed(self, samples: Samples) -> None:
        """The features are all that it needs."""

    def pieces(self, first: int, features: Samples, spans: list[HeardSpan]) -> list[Piece]:
        loudness = features[:, 0]
        noise_floor = float(min(np.quantile(loudness, 0.1) + _OVER_NOISE, np.median(loudness)))
        pieces = []
        for low, high, overlap in cut(first, loudness, spans):
            moments = _moments(features[low - first : high - first], overlap, noise_floor)
            pieces.append(Piece(low, high, moments, seconds_by_voice(low, high, spans)))
        return pieces

    def comparable(self, moments: np.ndarray) -> np.ndarray:
        return _discount_repeats(_whitened(moments))

    def likeness(self, ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
        ours, theirs = _as_samples(ours), _as_samples(theirs)
        return np.asarray(_evidence(ours + theirs) - _evidence(ours) - _evidence(theirs))

    def print_of(self, moments: np.ndarray) -> VoicePrint | None:
        """Cepstra say as much of the microphone, so they can't be compared between recordings."""
        return None


def _moments(features: Samples, overlap: np.ndarray, noise_floor: float) -> np.ndarray:
    """A piece's moments, in which faint frames and those with two voices count for little."""
    rows = features.astype(float)
    loudness = rows[:, 0]
    is_loud = loudness >= max(noise_floor, np.quantile(loudness, _QUIETEST_SHARE))
    weights = np.where(is_loud, 1.0, 0.0) + _FAINT_WEIGHT
    seconds = weights * (1 - _OVERLAP_DISCOUNT * overlap) / FRAMES_A_SECOND
    rows[:, 0] = 1
    return np.asarray((rows.T * seconds) @ rows)


def _as_samples(moments: np.ndarray) -> np.ndarray:
    """The moments in independent samples, with no more than enough of them."""
    share = np.minimum(1, _ENOUGH_SECONDS / (moments[..., :1, :1] + 1e-9))
    return np.asarray(moments * share * _SAMPLES_A_SECOND)


def _discount_repeats(moments: np.ndarray) -> np.ndarray:
    """A passage that is played again is no new evidence, and would become a voice of its own."""
    means = moments[:, 0, 1:] / moments[:, :1, 0]
    distances = np.linalg.norm(means - means[:, None], axis=2)
    copies = np.count_nonzero(distances < _REPEAT_DISTANCE, axis=1)
    return np.asarray(moments / copies[:, None, None])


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
