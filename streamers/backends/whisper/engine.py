"""Defines what Whisper's two engines share: their interface, the model's shape and its input."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from ...chunk import Scores
from ...errors import StreamersError
from ...whisper_text_streamer import TICK_SECONDS
from ..models.whisper_weights import tensor_shapes
from ..speech.audio.samples import RATE, Samples, mel_filters
from ..speech.audio.voice import levelled

FULL_SECONDS = 30
FULL_ROWS = round(FULL_SECONDS / TICK_SECONDS)  # the encoder gives a row for each tick
MAX_TOKENS = 224  # half of Whisper's 448 positions

_UNSURE_LOGPROB = -0.25  # below this, a narrow beam is not trusted
# These three are the thresholds of OpenAI's own program.
_LOOPING_COMPRESSION = 2.4
_DOUBTFUL_LOGPROB = -1
_NO_SPEECH = 0.6

_HEAD_WIDTH = 64
_MOST_WINDOWS = {"cpu": 8, "cuda": 24, "metal": 8}  # in a batch: more are no faster
_MOST_BYTES = {"cpu": 2e9, "cuda": 8e9, "metal": 2e9}  # for all batches, however much is free

_HOP = 160
_FFT = 400
_SILENT = -10.0  # the log of the least power
_DYNAMIC_RANGE = 8  # powers of ten below the loudest, where the rest is cut off
_TAPER = np.hanning(_FFT + 1)[:-1].astype(np.float32)


@dataclass(frozen=True)
class SearchSettings:
    """How to search for a window's text."""

    beam_size: int
    max_tokens: int
    suppress_blank: bool = True
    """Whether the first token may be neither a space nor the end of the text."""
    no_repeat_ngram_size: int = 0


@dataclass(frozen=True)
class Trace:
    """What a search saw on the way to its text, from which the words can be timed."""

    ids: list[int]
    attention: np.ndarray
    """Scores of [alignment heads, tokens, rows of states], from the start of the transcript."""
    probabilities: list[float]
    """Of each id."""


@dataclass(frozen=True)
class SearchResult:
    """The best text that a search found, and its log-probability for each token."""

    ids: list[int]
    score: float
    no_speech_prob: float
    trace: Trace | None = None
    """From an engine that keeps one, so that it need not run the model again to align."""


@dataclass(frozen=True)
class Guess:
    """What Whisper made of a window."""

    ids: list[int]
    scores: Scores
    trace: Trace | None = None

    @property
    def loops(self) -> bool:
        return self.scores.compression_ratio > _LOOPING_COMPRESSION

    @property
    def is_unsure(self) -> bool:
        return self.scores.avg_logprob < _UNSURE_LOGPROB

    @property
    def is_doubtful(self) -> bool:
        return self.scores.avg_logprob < _DOUBTFUL_LOGPROB

    @property
    def is_silence(self) -> bool:
        return self.scores.no_speech_prob > _NO_SPEECH and self.is_doubtful


class WhisperEngine(Protocol):
    """Runs one model. Several threads may call it at once."""

    name: str
    multilingual: bool

    def encode(self, sounds: Sequence[Samples], seconds: int) -> list[np.ndarray]:
        """Each sound's states: a row for each tick, in a context of at least `seconds`."""

    def languages(self, encoded: Sequence[np.ndarray]) -> list[dict[str, float]]:
        """For each array of states, the probability of each language's token."""

    def search(
        self, encoded: Sequence[np.ndarray], prompt: list[int], settings: SearchSettings
    ) -> list[SearchResult]:
        """Any text at the end of `prompt` is forced, and is the start of what is found."""

    def align(
        self, states: np.ndarray, prompt: list[int], guess: Guess, seconds: float
    ) -> tuple[list[float], list[float]]:
        """When each of its ids starts, then when the last ends; and each one's probability."""

    def probabilities(self, states: np.ndarray, prompt: list[int], ids: list[int]) -> list[float]:
        """Of each id of a text, after the whole prompt."""


class SpecialTokens:
    """`wait_for_tokenizer` is first called for an id, so the tokenizer can load meanwhile.

    faster-whisper's class for these needs it loaded first, which takes 80 ms.
    """

    def __init__(self, wait_for_tokenizer: Callable[[], Any]) -> None:
        self._tokenizer = wait_for_tokenizer

    def id(self, name: str) -> int:
        token_id: int | None = self._tokenizer().token_to_id(f"<|{name}|>")
        if token_id is None:
            raise StreamersError(f"this model does not know {name!r}. Use large-v3 or turbo.")
        return token_id

    @cached_property
    def end_of_text(self) -> int:
        return self.id("endoftext")

    @cached_property
    def start_of_transcript(self) -> int:
        return self.id("startoftranscript")

    @cached_property
    def no_timestamps(self) -> int:
        return self.id("notimestamps")

    @property
    def no_speech(self) -> int:
        """It is found by its place, since vocabularies differ over its name."""
        return self.no_timestamps - 1

    @cached_property
    def languages(self) -> dict[str, int]:
        """Each language's token, and its id."""
        ids = range(self.start_of_transcript + 1, self.id("translate"))
        return {self._tokenizer().id_to_token(token_id): token_id for token_id in ids}


@dataclass(frozen=True)
class Shape:
    """A model's dimensions. `weights` is its number of parameters."""

    encoder_layers: int
    decoder_layers: int
    width: int
    weights: int

    @property
    def is_pruned(self) -> bool:
        """As turbo and the distilled models are, which were trained without translation."""
        return self.decoder_layers < self.encoder_layers

    def sound_heads(self, stated: list[list[int]]) -> list[list[int]]:
        """The heads to align words by. Distilled models state their teacher's, which they lack."""
        layers, heads = self.decoder_layers, self.width // _HEAD_WIDTH
        if stated and all(0 <= layer < layers and 0 <= head < heads for layer, head in stated):
            return stated
        return [[layer, head] for layer in range(layers // 2, layers) for head in range(heads)]

    def windows_at_once(self, device: str, workers: int, free: int) -> int:
        """How many windows one worker's batch may have."""
        float_bytes = 4 if device == "cpu" else 2
        keys_and_values = FULL_ROWS * self.width * 2 * self.decoder_layers * float_bytes
        encoder_output = FULL_ROWS * self.width * 12  # three copies, in float32
        window = keys_and_values + encoder_output
        attention = FULL_ROWS**2 * self.width // _HEAD_WIDTH * float_bytes  # while it is encoded
        room = min(free / 2, _MOST_BYTES[device]) / workers
        if device == "cpu":  # noqa: SIM108
            count = (room - attention) // window  # it encodes one window at a time
        else:
            count = room // (window + attention)
        return int(max(1, min(_MOST_WINDOWS[device], count)))


def read_shape(path: Path) -> Shape:
    sizes = tensor_shapes(path)

    def layers(side: str) -> int:
        names = {name.split("/")[1] for name in sizes if name.startswith(f"{side}/layer_")}
        names.discard("layer_norm")
        return len(names)

    width = sizes["decoder/layer_norm/gamma"][0]
    return Shape(layers("encoder"), layers("decoder"), width, sum(map(math.prod, sizes.values())))


def log_mel(samples: Samples, bands: int, seconds: int) -> Samples:
    """An array of `bands` rows, a column each 10 ms, padded with silence to `seconds`.

    faster-whisper's takes as long, and 30 ms more to import. It also rounds otherwise, which in
    int8 moved the times of 4 words in 52.
    """
    columns = seconds * RATE // _HOP
    sound = np.pad(levelled(samples - samples.mean()), (0, _FFT))
    sound = np.pad(sound, (_FFT // 2, 0), "reflect")
    pieces = np.lib.stride_tricks.sliding_window_view(sound, _FFT)[::_HOP][:columns]
    spectrum = np.fft.rfft(pieces * _TAPER)
    power = np.square(spectrum.real) + np.square(spectrum.imag)
    mel = np.full((bands, columns), _SILENT, np.float32)
    mel[:, : len(pieces)] = np.log10(np.maximum(mel_filters(bands, _FFT) @ power.T, 1e-10))
    clipped = np.maximum(mel, mel.max() - _DYNAMIC_RANGE)
    return np.asarray((clipped + 4) / 4, np.float32)  # to about -1..1, as in training
