"""Computes batches in one of llama.cpp's contexts, and shares, saves and restores its sequences."""

import ctypes
import math
import mmap
import os
from array import array
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from ....errors import EngineError
from . import library
from .library import llama
from .model import LlamaModel, Logits

_Buffer: TypeAlias = "ctypes.Array[ctypes.c_uint8]"

MAX_SEQUENCES = 256
MAX_OUTPUTS = 16  # of one sequence in a batch

_CONTEXT_STEP = 256  # llama.cpp rounds a context's size up to a multiple of this
_NO_BOUND = -1  # as a first or last position
_DECODED, _NO_ROOM = 0, 1  # what llama_decode returns
_STATE_VERSION = 4  # as in llama.h. The bindings' constant is behind it
_STATE_PREAMBLE_BYTES = 8  # a magic number and a sequence, which only a state in memory has
_FILE_HEADER_BYTES = 12  # a magic number, the version, and the number of tokens
_MAX_SAVED_TOKENS = 1 << 24
_WINDOW_ONLY = llama.LLAMA_STATE_SEQ_FLAGS_PARTIAL_ONLY
_METAL_FAILURE = "ggml_metal_synchronize: error"  # which is logged, but returned a batch too late


@dataclass(frozen=True)
class BatchPart:
    """Holds one sequence's tokens for one batch. The last `outputs` of them get logits."""

    sequence: int
    position: int
    tokens: list[int]
    outputs: int


def rounded_size(tokens: int) -> int:
    """Return the size that a context of at least `tokens` really has."""
    return math.ceil(tokens / _CONTEXT_STEP) * _CONTEXT_STEP


class Context:
    """Computes batches, and holds the KV cache that its sequences share.

    It starts with no room: call `grow`. Only one thread may use a context at a time.
    """

    def __init__(self, model: LlamaModel, sequences: int, batch: int, threads: int) -> None:
        params = llama.llama_context_default_params()
        params.n_batch = params.n_ubatch = batch
        params.n_threads = params.n_threads_batch = threads
        params.kv_unified = True  # or else each sequence would get a fixed share
        params.swa_full = False
        params.no_perf = True
        self.model = model
        self.sequences = sequences
        self.batch = batch
        self.size = 0
        self.pointer = None
        self._params = params
        self._aside: _Buffer | None = None
        self._batch = llama.llama_batch_init(batch, 0, 1)

    @property
    def has_short_windows(self) -> bool:
        """Whether the layers with a sliding window have fewer cells than the others."""
        window = self.model.sliding_window
        return window > 0 and rounded_size(window * self.sequences + self.batch) < self.size

    def grow(self, size: int, sequences: int | None = None) -> None:
        """Move all that is held into a context of `size` tokens. After an error it is put aside."""
        self.put_aside()
        params = self._params
        params.n_ctx = size = rounded_size(size)
        params.n_seq_max = sequences = sequences or self.sequences
        params.n_outputs_max = params.n_outputs_max_per_seq = max(sequences, MAX_OUTPUTS)
        library.capture_log()
        self.pointer = llama.llama_init_from_model(self.model.pointer, params)
        if not (self.pointer and self._put_back()):
            self.free()
            raise EngineError(f"can't make a context of {size} tokens: {library.reason()}")
        self._memory = llama.llama_get_memory(self.pointer)
        self._aside = None
        self.size = size
        self.sequences = sequences

    def put_aside(self) -> None:
        """Copy all that is held to the CPU's memory until the next `grow`. Free the context."""
        if self.pointer:
            self._aside = self._whole_state()
            self.free()

    def bytes_held(self) -> int:
        return int(llama.llama_state_get_size(self.pointer))

    def free(self) -> None:
        llama.llama_free(self.pointer)
        self.size = 0
        self.pointer = None

    def close(self) -> None:
        llama.llama_batch_free(self._batch)
        self.free()

    def decode(self, parts: list[BatchPart]) -> bool:
        """Compute a batch. Return False, with nothing changed, if there is no room for it."""
        batch = self._batch
        # Each look-up of a ctypes field makes an object, so they are kept out of the loop.
        tokens, positions, wants_logits = batch.token, batch.pos, batch.logits
        sequence_counts, sequences = batch.n_seq_id, batch.seq_id
        row = 0
        for part in parts:
            first_output = len(part.tokens) - part.outputs
            for index, token in enumerate(part.tokens):
                tokens[row] = token
                positions[row] = part.position + index
                sequence_counts[row] = 1
                sequences[row][0] = part.sequence
                wants_logits[row] = index >= first_output
                row += 1
        batch.n_tokens = row
        library.forget_errors()
        return self.had_room(llama.llama_decode(self.pointer, batch))

    def had_room(self, status: int) -> bool:
        """Wait for the batch that returned `status`, and raise if it failed in another way."""
        if self.model.on_gpu:
            llama.llama_synchronize(self.pointer)
            if library.first_error().startswith(_METAL_FAILURE):
                raise EngineError(f"llama.cpp failed: {library.reason()}")
        if status not in (_DECODED, _NO_ROOM):
            raise EngineError(f"llama.cpp failed with status {status}: {library.reason()}")
        return bool(status == _DECODED)

    def logits(self, row: int) -> Logits:
        """Return the logits of a row of the last batch. Changing them changes what is sampled."""
        address = ctypes.addressof(llama.llama_get_logits_ith(self.pointer, row).contents)
        return (ctypes.c_float * self.model.vocabulary_size).from_address(address)

    def clear(self, sequence: int) -> None:
        llama.llama_memory_seq_rm(self._memory, sequence, _NO_BOUND, _NO_BOUND)

    def cut(self, sequence: int, length: int) -> bool:
        """Keep the first `length` positions. If the memory refuses, keep none and return False."""
        if llama.llama_memory_seq_pos_max(self._memory, sequence) < length:
            return True
        if llama.llama_memory_seq_rm(self._memory, sequence, length, _NO_BOUND):
            return True
        self.clear(sequence)
        return False

    def first_position(self, sequence: int) -> int:
        """Return the first position held. A sliding window gives up early ones as it moves on."""
        return int(llama.llama_memory_seq_pos_min(self._memory, sequence))

    def share(self, source: int, target: int, length: int) -> bool:
        """Give the empty `target` the first `length` positions of `source`, if the memory can.

        Some kinds of memory abort the process when asked to copy a part of a sequence, but all of
        them can refuse a cut. So the whole sequence is copied, and then cut back.
        """
        if self.model.shares_in_place:
            llama.llama_memory_seq_cp(self._memory, source, target, _NO_BOUND, _NO_BOUND)
        elif not self._set_state(target, self._sequence_state(source)):
            return False
        return self.cut(target, length)

    def separate_window(self, sequence: int) -> bool:
        """Copy the sequence's sliding window to cells of its own, and let go of all before it.

        If there is no room for that, leave the sequence empty and return False.
        """
        return self._set_state(sequence, self._sequence_state(sequence, _WINDOW_ONLY), _WINDOW_ONLY)

    def snapshot(self, sequence: int, tokens: list[int]) -> list[bytes | memoryview]:
        """Copy out the parts of a file that `restore` reads, for any thread to write."""
        state = self._sequence_state(sequence)
        header = array("i", [llama.LLAMA_STATE_SEQ_MAGIC, _STATE_VERSION, len(tokens), *tokens])
        return [header.tobytes(), memoryview(state)[_STATE_PREAMBLE_BYTES:]]

    def restore(self, sequence: int, path: Path, length: int) -> bool:
        """Load a snapshot of `length` tokens. If that fails, the sequence is left empty."""
        ids = (llama.llama_token * length)()
        count = ctypes.c_size_t()
        if llama.llama_state_seq_load_file(
            self.pointer, os.fsencode(path), sequence, ids, length, ctypes.byref(count)
        ):
            return True
        self.clear(sequence)
        return False

    def _put_back(self) -> bool:
        state = self._aside
        return state is None or llama.llama_state_set_data(self.pointer, state, len(state)) > 0

    def _set_state(self, sequence: int, state: _Buffer, flags: int = 0) -> bool:
        if llama.llama_state_seq_set_data_ext(self.pointer, state, len(state), sequence, flags):
            return True
        self.clear(sequence)
        return False

    def _whole_state(self) -> _Buffer:
        state = _new_buffer(self.bytes_held())
        if llama.llama_state_get_data(self.pointer, state, len(state)) != len(state):
            raise OSError(library.reason())
        return state

    def _sequence_state(self, sequence: int, flags: int = 0) -> _Buffer:
        size = llama.llama_state_seq_get_size_ext(self.pointer, sequence, flags)
        state = _new_buffer(size)
        if llama.llama_state_seq_get_data_ext(self.pointer, state, size, sequence, flags) != size:
            raise OSError(library.reason())
        return state


def _new_buffer(size: int) -> _Buffer:
    """Map the memory, so that it goes back to the system as soon as it is dropped."""
    return (ctypes.c_uint8 * size).from_buffer(mmap.mmap(-1, size))


def saved_tokens(path: Path) -> list[int]:
    """Read the tokens at the start of a file that `Context.snapshot` made."""
    with path.open("rb") as file:
        _magic, _version, count = array("I", file.read(_FILE_HEADER_BYTES))
        tokens = array("i")
        tokens.frombytes(file.read(tokens.itemsize * min(count, _MAX_SAVED_TOKENS)))
        return tokens.tolist()
