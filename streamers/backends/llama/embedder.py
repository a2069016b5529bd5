"""Turns texts into vectors, which lie close together where the texts mean much the same."""

import os
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ...errors import EngineError, StreamersError, TextTooLongError
from ...interrupt import Interrupt
from ..hardware import check_fits, usable_cores
from ..models.locate import embedding_model
from ..models.names import DEFAULT_EMBEDDING_MODEL, size_on_disk
from ..models.store import ModelProgress
from . import native

Vectors = NDArray[np.float32]

MAX_TOKENS = 8192
"""Of one text, with any model. Most must hold the whole of it in one batch."""
_BATCH_TOKENS = 256  # attention spans a batch, so a larger one is no faster
_MAX_CHARACTERS_A_TOKEN = 100  # a longer text is refused without being tokenized
_ENGLISH_VOCABULARY_SIZE = 30_522  # that of the first BERT, which most English models share


class Embedder:
    """Holds an embedding model on the CPU. Any thread may use it.

    `model` is a GGUF file, a repo of them, or a BERT that sentence-transformers saved.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] = DEFAULT_EMBEDDING_MODEL,
        *,
        threads: int | None = None,
        offline: bool = False,
        progress: ModelProgress | None = None,
    ) -> None:
        if threads is not None and threads < 1:
            raise ValueError(f"threads must be at least 1, not {threads}")
        path = embedding_model(model, offline, progress)
        check_fits(model, size_on_disk(path))
        weights = native.LlamaModel(path, repack=native.should_repack(path, serving=True))
        self._context = native.PoolingContext(weights, threads or usable_cores())
        self._tokenize = _tokenizer_of(weights)
        self._owner = ThreadPoolExecutor(1, "embedder")  # the one thread that uses the context
        self._free = weakref.finalize(self, self._context.free)
        self._free.atexit = False
        self._is_closed = False
        self.dimensions = self._context.dimensions
        self.max_tokens = min(weights.trained_length, MAX_TOKENS)
        self.knows_only_english = weights.vocabulary_size == _ENGLISH_VOCABULARY_SIZE

    def embed(self, texts: str | Iterable[str]) -> Vectors:
        """A text's vector, or a row for each of several texts. Each vector has the length 1."""
        if isinstance(texts, str):
            vector: Vectors = self.embed([texts])[0]
            return vector
        return self.embed_tokens(self.tokenize(texts))

    def fits(self, text: str) -> bool:
        try:
            self.tokenize([text])
        except TextTooLongError:
            return False
        return True

    def tokenize(self, texts: Iterable[str]) -> list[list[int]]:
        """Each text's ids, with the model's own marks around them. No text is ever cut."""
        sequences = []
        for index, text in enumerate(texts):
            if not isinstance(text, str):
                raise TypeError(f"text {index} must be a str, not {type(text).__name__}")
            if len(text) > self.max_tokens * _MAX_CHARACTERS_A_TOKEN:
                raise TextTooLongError(index, f"{len(text):,} characters", self.max_tokens)
            ids = self._tokenize(text.encode(errors="replace"))
            if len(ids) > self.max_tokens:
                raise TextTooLongError(index, f"{len(ids):,} tokens", self.max_tokens)
            if not ids:
                raise StreamersError(f"text {index} is empty, so it has no vector. Leave it out.")
            sequences.append(ids)
        return sequences

    def embed_tokens(
        self, sequences: Sequence[list[int]], interrupt: Interrupt | None = None
    ) -> Vectors:
        """The vectors for what `tokenize` gave. Callers on other threads get turns meanwhile."""
        if self._is_closed:
            raise ValueError("this Embedder is closed")
        pooled = bytearray()
        for batch in _batches(sequences):
            if interrupt:
                interrupt.check()
            pooled += self._owner.submit(self._pool, batch).result()
        vectors = np.frombuffer(pooled, np.float32).reshape(-1, self.dimensions)
        if not np.isfinite(vectors).all():
            raise EngineError("the model gave a vector that is not numbers. It may be damaged.")
        return normalised(vectors)

    def close(self, wait: bool = True) -> None:
        """Without `wait`, a batch that is under way goes on, and the memory is freed later."""
        self._is_closed = True
        self._owner.shutdown(wait)
        if wait:
            self._free()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _pool(self, batch: list[list[int]]) -> bytes:
        """As a method, it keeps the context from being freed if Ctrl-C takes the caller away."""
        return self._context.pool(batch)


def normalised(vectors: Vectors) -> Vectors:
    """Each row scaled to the length 1. One of zeros stays so."""
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.asarray(vectors / np.maximum(lengths, np.finfo(np.float32).tiny), np.float32)


def _tokenizer_of(model: native.LlamaModel) -> Callable[[bytes], list[int]]:
    """The tokenizer.json that our converter puts in the file is preferred.

    llama.cpp's own WordPiece drops most of each Korean syllable, and Hindi's vowels.
    """
    spec = model.metadata("tokenizer.huggingface.json")
    if spec is None:
        return lambda data: model.tokenize(data, markers=True, framed=True)
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_str(spec)
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return lambda data: tokenizer.encode(data.decode()).ids


def _batches(sequences: Iterable[list[int]]) -> Iterator[list[list[int]]]:
    """Short sequences share a batch, and a long one has its own."""
    batch: list[list[int]] = []
    for sequence in sequences:
        tokens = sum(map(len, batch)) + len(sequence)
        if batch and (tokens > _BATCH_TOKENS or len(batch) == native.POOLED_AT_ONCE):
            yield batch
            batch = []
        batch.append(sequence)
    if batch:
        yield batch
