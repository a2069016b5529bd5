"""Wraps llama.cpp's C API in Python classes: a model, a context, a sampler and a grammar.

That API changes between releases, so no other file calls it.
"""

import ctypes
import math
import mmap
import os
import sys
import weakref
from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

from ....errors import EngineError, StreamersError
from ...hardware import usable_cores
from . import library
from .library import Gpu, load_bindings

llama: Any = load_bindings()

Logits: TypeAlias = "ctypes.Array[ctypes.c_float]"
"""A float for each token of the vocabulary, in llama.cpp's own memory."""
_Buffer: TypeAlias = "ctypes.Array[ctypes.c_uint8]"

_QUANT_TYPES = {
    "F16": llama.LLAMA_FTYPE_MOSTLY_F16,
    "BF16": llama.LLAMA_FTYPE_MOSTLY_BF16,
    "Q8_0": llama.LLAMA_FTYPE_MOSTLY_Q8_0,
    "Q6_K": llama.LLAMA_FTYPE_MOSTLY_Q6_K,
    "Q5_K_M": llama.LLAMA_FTYPE_MOSTLY_Q5_K_M,
    "Q5_K_S": llama.LLAMA_FTYPE_MOSTLY_Q5_K_S,
    "Q5_0": llama.LLAMA_FTYPE_MOSTLY_Q5_0,
    "Q4_K_M": llama.LLAMA_FTYPE_MOSTLY_Q4_K_M,
    "Q4_K_S": llama.LLAMA_FTYPE_MOSTLY_Q4_K_S,
    "Q4_0": llama.LLAMA_FTYPE_MOSTLY_Q4_0,
}
QUANTS = tuple(_QUANT_TYPES)
VERSION: str = llama.llama_version().decode()
ALL_LAYERS = -1
MAX_SEQUENCES = 256
MAX_OUTPUTS = 16  # of one sequence in a batch

# The hybrid architectures whose memory is known to share a sequence at once. DeepSeek 4's puts the
# copy off until the next batch, by when its source may be gone, and a newer one may do the same.
_HYBRIDS_THAT_SHARE = {
    *("bailingmoe3", "clover_moe", "falcon-h1", "glm5-next", "granitehybrid", "inkling2"),
    *("inkling2_loop", "jamba", "kimi-k3", "kimi-k31", "kimi-linear", "lfm2", "lfm2moe", "lfm3"),
    *("metis16", "minimax-01", "nemotron_h", "nemotron_h_moe", "plamo2", "qwen35", "qwen35moe"),
    *("qwen3next", "qwen4exp", "zaya1"),
}
_CONTEXT_STEP = 256  # llama.cpp rounds a context's size up to a multiple of this
_NO_BOUND = -1  # as a first or last position
_DECODED, _NO_ROOM = 0, 1  # what llama_decode returns
_STATE_VERSION = 4  # as in llama.h. The bindings' constant is behind it
_STATE_PREAMBLE_BYTES = 8  # a magic number and a sequence, which only a state in memory has
_FILE_HEADER_BYTES = 12  # a magic number, the version, and the number of tokens
_MAX_SAVED_TOKENS = 1 << 24
_CONTROL = llama.LLAMA_TOKEN_ATTR_CONTROL | llama.LLAMA_TOKEN_ATTR_UNKNOWN
_WINDOW_ONLY = llama.LLAMA_STATE_SEQ_FLAGS_PARTIAL_ONLY
_METAL_FAILURE = "ggml_metal_synchronize: error"  # which is logged, but returned a batch too late
_on_log = llama.llama_log_callback(library.receive)


def _capture_log() -> None:
    """Take llama.cpp's log, which importing `llama_cpp` elsewhere points back at stderr."""
    llama.llama_log_set(_on_log, None)
    library.forget_errors()


def gpus() -> list[Gpu]:
    """List the GPUs that this build can use."""
    _capture_log()
    llama.llama_backend_init()
    libraries = _ggml_libraries()
    found = library.list_gpus(libraries)
    if found:
        set_handler = library.bind(libraries, "ggml_set_abort_callback", None)
        library.catch_aborts(set_handler, library.bind(libraries, "ggml_abort", None))
    return found


def tensor_sizes(path: Path) -> dict[str, int]:
    return library.tensor_sizes(_ggml_libraries(), path)


def _ggml_libraries() -> library.Libraries:
    """A wheel has several copies of each library, so only llama.cpp knows which are in use."""
    if sys.platform != "win32":
        return [llama._lib]  # a look-up also searches the libraries that it has loaded
    folder = Path(llama._base_path)
    return [llama.load_shared_library(name, folder) for name in ("ggml", "ggml-base")]


def features() -> str:
    """Say what this build was compiled for."""
    return str(llama.llama_print_system_info().decode().strip(" |"))


def quantize(source: Path, target: Path, quant: str) -> None:
    _capture_log()
    params = llama.llama_model_quantize_default_params()
    params.ftype = _QUANT_TYPES[quant]
    params.nthread = usable_cores()
    if llama.llama_model_quantize(os.fsencode(source), os.fsencode(target), ctypes.byref(params)):
        if "iostream" in library.reason():  # all that C++ says of a full disk
            raise OSError("the write failed")
        raise ValueError(library.reason())


class LlamaModel:
    """Holds a loaded GGUF file. It is freed with its last reference, which a tokenizer may hold.

    `without_weights`, it can do all but compute, and a context of it allocates nothing.
    """

    def __init__(
        self,
        path: Path,
        gpus: Sequence[Gpu] = (),
        layers: int = ALL_LAYERS,
        vocabulary_only: bool = False,
        without_weights: bool = False,
    ) -> None:
        _capture_log()
        llama.llama_backend_init()
        params = llama.llama_model_default_params()
        handles = [gpu.handle for gpu in gpus]
        devices = (ctypes.c_void_p * (len(handles) + 1))(*handles)  # ends with NULL
        params.devices = ctypes.addressof(devices)
        params.n_gpu_layers = layers if handles else 0
        params.vocab_only = vocabulary_only
        if without_weights:
            params.no_alloc = True
            params.load_mode = llama.LLAMA_LOAD_MODE_NONE
        self.pointer = llama.llama_model_load_from_file(os.fsencode(path), params)
        if not self.pointer:
            raise StreamersError(
                f"can't load {path}: {library.reason()}.\n"
                "Name a whole GGUF file. If streamgen stored it, `models remove` it and retry."
            )
        self.free = weakref.finalize(self, llama.llama_model_free, self.pointer)
        self.free.atexit = False
        self.path = path
        self.on_gpu = bool(handles) and layers != 0
        blocks = llama.llama_model_n_layer(self.pointer)
        self.layers: int = blocks + llama.llama_model_n_layer_nextn(self.pointer) + 1
        """How many could go on a GPU. The output counts as one."""
        self.architecture = self.metadata("general.architecture")
        self.trained_length: int = llama.llama_model_n_ctx_train(self.pointer)

        self._vocab = llama.llama_model_get_vocab(self.pointer)
        self.vocabulary_size: int = llama.llama_vocab_n_tokens(self._vocab)
        self.bos: int = llama.llama_vocab_bos(self._vocab)
        self.eos: int = llama.llama_vocab_eos(self._vocab)
        self.adds_bos: bool = llama.llama_vocab_get_add_bos(self._vocab) and self.bos >= 0

        is_hybrid = llama.llama_model_is_hybrid(self.pointer)
        self.rewinds = not (is_hybrid or llama.llama_model_is_recurrent(self.pointer))
        """Whether a sequence can be cut back. A recurrent or hybrid state can only be copied."""
        self.shares_in_place = not is_hybrid or self.architecture in _HYBRIDS_THAT_SHARE
        """Whether two sequences can hold the same cells, so that sharing copies nothing."""
        self.sliding_window: int = max(0, llama.llama_model_n_swa(self.pointer))

    @property
    def generates(self) -> bool:
        """Whether it writes text, which encoders, embedding models and the like do not."""
        return not (
            self.metadata(f"{self.architecture}.attention.causal") == "false"
            or llama.llama_model_has_encoder(self.pointer)
            or llama.llama_model_is_diffusion(self.pointer)
        )

    @property
    def suppressed(self) -> list[int]:
        """The tokens that the model's makers rule out."""
        count = ctypes.c_int32()
        ids = llama.llama_vocab_get_suppress_tokens(self._vocab, ctypes.byref(count))
        return list(ids[: count.value]) if count.value else []

    @cached_property
    def adds_dummy_space(self) -> bool:
        """Whether the tokenizer puts a space before a text, as SentencePiece does."""
        stated = self.metadata("tokenizer.ggml.add_space_prefix")
        spaced = llama.LLAMA_VOCAB_TYPE_SPM, llama.LLAMA_VOCAB_TYPE_WPM, llama.LLAMA_VOCAB_TYPE_UGM
        return llama.llama_vocab_type(self._vocab) in spaced and stated != "false"

    @cached_property
    def end_tokens(self) -> list[int]:
        return list(filter(self.ends_generation, range(self.vocabulary_size)))

    def metadata(self, key: str) -> str | None:
        size = llama.llama_model_meta_val_str(self.pointer, key.encode(), None, 0)
        if size < 0:
            return None
        buffer = ctypes.create_string_buffer(size + 1)
        llama.llama_model_meta_val_str(self.pointer, key.encode(), buffer, size + 1)
        return buffer.value.decode(errors="replace")

    def piece(self, token_id: int, size: int = 64) -> bytes:
        """Return the bytes that the token stands for."""
        buffer = ctypes.create_string_buffer(size)
        length = llama.llama_token_to_piece(self._vocab, token_id, buffer, size, 0, True)
        if length < 0:  # the buffer was too small, and this is the size that it needs
            return self.piece(token_id, -length)
        return buffer.raw[:length]

    def spelling(self, token_id: int) -> str:
        """Return the token as the vocabulary writes it."""
        return str(llama.llama_vocab_get_text(self._vocab, token_id).decode(errors="replace"))

    def is_control(self, token_id: int) -> bool:
        return bool(llama.llama_vocab_get_attr(self._vocab, token_id) & _CONTROL)

    def is_user_defined(self, token_id: int) -> bool:
        attributes = llama.llama_vocab_get_attr(self._vocab, token_id)
        return bool(attributes & llama.LLAMA_TOKEN_ATTR_USER_DEFINED)

    def ends_generation(self, token_id: int) -> bool:
        return bool(llama.llama_vocab_is_eog(self._vocab, token_id))

    def tokenize(self, data: bytes, markers: bool) -> list[int]:
        """Return the text's ids. With `markers`, a control token's name is read as that token."""
        ids = (llama.llama_token * (2 * len(data) + 16))()  # more than any text needs
        count = llama.llama_tokenize(self._vocab, data, len(data), ids, len(ids), False, markers)
        if count < 0:
            raise StreamersError(f"llama.cpp can't tokenize this text of {len(data)} bytes")
        return ids[:count]  # type: ignore[no-any-return]


@dataclass(frozen=True)
class Run:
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
        _capture_log()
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

    def decode(self, runs: list[Run]) -> bool:
        """Compute a batch. Return False, with nothing changed, if there is no room for it."""
        batch = self._batch
        # Each look-up of a ctypes field makes an object, so they are kept out of the loop.
        tokens, positions, wants_logits = batch.token, batch.pos, batch.logits
        sequence_counts, sequences = batch.n_seq_id, batch.seq_id
        row = 0
        for run in runs:
            first_output = len(run.tokens) - run.outputs
            for index, token in enumerate(run.tokens):
                tokens[row] = token
                positions[row] = run.position + index
                sequence_counts[row] = 1
                sequences[row][0] = run.sequence
                wants_logits[row] = index >= first_output
                row += 1
        batch.n_tokens = row
        library.forget_errors()
        status = llama.llama_decode(self.pointer, batch)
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
        header = array("I", [llama.LLAMA_STATE_SEQ_MAGIC, _STATE_VERSION, len(tokens), *tokens])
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


@dataclass(frozen=True)
class SamplingSettings:
    """Holds all that decides how a token is drawn from the logits."""

    temperature: float
    top_k: int
    top_p: float
    min_p: float
    repeat_penalty: float
    frequency_penalty: float
    presence_penalty: float
    seed: int


class Sampler:
    """Chooses tokens with llama.cpp's usual chain: penalty, top-k, top-p, min-p, temperature."""

    PENALTY_WINDOW = 64

    def __init__(self, model: LlamaModel, prompt: list[int], settings: SamplingSettings) -> None:
        params = llama.llama_sampler_chain_default_params()
        params.no_perf = True
        self._chain = llama.llama_sampler_chain_init(params)
        weakref.finalize(self, llama.llama_sampler_free, self._chain).atexit = False
        size = model.vocabulary_size
        if banned := [(token, -math.inf) for token in model.suppressed]:
            biases = (llama.llama_logit_bias * len(banned))(*banned)
            self._add(llama.llama_sampler_init_logit_bias(size, len(banned), biases))
        penalties = settings.repeat_penalty, settings.frequency_penalty, settings.presence_penalty
        if penalties != (1, 0, 0):
            self._add(llama.llama_sampler_init_penalties(size, self.PENALTY_WINDOW, *penalties))
        if settings.temperature == 0:
            self._add(llama.llama_sampler_init_greedy())
        else:
            self._add(llama.llama_sampler_init_top_k(settings.top_k))
            self._add(llama.llama_sampler_init_top_p(settings.top_p, 1))
            self._add(llama.llama_sampler_init_min_p(settings.min_p, 1))
            self._add(llama.llama_sampler_init_temp(settings.temperature))
            # The default seed is the largest, and would ask for a random one.
            self._add(llama.llama_sampler_init_dist(settings.seed % llama.LLAMA_DEFAULT_SEED))
        for token in prompt[-self.PENALTY_WINDOW :]:
            llama.llama_sampler_accept(self._chain, token)

    def sample(self, context: Context, row: int) -> int:
        """Choose a token, which the chain then counts as accepted."""
        return int(llama.llama_sampler_sample(self._chain, context.pointer, row))

    def _add(self, step: object) -> None:
        llama.llama_sampler_chain_add(self._chain, step)


class Grammar:
    """Matches tokens against a GBNF grammar. Without a model, it only checks that it parses."""

    def __init__(self, model: LlamaModel | None, text: str) -> None:
        _capture_log()
        vocabulary = model._vocab if model else None
        self._sampler = llama.llama_sampler_init_grammar(vocabulary, text.encode(), b"root")
        if not self._sampler:
            raise ValueError(library.reason())
        weakref.finalize(self, llama.llama_sampler_free, self._sampler).atexit = False

    def filter(self, address: int, count: int) -> None:
        """Among rows of an id, a logit and a probability, make -inf of those that can't follow."""
        rows = ctypes.cast(address, llama.llama_token_data_p)
        candidates = llama.llama_token_data_array(rows, count, -1, False)
        llama.llama_sampler_apply(self._sampler, ctypes.byref(candidates))

    def accept(self, token_id: int) -> None:
        llama.llama_sampler_accept(self._sampler, token_id)
