"""Pools sequences of tokens into one vector each, in a context that is made for that."""

import ctypes

from ....errors import EngineError, StreamersError
from . import library
from .context import rounded_size
from .library import llama
from .model import LlamaModel

POOLED_AT_ONCE = 32  # sequences
_LEAST_TOKENS = 512
_MEAN, _FIRST, _LAST = "1", "2", "3"  # llama.cpp's types of pooling. A reranker has another


class PoolingContext:
    """It grows to hold the most that it has been given. Only one thread may use it."""

    def __init__(self, model: LlamaModel, threads: int) -> None:
        pooling = model.metadata(f"{model.architecture}.pooling_type")
        if pooling not in (_MEAN, _FIRST, _LAST):
            raise StreamersError(
                f"{model.path} is not an embedding model: it does not pool its tokens into a "
                "vector. Use one that is made for embeddings."
            )
        self.dimensions: int = llama.llama_model_n_embd_out(model.pointer)
        self._model = model
        self._threads = threads
        # Such a model can read a long text in parts, which takes far less memory.
        self._reads_in_parts = pooling == _LAST and model.generates
        self._pointer = None
        self._size = 0

    def pool(self, sequences: list[list[int]]) -> bytes:
        """Return each one's vector as float32. Several must have 512 tokens at most, in all."""
        rows = [
            (sequence, position, token)
            for sequence, tokens in enumerate(sequences)
            for position, token in enumerate(tokens)
        ]
        library.capture_log()
        if len(rows) > self._size:
            self._grow(len(rows))
        llama.llama_memory_clear(llama.llama_get_memory(self._pointer), False)
        step = llama.llama_n_batch(self._pointer)
        for start in range(0, len(rows), step):
            self._decode(rows[start : start + step])
        size = self.dimensions * ctypes.sizeof(ctypes.c_float)
        vectors = [
            llama.llama_get_embeddings_seq(self._pointer, at) for at in range(len(sequences))
        ]
        if not all(vectors):
            raise EngineError(f"llama.cpp gave no vector: {library.reason()}")
        return b"".join(ctypes.string_at(vector, size) for vector in vectors)

    def free(self) -> None:
        llama.llama_free(self._pointer)
        self._pointer = None
        self._size = 0

    def _grow(self, tokens: int) -> None:
        self.free()
        size = rounded_size(max(tokens, _LEAST_TOKENS))
        params = llama.llama_context_default_params()
        params.n_ctx = size
        params.n_batch = params.n_ubatch = _LEAST_TOKENS if self._reads_in_parts else size
        params.n_seq_max = POOLED_AT_ONCE
        params.n_threads = params.n_threads_batch = self._threads
        params.embeddings = True
        params.kv_unified = True
        params.no_perf = True
        self._pointer = llama.llama_init_from_model(self._model.pointer, params)
        if not self._pointer:
            raise EngineError(f"can't make a context of {size} tokens: {library.reason()}")
        self._size = size

    def _decode(self, rows: list[tuple[int, int, int]]) -> None:
        batch = llama.llama_batch_init(len(rows), 0, 1)
        # Each look-up of a ctypes field makes an object, so they are kept out of the loop.
        tokens, positions, is_output = batch.token, batch.pos, batch.logits
        sequence_counts, sequences = batch.n_seq_id, batch.seq_id
        for row, (sequence, position, token) in enumerate(rows):
            tokens[row] = token
            positions[row] = position
            sequence_counts[row] = 1
            sequences[row][0] = sequence
            is_output[row] = True
        batch.n_tokens = len(rows)
        status = llama.llama_decode(self._pointer, batch)
        llama.llama_batch_free(batch)
        if status:
            raise EngineError(f"llama.cpp failed with status {status}: {library.reason()}")
