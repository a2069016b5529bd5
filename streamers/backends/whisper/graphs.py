"""Runs Whisper as int8 graphs on ONNX Runtime, which is much the faster way on an AVX2 CPU.

Each window is run alone, so nothing else in a batch can change how its numbers are rounded. Words
are timed by the attention that the search saw. models/convert/whisper_graphs.py builds the graphs.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ...whisper_text_streamer import TICK_SECONDS
from ..models.checkpoint import read_json
from ..models.whisper_weights import is_float16
from ..speech.audio.samples import RATE, Samples
from ..speech.onnx_session import onnx_session
from .engine import (
    FULL_ROWS,
    FULL_SECONDS,
    Guess,
    SearchResult,
    SearchSettings,
    Shape,
    SpecialTokens,
    Trace,
    log_mel,
)
from .graph_search import BeamSearch, GraphDecoder, attention_map, first_frames, log_softmax

_MULTILINGUAL_VOCABULARY = 51865
# Of the silence that pads a window to 30 s, the encoder is given this many rows:
_ROWS_AFTER_SOUND = 25
_SAMPLED_ROWS = 60  # spread over the middle
_LAST_ROWS = 10


def graphs_are_faster(folder: Path) -> bool:
    """Whether to use this engine on the CPU."""
    simd = np.show_config("dicts")["SIMD Extensions"]
    features = {*simd.get("baseline", ()), *simd.get("found", ())}
    has_avx2 = not features.isdisjoint({"AVX2", "X86_V3"})
    has_avx512 = not features.isdisjoint({"AVX512F", "X86_V4"})
    # Weights that are in int8 already would be rounded a second time.
    return has_avx2 and not has_avx512 and is_float16(folder / "model.bin")


class GraphEngine:
    """An `WhisperEngine` for the model in `folder`, whose graphs are in the folder `graphs`."""

    name = "ONNX Runtime"

    def __init__(
        self,
        graphs: Path,
        folder: Path,
        shape: Shape,
        tokens: SpecialTokens,
        threads: int,
        workers: int,
    ) -> None:
        # Each worker computes on its own thread, and the threads that are left over help them all.
        pool = max(1, threads - workers + 1)
        self._encoder = onnx_session(graphs / "encoder.onnx", pool)
        self._memory = onnx_session(graphs / "memory.onnx", pool)
        self._decoder = onnx_session(graphs / "decoder.onnx", pool)
        _batch, self._bands, _columns = self._encoder.get_inputs()[0].shape
        self._vocabulary_size = self._decoder.get_outputs()[-1].shape[1]
        self.multilingual: bool = self._vocabulary_size >= _MULTILINGUAL_VOCABULARY
        self._tokens = tokens
        config = read_json(folder / "config.json")
        self._alignment_heads = shape.sound_heads(config.get("alignment_heads") or [])
        self._banned: list[int] = config.get("suppress_ids") or []
        self._blanks: list[int] = config.get("suppress_ids_begin") or []

    def encode(self, sounds: Sequence[Samples], seconds: int) -> list[np.ndarray]:
        """The context is always the full one, which here costs only as much as a sound is long."""
        return [self._encode(sound) for sound in sounds]

    def _encode(self, sound: Samples) -> np.ndarray:
        """Rows of padding are nearly alike, so a few stand in for all, each counting for several.

        Unlike a shorter context, this leaves the model seeing what it was trained on.
        """
        positions = rows_to_encode(len(sound) / RATE)
        repeats = np.diff(positions, append=FULL_ROWS)
        spectrogram = log_mel(sound, self._bands, FULL_SECONDS)[:, : 2 * len(positions)]
        inputs = {
            "spectrogram": np.ascontiguousarray(spectrogram[None]),
            "positions": positions,
            "bias": np.log(repeats, dtype=np.float32)[:, None],
        }
        (states,) = self._encoder.run(None, inputs)
        return np.repeat(states[0], repeats, axis=0)

    def languages(self, encoded: Sequence[np.ndarray]) -> list[dict[str, float]]:
        ids = self._tokens.languages
        found = []
        for states in encoded:
            (logits,) = self._new_decoder(states).read([self._tokens.start_of_transcript], [0])
            probabilities = np.exp(log_softmax(logits[list(ids.values())]))
            found.append(dict(zip(ids, probabilities.tolist(), strict=True)))
        return found

    def search(
        self, encoded: Sequence[np.ndarray], prompt: list[int], settings: SearchSettings
    ) -> list[SearchResult]:
        return [self._search(states, prompt, settings) for states in encoded]

    def _search(
        self, states: np.ndarray, prompt: list[int], settings: SearchSettings
    ) -> SearchResult:
        tokens = self._tokens
        decoder = self._new_decoder(states)
        start = prompt.index(tokens.start_of_transcript)
        opening, logits = decoder.read(prompt, [start, len(prompt) - 1])
        no_speech_prob = float(np.exp(log_softmax(opening)[tokens.no_speech]))
        if settings.suppress_blank:
            logits[self._blanks] = -np.inf
        specials = np.arange(tokens.end_of_text + 1, self._vocabulary_size)
        banned = np.concatenate([np.array(self._banned, int), specials])
        forced = prompt[prompt.index(tokens.no_timestamps) + 1 :]
        best = BeamSearch(decoder, settings, tokens.end_of_text, banned).run(forced, logits[None])
        probabilities = np.exp(best.logprobs[: len(best.ids)]).tolist()
        trace = Trace(best.ids, decoder.attention(best.rows[start:]), probabilities)
        return SearchResult(best.ids, best.score, no_speech_prob, trace)

    def align(
        self, states: np.ndarray, prompt: list[int], guess: Guess, seconds: float
    ) -> tuple[list[float], list[float]]:
        ids, trace = guess.ids, guess.trace
        if trace is None or trace.ids != ids:
            trace = self._retrace(states[::2], prompt, ids)
        attention = trace.attention
        # The search read every row of the states, or every second. The times go by every second.
        step = attention.shape[-1] // (FULL_ROWS // 2)
        heard = max(8, round(seconds / TICK_SECONDS / 2))
        belonging = attention_map(attention[..., : heard * step : step])
        # A token attends to where the next one is spoken, so the rows start before the first id.
        frames = first_frames(belonging[-len(ids) - 1 :])
        return [frame * 2 * TICK_SECONDS for frame in frames], trace.probabilities

    def probabilities(self, states: np.ndarray, prompt: list[int], ids: list[int]) -> list[float]:
        return self._retrace(states[::2], prompt, ids).probabilities

    def _retrace(self, states: np.ndarray, prompt: list[int], ids: list[int]) -> Trace:
        """The trace of a text that no search gave."""
        decoder = self._new_decoder(states)
        logits = decoder.read(prompt + ids, range(len(prompt) - 1, len(prompt) + len(ids) - 1))
        probabilities = np.exp(log_softmax(logits)[np.arange(len(ids)), ids])
        rows = range(prompt.index(self._tokens.start_of_transcript), decoder.row_count)
        return Trace(ids, decoder.attention(list(rows)), probabilities.tolist())

    def _new_decoder(self, states: np.ndarray) -> GraphDecoder:
        return GraphDecoder(self._memory, self._decoder, states, self._alignment_heads)


def rows_to_encode(seconds: float) -> np.ndarray:
    """The rows of the full context that are computed, for a sound of this length."""
    first_sampled = int(seconds / TICK_SECONDS) + _ROWS_AFTER_SOUND
    first_of_last = FULL_ROWS - _LAST_ROWS
    if first_sampled + _SAMPLED_ROWS >= first_of_last:
        return np.arange(FULL_ROWS, dtype=np.int64)
    sampled = np.linspace(first_sampled, first_of_last, _SAMPLED_ROWS, endpoint=False)
    rows = [np.arange(first_sampled), sampled, np.arange(first_of_last, FULL_ROWS)]
    return np.concatenate(rows).astype(np.int64)
