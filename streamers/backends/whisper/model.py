"""Loads a Whisper model into the engine that suits the machine, and makes every call to it.

The ONNX graphs are used on a CPU with AVX2 and no AVX-512, for float16 weights, unless a compute
type is named. CTranslate2 is used everywhere else. Nothing that varies from run to run has a say,
so one machine always gives the same transcript.
"""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ...chunk import Scores
from ...errors import EngineError, StreamersError
from ...interrupt import in_background
from ..hardware import check_fits
from ..models.int8_copy import load_as_graphs
from ..models.names import VOCABULARY_FILES
from ..models.tokenizer_files import load_tokenizer
from ..speech.audio.samples import RATE, Samples, silence
from ..speech.audio.windows import Window
from ..speech.words import compression_ratio
from .ctranslate import CTranslateEngine
from .devices import OUT_OF_MEMORY, free_memory, is_out_of_memory, remedy
from .engine import (
    FULL_ROWS,
    FULL_SECONDS,
    MAX_TOKENS,
    Guess,
    SearchResult,
    SearchSettings,
    SpecialTokens,
    WhisperEngine,
    read_shape,
)
from .graphs import GraphEngine, graphs_are_faster

SHORT_SECONDS = 15
"""A context that CTranslate2 encodes over twice as fast as the full one, but more apt to loop."""
PROMPT_TOKENS = 200
"""The most of an initial prompt that fits beside a window's text, in Whisper's 448 positions."""
_MOST_GPU_WORKERS = 2
_DAMAGED = "It may be damaged. If streamgen stored it, `models remove` it and retry."

log = logging.getLogger(__name__)


class WhisperModel:
    """A loaded model, which `workers` threads may call at once.

    It runs on the first of `devices` that works.
    """

    def __init__(
        self, folder: Path, devices: list[str], compute_type: str | None, threads: int, workers: int
    ) -> None:
        try:
            self.shape = read_shape(folder / "model.bin")
        except (KeyError, ValueError):
            raise StreamersError(f"{folder} has no whole Whisper model.\n{_DAMAGED}") from None
        vocabulary = _vocabulary_file(folder)
        tokenizer = in_background(lambda: load_tokenizer(vocabulary), awaited=True)
        self._tokens = SpecialTokens(tokenizer.result)
        for device in devices:
            try:
                self._load_on(folder, device, compute_type, threads, workers)
                break
            except (RuntimeError, ValueError, LookupError, MemoryError) as error:
                reason = str(error).strip().split("\n")[0].rstrip(".")
                if device == devices[-1]:
                    raise _load_failure(folder, device, reason) from error
                log.warning("not using %s: %s. %s", device, reason, remedy(device, reason))
        log.debug("Whisper runs on %s, with %s", self.device, self._engine.name)
        self.tokenizer = tokenizer.result()
        self.multilingual = self._engine.multilingual
        self.identity = identity_of(folder, self.device, compute_type)

    def _load_on(
        self, folder: Path, device: str, compute_type: str | None, threads: int, workers: int
    ) -> None:
        self.device = device
        self.workers = workers if device == "cpu" else min(workers, _MOST_GPU_WORKERS)
        if device == "cpu":
            check_fits(folder, self.shape.weights * (4 if compute_type == "float32" else 2))
        wants_graphs = device == "cpu" and not compute_type and graphs_are_faster(folder)
        if wants_graphs and (graphs := self._load_graphs(folder, threads)):
            self._engine: WhisperEngine = graphs
            self.batch_size = 1
            return
        self._engine = CTranslateEngine(
            folder, self.shape, self._tokens, device, compute_type, threads, self.workers
        )
        if device != "cpu":  # a missing library shows only when it is first needed
            self._engine.encode([silence(RATE)], FULL_SECONDS)
        self.batch_size = self.shape.windows_at_once(device, self.workers, free_memory(device))

    def _load_graphs(self, folder: Path, threads: int) -> GraphEngine | None:
        """None if there is no room for them on any disk."""

        def load(graphs: Path) -> GraphEngine:
            return GraphEngine(graphs, folder, self.shape, self._tokens, threads, self.workers)

        try:
            return load_as_graphs(folder, load)
        except OSError as error:
            reason = error.strerror or error
            log.warning("using a slower engine, as the faster can't write its files: %s", reason)
            return None

    def prompt(self, language: str, task: str, context: str = "") -> list[int]:
        """The ids that a search starts from. It asks for no timestamps: search.py says why."""
        ids = [self._tokens.start_of_transcript]
        if self.multilingual:
            ids += [self._tokens.id(language), self._tokens.id(task)]
        if context.strip():
            ids = [self._tokens.id("startofprev"), *self.ids_of(context)[-PROMPT_TOKENS:], *ids]
        return [*ids, self._tokens.no_timestamps]

    def encode(self, sounds: Sequence[Samples], seconds: int = FULL_SECONDS) -> list[np.ndarray]:
        """The encoder's output for each sound, in a context of at least `seconds`."""
        size = 1 if self.device == "cpu" else self.batch_size  # a CPU is faster one at a time
        outputs = []
        for start in range(0, len(sounds), size):
            with _explaining_lack_of_memory():
                outputs += self._engine.encode(sounds[start : start + size], seconds)
        return outputs

    def languages(self, encoded: Sequence[np.ndarray]) -> list[dict[str, float]]:
        """For each output of the encoder, the probability of each language's code."""
        return [
            {token.strip("<|>"): probability for token, probability in each.items()}
            for each in self._engine.languages(encoded)
        ]

    def decode(
        self,
        encoded: Sequence[np.ndarray],
        prompt: list[int],
        beam_size: int = 1,
        max_tokens: int = MAX_TOKENS,
        **options: Any,
    ) -> list[Guess]:
        """A guess for each output of the encoder, found for as many at once as memory allows.

        `options` are the other fields of `SearchSettings`.
        """
        settings = SearchSettings(beam_size, max_tokens, **options)
        found = []
        for start in range(0, len(encoded), self.batch_size):
            batch = encoded[start : start + self.batch_size]
            with _explaining_lack_of_memory():
                found += self._engine.search(batch, prompt, settings)
        return [self._guess(each) for each in found]

    def align(
        self, encoded: np.ndarray, prompt: list[int], guess: Guess, seconds: float
    ) -> tuple[list[float], list[float]]:
        """When each text token starts, then when the last ends; and each one's probability."""
        with _explaining_lack_of_memory():
            return self._engine.align(encoded, prompt, guess, seconds)

    def probabilities(self, encoded: np.ndarray, prompt: list[int], ids: list[int]) -> list[float]:
        """Of each id of a text, after the whole prompt."""
        with _explaining_lack_of_memory():
            return self._engine.probabilities(encoded, prompt, ids)

    def ids_of(self, text: str) -> list[int]:
        """The ids of text that follows other text, less any special tokens that it spells."""
        ids = self.tokenizer.encode(" " + text.strip(), add_special_tokens=False).ids
        return [each for each in ids if each < self._tokens.end_of_text]

    def text_of(self, ids: list[int]) -> str:
        return str(self.tokenizer.decode(ids))

    def _guess(self, found: SearchResult) -> Guess:
        ids = found.ids
        scores = Scores(
            avg_logprob=found.score * len(ids) / (len(ids) + 1),
            compression_ratio=compression_ratio(self.text_of(ids)),
            no_speech_prob=found.no_speech_prob,
        )
        return Guess(ids, scores, found.trace)


def identity_of(folder: Path, device: str, compute_type: str | None) -> object:
    """The engine is left out, so that a job which another engine began still resumes."""
    file = (folder / "model.bin").stat()
    return str(folder), file.st_size, file.st_mtime_ns, device, compute_type


def _vocabulary_file(folder: Path) -> Path:
    for name in VOCABULARY_FILES:
        if (folder / name).is_file():
            return folder / name
    raise StreamersError(f"{folder} has no tokenizer.json or vocabulary.\n{_DAMAGED}")


def _load_failure(folder: Path, device: str, reason: str) -> StreamersError:
    if "compute type" in reason:
        advice = "Choose another compute type, or none."
    elif device == "cpu":
        advice = _DAMAGED
    else:
        advice = remedy(device, reason)
    return StreamersError(f"can't load {folder} on {device}: {reason}.\n{advice}")


@contextmanager
def _explaining_lack_of_memory() -> Iterator[None]:
    """Another program may take a GPU's memory after the batches have been sized."""
    try:
        yield
    except RuntimeError as error:
        if not is_out_of_memory(str(error)):
            raise
        raise EngineError(f"the GPU ran out of memory.\n{OUT_OF_MEMORY}") from error


@dataclass(frozen=True)
class Encoded:
    """A window, and the encoder's output for it: a row for each 20 ms of the context."""

    window: Window
    states: np.ndarray

    @property
    def is_short(self) -> bool:
        """Whether it came from the short context, which is faster but less to be trusted."""
        return len(self.states) < FULL_ROWS

    def in_full_context(self, model: WhisperModel) -> "Encoded":
        return encode(model, [self.window])[0] if self.is_short else self


def encode(
    model: WhisperModel, windows: Sequence[Window], seconds: int = FULL_SECONDS
) -> list[Encoded]:
    """Run the encoder on each window, in a context of `seconds`."""
    if not windows:
        return []
    outputs = model.encode([window.sound for window in windows], seconds)
    return [Encoded(window, states) for window, states in zip(windows, outputs, strict=True)]
