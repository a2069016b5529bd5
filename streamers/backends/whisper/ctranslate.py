"""Runs Whisper on CTranslate2, on any device and in any of its number formats.

Windows are decoded in batches, and a second pass of the decoder times the words.

faster-whisper's `WhisperModel` and `find_alignment` only wrap the calls that are made here, and
cost 30 ms to import. The first also downloads a tokenizer if a folder lacks one, which
no run of ours may do, and the second splits words by a rule of its own.
"""

import json
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import ctranslate2
import numpy as np

from ...whisper_text_streamer import TICK_SECONDS
from ..models.checkpoint import read_json
from ..models.int8_copy import load_as_int8
from ..speech.audio.samples import Samples
from .engine import MAX_TOKENS, Guess, SearchResult, SearchSettings, Shape, SpecialTokens, log_mel

_BANNED_BY_CONFIG = -1  # stands for the symbols that the model's own config bans
_ALIGN_PADDING = 50  # frames after the audio, which an alignment is given too

log = logging.getLogger(__name__)


class CTranslateEngine:
    """An `WhisperEngine` with `workers` replicas, which share the weights."""

    name = "CTranslate2"

    def __init__(
        self,
        folder: Path,
        shape: Shape,
        tokens: SpecialTokens,
        device: str,
        compute_type: str | None,
        threads: int,
        workers: int,
    ) -> None:
        is_verbose = log.isEnabledFor(logging.DEBUG)
        ctranslate2.set_log_level(logging.INFO if is_verbose else logging.ERROR)
        engine_device = "mps" if device == "metal" else device
        if not compute_type:
            fastest = "int8" if device == "cpu" else "float16"
            is_supported = fastest in ctranslate2.get_supported_compute_types(engine_device)
            compute_type = fastest if is_supported else "auto"

        def load(weights: Path) -> Any:
            return ctranslate2.models.Whisper(
                str(weights),
                engine_device,
                files=_mended_files(weights, shape),
                compute_type=compute_type,
                inter_threads=workers,
                intra_threads=max(1, threads // workers),
            )

        uses_int8_copy = device == "cpu" and compute_type == "int8"
        self._whisper = load_as_int8(folder, load) if uses_int8_copy else load(folder)
        self._tokens = tokens
        self.multilingual: bool = self._whisper.is_multilingual

    def encode(self, sounds: Sequence[Samples], seconds: int) -> list[np.ndarray]:
        mels = [log_mel(sound, self._whisper.n_mels, seconds) for sound in sounds]
        states = self._whisper.encode(_stack(mels), to_cpu=True)
        if states.dtype == ctranslate2.DataType.bfloat16:  # which NumPy lacks
            states = states.to(ctranslate2.DataType.float32)
        return list(np.array(states))

    def languages(self, encoded: Sequence[np.ndarray]) -> list[dict[str, float]]:
        return [dict(each) for each in self._whisper.detect_language(_stack(encoded))]

    def search(
        self, encoded: Sequence[np.ndarray], prompt: list[int], settings: SearchSettings
    ) -> list[SearchResult]:
        # CTranslate2 writes at most half of `max_length`, and counts the prompt in the whole.
        length = max(2 * settings.max_tokens, len(prompt) + settings.max_tokens)
        # Of the special tokens, only the end of text belongs in a transcript.
        specials = range(self._tokens.end_of_text + 1, self._tokens.no_timestamps + 2)
        results = self._whisper.generate(
            _stack(encoded),
            [prompt] * len(encoded),
            beam_size=settings.beam_size,
            max_length=min(2 * MAX_TOKENS, length),
            suppress_blank=settings.suppress_blank,
            suppress_tokens=[_BANNED_BY_CONFIG, *specials],
            no_repeat_ngram_size=settings.no_repeat_ngram_size,
            return_scores=True,
            return_no_speech_prob=True,
        )
        found = []
        for result in results:
            ids = [each for each in result.sequences_ids[0] if each < self._tokens.end_of_text]
            found.append(SearchResult(ids, result.scores[0], result.no_speech_prob))
        return found

    def align(
        self, states: np.ndarray, prompt: list[int], guess: Guess, seconds: float
    ) -> tuple[list[float], list[float]]:
        first = prompt.index(self._tokens.start_of_transcript)
        start = prompt[first : prompt.index(self._tokens.no_timestamps)]
        # Every second frame gives the same times to within 40 ms, at half the cost.
        heard = max(8, round(seconds / TICK_SECONDS / 2))
        states = states[::2][: heard + _ALIGN_PADDING]
        if len(states) == self._whisper.n_mels:  # CTranslate2 would take it for a spectrogram
            states = states[:-1]
        frames = 2 * min(heard, len(states))
        (result,) = self._whisper.align(
            _stack([states]), start, [guess.ids], frames, median_filter_width=3
        )
        first_frames = dict(reversed(result.alignments))  # by the token's index
        frames_of_ids = [first_frames.get(index, 0) for index in range(len(guess.ids) + 1)]
        times = np.maximum.accumulate(frames_of_ids) * 2 * TICK_SECONDS
        return times.tolist(), result.text_token_probs

    def probabilities(self, states: np.ndarray, prompt: list[int], ids: list[int]) -> list[float]:
        """CTranslate2 gives them only with an alignment, for which a few frames will do."""
        start = prompt[: prompt.index(self._tokens.no_timestamps)]
        (result,) = self._whisper.align(
            _stack([states[::2]]), start, [ids], _ALIGN_PADDING, median_filter_width=3
        )
        return list(result.text_token_probs)


def _mended_files(folder: Path, shape: Shape) -> dict[str, Any] | None:
    """The files with other alignment heads, if those stated would crash CTranslate2."""
    config = read_json(folder / "config.json")
    heads = shape.sound_heads(config.get("alignment_heads") or [])
    if heads == config.get("alignment_heads"):
        return None
    files = {each.name: each.read_bytes() for each in folder.glob("vocabulary.*")}
    files["config.json"] = json.dumps(config | {"alignment_heads": heads}).encode()
    return files | {"model.bin": (folder / "model.bin").read_bytes()}


def _stack(arrays: Sequence[np.ndarray]) -> Any:
    return ctranslate2.StorageView.from_array(np.stack(arrays))
