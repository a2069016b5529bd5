"""Searches for one window's text with the decoder's graph, and times it by the attention."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .engine import SearchSettings

_FEW_ROWS = 5  # up to here, rows attend to the audio faster one by one than together


class GraphDecoder:
    """Reads tokens into numbered rows. Each row attends to the earlier rows that it follows.

    The rows form a tree, so the beams of a search share the tokens that they have in common.
    `watched` are the heads, each a layer and a number within it, whose attention is kept.
    """

    def __init__(
        self, memory: Any, decoder: Any, states: np.ndarray, watched: list[list[int]]
    ) -> None:
        self._session = decoder
        self._watched = watched
        self._attention_names = list({f"attention_{layer}" for layer, _ in watched})
        self._attention: list[np.ndarray] = []
        self.row_count = 0
        distinct, self._repeats = _without_repeats(states)
        names = [output.name for output in memory.get_outputs()]
        self._inputs = dict(zip(names, memory.run(names, {"states": distinct}), strict=True))
        # Attending to a frame n times over is the same as adding log(n) to its score.
        self._inputs["audio_bias"] = np.log(self._repeats, dtype=np.float32)
        self._cache_names = [name.removeprefix("audio_") for name in names]
        self._heads, _, size, _frames = self._inputs["audio_keys_0"].shape
        for name in self._cache_names:
            self._inputs[f"past_{name}"] = np.zeros((self._heads, 1, 0, size), np.float32)

    def read(self, ids: list[int], scored: Sequence[int]) -> np.ndarray:
        """Read the first tokens. Gives the logits of what follows those at the indices `scored`."""
        return self._run(ids, np.tri(len(ids), dtype=bool), scored)

    def step(self, ids: list[int], histories: list[list[int]]) -> np.ndarray:
        """Read each id after the rows in its history. Gives the logits of what follows each."""
        sees = np.eye(len(ids), self.row_count + len(ids), self.row_count, dtype=bool)
        for index, rows in enumerate(histories):
            sees[index, rows] = True
        return self._run(ids, sees, range(len(ids)))

    def attention(self, rows: list[int]) -> np.ndarray:
        """The score that each watched head gave each of the states, at each of these rows."""
        scores = np.concatenate(self._attention, axis=1)[:, rows]
        return np.repeat(scores, self._repeats, axis=-1)

    def _run(self, ids: list[int], sees: np.ndarray, scored: Sequence[int]) -> np.ndarray:
        groups = len(ids) if len(ids) <= _FEW_ROWS else 1
        self._inputs |= {
            "tokens": np.array(ids, np.int64),
            "positions": sees.sum(axis=1, dtype=np.int64) - 1,
            "mask": np.where(sees, np.float32(0), np.float32(-np.inf)),
            "query_shape": np.array([self._heads, groups, len(ids) // groups, -1], np.int64),
            "scored_rows": np.array(scored, np.int64),
        }
        names = ["logits", *self._cache_names, *self._attention_names]
        outputs: dict[str, np.ndarray] = dict(
            zip(names, self._session.run(names, self._inputs), strict=True)
        )
        for name in self._cache_names:
            self._inputs[f"past_{name}"] = outputs[name]
        scores = [outputs[f"attention_{layer}"][head] for layer, head in self._watched]
        self._attention.append(np.reshape(scores, (len(scores), len(ids), -1)))
        self.row_count += len(ids)
        return outputs["logits"]


def log_softmax(logits: np.ndarray) -> np.ndarray:
    """Log-probabilities, along the last axis."""
    shifted: np.ndarray = logits - logits.max(axis=-1, keepdims=True)
    shifted -= np.log(np.exp(shifted).sum(axis=-1, keepdims=True))
    return shifted


def _without_repeats(states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows that differ from the one before, and how many times each comes."""
    differs = (states[1:] != states[:-1]).any(axis=1)
    firsts = np.flatnonzero(np.concatenate([[True], differs]))
    return states[firsts], np.diff(firsts, append=len(states))


@dataclass(frozen=True)
class Beam:
    """A text so far, and the decoder's rows for the prompt and for the ids that it has read."""

    ids: list[int]
    logprobs: list[float]
    """Of each id, and of the end of the text once that has come."""
    rows: list[int]

    @property
    def score(self) -> float:
        """The log-probability for each token, by which texts of different lengths compare."""
        return sum(self.logprobs) / max(1, len(self.ids))


@dataclass(frozen=True)
class BeamSearch:
    """Ends once as many texts have ended as there are beams, as CTranslate2's search does."""

    decoder: GraphDecoder
    settings: SearchSettings
    end_of_text: int
    banned: np.ndarray
    """The ids that no text may have."""

    def run(self, forced: list[int], logits: np.ndarray) -> Beam:
        """The best text. The decoder has read the `forced` start of it, which `logits` follow."""
        width = self.settings.beam_size
        beams = [Beam(forced, [0.0] * len(forced), list(range(self.decoder.row_count)))]
        ended: list[Beam] = []
        while len(beams[0].ids) < self.settings.max_tokens:
            growing: list[Beam] = []
            for rank, (beam, token_id, logprob) in enumerate(self._candidates(beams, logits)):
                logprobs = [*beam.logprobs, logprob]
                if token_id != self.end_of_text:
                    growing.append(Beam([*beam.ids, token_id], logprobs, beam.rows))
                elif rank < width:
                    ended.append(Beam(beam.ids, logprobs, beam.rows))
            if len(ended) >= width:
                return max(ended, key=lambda beam: beam.score)
            beams, logits = self._step(growing[:width])
        return max([*ended, *beams], key=lambda beam: beam.score)

    def _candidates(self, beams: list[Beam], logits: np.ndarray) -> list[tuple[Beam, int, float]]:
        """The likeliest next ids, best first: twice as many as the beams, since half may end."""
        logits[:, self.banned] = -np.inf
        if size := self.settings.no_repeat_ngram_size:
            for row, beam in zip(logits, beams, strict=True):
                row[_repeating_ids(beam.ids, size)] = -np.inf
        logprobs = log_softmax(logits)
        totals = logprobs + np.array([[sum(beam.logprobs)] for beam in beams], np.float32)
        candidates = []
        for _ in range(2 * self.settings.beam_size):  # for so few, this is faster than a partition
            index, token_id = divmod(int(totals.argmax()), totals.shape[1])
            candidates.append((beams[index], token_id, float(logprobs[index, token_id])))
            totals[index, token_id] = -np.inf
        return candidates

    def _step(self, beams: list[Beam]) -> tuple[list[Beam], np.ndarray]:
        """Have the decoder read each beam's last id."""
        first_row = self.decoder.row_count
        logits = self.decoder.step([beam.ids[-1] for beam in beams], [beam.rows for beam in beams])
        read = [replace(beam, rows=[*beam.rows, row]) for row, beam in enumerate(beams, first_row)]
        return read, logits


def _repeating_ids(ids: list[int], size: int) -> list[int]:
    """The ids that would complete a run of `size` ids which the text has already."""
    lead = size - 1
    tail = ids[len(ids) - lead :]
    return [ids[end] for end in range(lead, len(ids)) if ids[end - lead : end] == tail]


def attention_map(scores: np.ndarray) -> np.ndarray:
    """How much each frame belongs to each token, from `scores` of [heads, tokens, frames]."""
    weights = np.exp(log_softmax(scores))
    weights -= weights.mean(axis=1, keepdims=True)
    weights /= weights.std(axis=1, keepdims=True) + 1e-12
    padded = np.pad(weights, [(0, 0), (0, 0), (1, 1)], "reflect")
    before, after = padded[..., :-2], padded[..., 2:]
    medians = np.clip(weights, np.minimum(before, after), np.maximum(before, after))  # of three
    return np.asarray(medians.mean(axis=0))


def first_frames(belonging: np.ndarray) -> list[int]:
    """Each token's first frame, on the path through [tokens, frames] that gathers the most.

    This is dynamic time warping: a step goes to the next frame, to the next token, or to both.
    """
    token_count, frame_count = belonging.shape
    through = belonging.cumsum(axis=1, dtype=np.float64)  # a token's gain, up to each frame
    best = np.empty((token_count, frame_count))  # of the paths that end at a token and a frame
    entering = np.empty((token_count, frame_count))  # less the token's gain before that frame
    arriving = np.full(frame_count, -np.inf)
    arriving[0] = 0
    for token in range(token_count):
        entering[token] = arriving - through[token] + belonging[token]
        best[token] = through[token] + np.maximum.accumulate(entering[token])
        arriving = np.maximum(best[token], np.concatenate([[-np.inf], best[token, :-1]]))

    firsts = []
    frame = frame_count - 1
    for token in reversed(range(token_count)):
        frame = int(entering[token, : frame + 1].argmax())
        firsts.append(frame)
        if token and frame and best[token - 1, frame - 1] >= best[token - 1, frame]:
            frame -= 1
    return firsts[::-1]
