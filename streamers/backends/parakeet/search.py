"""Searches the encoder's frames for Parakeet's tokens: greedily, or leaning towards some terms.

At each step the model names a token or the blank, and how many frames to move on by.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from ..speech.audio.samples import Samples
from ..speech.terms import plain
from .model import FRAME_SECONDS, ParakeetModel, PredictorState

_MOST_TOKENS_A_FRAME = 10  # a model that goes on past this is stuck

_WIDTH = 8
_MARGIN = 3.0  # of log-probability, by which a path may be behind the best
_HOPEFUL_MARGIN = 6.0  # for one that is within a term
_DURATIONS_TRIED = 2
_MOST_TRIED = 40  # of the tokens at one step

_BONUS = 1.6  # of log-probability, for each letter of a term
_UNPAID_LETTERS = 2
_MOST_PAID_LETTERS = 10  # so that a long term is not heard where it is only partly said
_TERM_MARGIN = 12  # by which a term's token may be behind the best


@dataclass(frozen=True)
class TimedToken:
    """One token, with its times in seconds from the first frame."""

    id: int
    start: float
    end: float
    probability: float
    """Among all tokens, so that one which was chosen for want of a better is not taken as sure."""


class GreedySearch:
    """A greedy search among the tokens that `languages` have. Any thread may use it."""

    def __init__(self, model: ParakeetModel, languages: list[str]) -> None:
        self._model = model
        self._ruled_out = model.vocabulary.ruled_out(languages)
        self._ruled_out_at_start = self._ruled_out | model.vocabulary.inside_word

    def tokens(self, frames: Samples) -> list[TimedToken]:
        model = self._model
        tokens: list[TimedToken] = []
        context = model.empty_context
        frame = 0
        while frame < len(frames):
            token_logits, duration_logits = model.logits(frames[frame], context)
            ruled_out = self._ruled_out if tokens else self._ruled_out_at_start
            token_id = int(np.where(ruled_out, -np.inf, token_logits).argmax())
            duration = model.settings.durations[duration_logits.argmax()]
            if token_id == model.settings.blank:
                frame += max(duration, 1)
                continue
            tokens.append(_timed(token_id, frame, duration, _log_softmax(token_logits)))
            context = model.extended(context, token_id)
            frame += max(duration, 1) if _is_stuck(tokens) else duration
        return tokens


class _Match(NamedTuple):
    """How a text stands with the terms."""

    tail: str = ""
    """Its last word, after any words with which that may make a term."""
    paid: int = 0
    """How much of the tail has been a whole term."""
    earned: float = 0.0


class Favour:
    """Gives a text a bonus for its terms, letter by letter, and takes it back if one breaks off.

    It goes by letters and not by tokens, so the model may divide a term as it likes.
    """

    def __init__(self, terms: Iterable[str]) -> None:
        self._whole = {" ".join(plain(term).split()) for term in terms}
        self._beginnings = {term[:end] for term in self._whole for end in range(len(term) + 1)}

    def after(self, match: _Match, text: str) -> _Match:
        tail, paid, earned = match
        for character in text:
            if character == " " and tail[-1:] in ("", " "):
                continue
            if character == " " and tail in self._whole:
                earned += _bonus(len(tail)) - _bonus(paid)
                paid = len(tail)
            tail += character
            while " " in tail and tail not in self._beginnings:
                dropped, _, tail = tail.partition(" ")
                paid = max(0, paid - len(dropped) - 1)
        return _Match(tail, paid, earned)

    def advance(self, match: _Match) -> float:
        """The bonus for a term that has only begun, in which its first letters count too."""
        if not match.tail or match.tail not in self._beginnings:
            return 0
        return _bonus(len(match.tail.rstrip()) + _UNPAID_LETTERS) - _bonus(match.paid)


def _bonus(letters: int) -> float:
    return _BONUS * min(max(0, letters - _UNPAID_LETTERS), _MOST_PAID_LETTERS)


class _Path(NamedTuple):
    frame: int
    ids: tuple[int, ...]
    tokens: tuple[TimedToken, ...]
    logprob: float
    match: _Match


class LeaningSearch:
    """A beam search in which `terms` earn a bonus. Any thread may use it."""

    def __init__(self, model: ParakeetModel, languages: list[str], terms: Iterable[str]) -> None:
        self._model = model
        self._ruled_out = model.vocabulary.ruled_out(languages)
        self._ruled_out_at_start = self._ruled_out | model.vocabulary.inside_word
        self._favour = Favour(terms)
        self._text_of = cache(lambda token_id: plain(model.tokenizer.id_to_token(token_id)))

    def tokens(self, frames: Samples) -> list[TimedToken]:
        model = self._model
        contexts: dict[tuple[int, ...], PredictorState] = {(): model.empty_context}
        paths = [_Path(0, (), (), 0.0, _Match())]
        while True:
            behind = min(paths, key=lambda path: (path.frame, len(path.ids)))
            if behind.frame >= len(frames):
                return list(max(paths, key=self._final_score).tokens)
            paths.remove(behind)
            ids = behind.ids
            if ids not in contexts:
                contexts[ids] = model.extended(contexts[ids[:-1]], ids[-1])
            paths += self._steps(behind, *model.logits(frames[behind.frame], contexts[ids]))
            paths = self._best(_merged(paths))

    def _steps(
        self, path: _Path, token_logits: Samples, duration_logits: Samples
    ) -> Iterator[_Path]:
        settings = self._model.settings
        logprobs, duration_logprobs = _log_softmax(token_logits), _log_softmax(duration_logits)
        allowed = np.where(
            self._ruled_out if path.ids else self._ruled_out_at_start, -1e9, logprobs
        )
        best = allowed.max()
        likely = np.flatnonzero(allowed > best - _TERM_MARGIN)
        for token_id in likely[np.argsort(-allowed[likely])[:_MOST_TRIED]].tolist():
            is_blank = token_id == settings.blank
            match = (
                path.match if is_blank else self._favour.after(path.match, self._text_of(token_id))
            )
            if allowed[token_id] < best - _MARGIN and not self._favour.advance(match):
                continue
            for index in np.argsort(-duration_logprobs)[:_DURATIONS_TRIED]:
                duration = settings.durations[index]
                ids, tokens = path.ids, path.tokens
                if not is_blank:
                    ids += (token_id,)
                    tokens += (_timed(token_id, path.frame, duration, logprobs),)
                if is_blank or _is_stuck(tokens):
                    duration = max(duration, 1)
                logprob = path.logprob + float(logprobs[token_id] + duration_logprobs[index])
                yield _Path(path.frame + duration, ids, tokens, logprob, match)

    def _best(self, paths: list[_Path]) -> list[_Path]:
        """A bonus that may yet be taken back never costs a path that has none its place."""
        kept: dict[int, _Path] = {}
        hopeful = [path for path in paths if self._favour.advance(path.match)]
        for some, score, margin in (
            (paths, _sure_score, _MARGIN),
            (hopeful, self._hopeful_score, _HOPEFUL_MARGIN),
        ):
            least = max(map(score, paths)) - margin
            ranked = sorted(some, key=score, reverse=True)[:_WIDTH]
            kept |= {id(path): path for path in ranked if score(path) > least}
        return list(kept.values())

    def _hopeful_score(self, path: _Path) -> float:
        return _sure_score(path) + self._favour.advance(path.match)

    def _final_score(self, path: _Path) -> float:
        return path.logprob + self._favour.after(path.match, " ").earned


def _sure_score(path: _Path) -> float:
    return path.logprob + path.match.earned


def _merged(paths: list[_Path]) -> list[_Path]:
    """Of paths with one frame and one text, the likeliest is kept, with the probability of all."""
    merged: dict[tuple[int, tuple[int, ...]], _Path] = {}
    for path in sorted(paths, key=lambda path: -path.logprob):
        key = path.frame, path.ids
        if likelier := merged.get(key):
            path = likelier._replace(logprob=float(np.logaddexp(likelier.logprob, path.logprob)))
        merged[key] = path
    return list(merged.values())


def _timed(token_id: int, frame: int, duration: int, logprobs: Samples) -> TimedToken:
    start, end = frame * FRAME_SECONDS, (frame + duration) * FRAME_SECONDS
    return TimedToken(token_id, start, end, float(np.exp(logprobs[token_id])))


def _is_stuck(tokens: Sequence[TimedToken]) -> bool:
    recent = tokens[-_MOST_TOKENS_A_FRAME:]
    return len(recent) == _MOST_TOKENS_A_FRAME and recent[0].start == recent[-1].start


def _log_softmax(logits: Samples) -> Samples:
    shifted: Samples = logits - logits.max()
    shifted -= np.log(np.exp(shifted).sum())
    return shifted
