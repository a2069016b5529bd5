"""Every call into llama.cpp. Its low-level API changes between releases, so none is elsewhere."""

import ctypes
import logging
import math
import mmap
import os
import weakref
from array import array
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from ...errors import StreamersError
from ..hardware import usable_cores
from .bindings import load_bindings
from .ggml import Gpu, list_gpus

llama: Any = load_bindings()
log = logging.getLogger(__name__)

QUANTS = ("F16", "BF16", "Q8_0", "Q6_K", "Q5_K_M", "Q5_K_S", "Q5_0", "Q4_K_M", "Q4_K_S", "Q4_0")
VERSION: str = llama.llama_version().decode()
MAX_SEQUENCES = 256
MAX_OUTPUTS = 16  # of one sequence in a batch
_ERROR_LEVEL = 4
_STATE_VERSION = 4  # as in llama.h. The bindings' constant is behind it
_CONTROL = llama.LLAMA_TOKEN_ATTR_CONTROL | llama.LLAMA_TOKEN_ATTR_UNKNOWN
_errors: deque[str] = deque(maxlen=8)


@llama.llama_log_callback  # type: ignore[untyped-decorator]
def _on_log(level: int, text: bytes, _: object) -> None:
    line = text.decode(errors="replace").strip()
    if level == _ERROR_LEVEL:
        _errors.append(line)
    if len(line) > 1:
        log.debug("%s", line)


def _listen() -> None:
    """Take llama.cpp's log, which importing `llama_cpp` elsewhere points back at stderr."""
    llama.llama_log_set(_on_log, None)
    _errors.clear()


def _reason() -> str:
    """The first error logged, which is the cause of those after it, less its function's name."""
    first = _errors[0] if _errors else "llama.cpp gave no reason"
    return first.split(": ", 1)[-1].removeprefix("error loading model: ").split("\n")[0]


def gpus() -> list[Gpu]:
    """The GPUs that this build can use."""
    _listen()
    llama.llama_backend_init()
    folder = Path(llama._base_path)
    return list_gpus([llama.load_shared_library(name, folder) for name in ("ggml", "ggml-base")])


def features() -> str:
    """What this build was compiled for."""
    return str(llama.llama_print_system_info().decode().strip(" |"))


def quantize(source: Path, target: Path, quant: str) -> None:
    _listen()
    params = llama.llama_model_quantize_default_params()
    params.ftype = getattr(llama, f"LLAMA_FTYPE_MOSTLY_{quant}")
    params.nthread = usable_cores()
    if llama.llama_model_quantize(os.fsencode(source), os.fsencode(target), ctypes.byref(params)):
        if "iostream" in _reason():  # all that C++ says of a full disk
            raise OSError("the write failed")
        raise ValueError(_reason())


class LlamaModel:
    """A loaded GGUF file. It is freed with its last reference, which its tokenizer may hold."""

    def __init__(
        self, path: Path, gpus: Sequence[Gpu] = (), layers: int = -1, vocabulary_only: bool = False
    ) -> None:
        _listen()
        llama.llama_backend_init()
        params = llama.llama_model_default_params()
        handles = [gpu.handle for gpu in gpus]
        devices = (ctypes.c_void_p * (len(handles) + 1))(*handles)  # ends with NULL
        params.devices = ctypes.addressof(devices)
        params.n_gpu_layers = layers if handles else 0
        params.vocab_only = vocabulary_only
        self.pointer = llama.llama_model_load_from_file(os.fsencode(path), params)
        if not self.pointer:
            raise StreamersError(
                f"can't load {path}: {_reason()}.\n"
                "Name a whole GGUF file. If streamgen stored it, `models remove` it and retry."
            )
        weakref.finalize(self, llama.llama_model_free, self.pointer).atexit = False
        self.path = path
        self.on_gpu = bool(handles) and layers != 0
        self._vocab = llama.llama_model_get_vocab(self.pointer)
        self.vocabulary_size: int = llama.llama_vocab_n_tokens(self._vocab)
        self.bos: int = llama.llama_vocab_bos(self._vocab)
        self.eos: int = llama.llama_vocab_eos(self._vocab)
        self.adds_bos: bool = llama.llama_vocab_get_add_bos(self._vocab) and self.bos >= 0
        self.trained_length: int = llama.llama_model_n_ctx_train(self.pointer)
        kinds = llama.llama_model_is_recurrent, llama.llama_model_is_hybrid
        self.rewinds = not any(test(self.pointer) for test in kinds)
        """Whether a sequence can be cut back. A recurrent or hybrid state can only be copied."""
        self.sliding_window: int = max(0, llama.llama_model_n_swa(self.pointer))

    @property
    def generates(self) -> bool:
        """False for encoders, embedding models and the like."""
        causal = self.metadata(f"{self.metadata('general.architecture')}.attention.causal")
        other = llama.llama_model_has_encoder, llama.llama_model_is_diffusion
        return causal != "false" and not any(test(self.pointer) for test in other)

    @property
    def suppressed(self) -> list[int]:
        """Tokens that the model's makers rule out."""
        count = ctypes.c_int32()
        ids = llama.llama_vocab_get_suppress_tokens(self._vocab, ctypes.byref(count))
        return list(ids[: count.value]) if count.value else []

    @property
    def adds_dummy_space(self) -> bool:
        stated = self.metadata("tokenizer.ggml.add_space_prefix")
        spaced = llama.LLAMA_VOCAB_TYPE_SPM, llama.LLAMA_VOCAB_TYPE_WPM, llama.LLAMA_VOCAB_TYPE_UGM
        return llama.llama_vocab_type(self._vocab) in spaced and stated != "false"

    def metadata(self, key: str) -> str | None:
        size = llama.llama_model_meta_val_str(self.pointer, key.encode(), None, 0)
        if size < 0:
            return None
        buffer = ctypes.create_string_buffer(size + 1)
        llama.llama_model_meta_val_str(self.pointer, key.encode(), buffer, size + 1)
        return buffer.value.decode(errors="replace")

    def piece(self, token_id: int, size: int = 64) -> bytes:
        buffer = ctypes.create_string_buffer(size)
        length = llama.llama_token_to_piece(self._vocab, token_id, buffer, size, 0, True)
        return buffer.raw[:length] if length >= 0 else self.piece(token_id, -length)

    def spelling(self, token_id: int) -> str:
        """The token as the vocabulary writes it."""
        return str(llama.llama_vocab_get_text(self._vocab, token_id).decode(errors="replace"))

    def is_control(self, token_id: int) -> bool:
        return bool(llama.llama_vocab_get_attr(self._vocab, token_id) & _CONTROL)

    def is_user_defined(self, token_id: int) -> bool:
        attributes = llama.llama_vocab_get_attr(self._vocab, token_id)
        return bool(attributes & llama.LLAMA_TOKEN_ATTR_USER_DEFINED)

    @cached_property
    def end_tokens(self) -> list[int]:
        return list(filter(self.ends_generation, range(self.vocabulary_size)))

    def ends_generation(self, token_id: int) -> bool:
        return bool(llama.llama_vocab_is_eog(self._vocab, token_id))

    def tokenize(self, data: bytes, markers: bool) -> list[int]:
        ids = (llama.llama_token * (2 * len(data) + 16))()
        count = llama.llama_tokenize(self._vocab, data, len(data), ids, len(ids), False, markers)
        if count < 0:
            raise StreamersError(f"llama.cpp can't tokenize this text of {len(data)} bytes")
        return ids[:count]  # type: ignore[no-any-return]


@dataclass(frozen=True)
class Run:
    """Tokens of one sequence for one batch. The last `outputs` of them get logits."""

    sequence: int
    position: int
    tokens: list[int]
    outputs: int


class Context:
    """Positions that `sequences` share, allocated as they are needed. For one thread at a time.

    If `model` can't have them, `fall_back` may give the same model on another device.
    """

    def __init__(
        self,
        model: LlamaModel,
        sequences: int,
        batch: int,
        threads: int,
        fall_back: Callable[[str], LlamaModel | None] = lambda reason: None,
    ) -> None:
        params = self._params = llama.llama_context_default_params()
        params.n_batch = params.n_ubatch = batch
        params.n_seq_max = sequences
        params.n_outputs_max = params.n_outputs_max_per_seq = max(sequences, MAX_OUTPUTS)
        params.n_threads = params.n_threads_batch = threads
        params.kv_unified = True  # else each sequence gets a fixed share, and a partial copy aborts
        params.swa_full = params.no_perf = True
        self.size, self.pointer = 0, None
        self._model, self._fall_back = model, fall_back
        self._batch = llama.llama_batch_init(batch, 0, 1)

    def grow(self, size: int) -> None:
        """Move all that is held into a context of `size`. After an error nothing is held."""
        state = self._copy_out("") if self.pointer else None
        self._free()
        self._params.n_ctx = size = size + -size % 256  # llama.cpp rounds up so in any case
        _listen()
        while not (pointer := llama.llama_init_from_model(self._model.pointer, self._params)):
            problem = f"can't make a context of {size} tokens: {_reason()}"
            if (other := self._fall_back(problem)) is None:
                raise StreamersError(f"{problem}.\nChoose a smaller context.")
            self._model = other
        self.size, self.pointer, self._memory = size, pointer, llama.llama_get_memory(pointer)
        if state and not llama.llama_state_set_data(pointer, state, len(state)):
            raise StreamersError(f"can't move to a context of {size} tokens: {_reason()}")

    def close(self) -> None:
        llama.llama_batch_free(self._batch)
        self._free()

    def _free(self) -> None:
        llama.llama_free(self.pointer)
        self.size, self.pointer = 0, None

    def _copy_out(self, kind: str, *sequence: int) -> Any:
        size = getattr(llama, f"llama_state{kind}_get_size")(self.pointer, *sequence)
        state = (ctypes.c_uint8 * size).from_buffer(mmap.mmap(-1, size))
        if (
            getattr(llama, f"llama_state{kind}_get_data")(self.pointer, state, size, *sequence)
            != size
        ):
            raise OSError(_reason())
        return state

    def decode(self, runs: list[Run]) -> bool:
        """Compute a batch. False if the pool has no room for it, in which case nothing changed."""
        batch, row = self._batch, 0
        tokens, positions, counts = batch.token, batch.pos, batch.n_seq_id
        sequences, logits = batch.seq_id, batch.logits
        for run in runs:
            first_output = len(run.tokens) - run.outputs
            for index, token in enumerate(run.tokens):
                tokens[row], positions[row], counts[row] = token, run.position + index, 1
                sequences[row][0], logits[row] = run.sequence, index >= first_output
                row += 1
        batch.n_tokens = row
        status = llama.llama_decode(self.pointer, batch)
        if status not in (0, 1):
            raise StreamersError(f"llama.cpp failed with status {status}: {_reason()}")
        return bool(status == 0)

    def logits(self, row: int) -> Any:
        """The batch row's logits, as a ctypes array over llama.cpp's own memory."""
        address = ctypes.addressof(llama.llama_get_logits_ith(self.pointer, row).contents)
        return (ctypes.c_float * self._model.vocabulary_size).from_address(address)

    def cut(self, sequence: int, length: int) -> None:
        llama.llama_memory_seq_rm(self._memory, sequence, length or -1, -1)

    def first_position(self, sequence: int) -> int:
        """A sliding window gives up a sequence's early positions as it moves on."""
        return int(llama.llama_memory_seq_pos_min(self._memory, sequence))

    def share(self, source: int, target: int, length: int) -> None:
        """Give `target` the first `length` positions of `source`, without copying them."""
        llama.llama_memory_seq_cp(self._memory, source, target, 0, length)

    def snapshot(self, sequence: int, tokens: list[int]) -> list[bytes | memoryview]:
        """The parts of a file that `restore` reads, copied out for any thread to write."""
        state = self._copy_out("_seq", sequence)
        head = llama.LLAMA_STATE_SEQ_MAGIC, _STATE_VERSION, len(tokens), *tokens
        return [array("I", head).tobytes(), memoryview(state)[8:]]  # less its magic and sequence

    def restore(self, sequence: int, path: Path, count: int) -> bool:
        ids, read = (llama.llama_token * count)(), ctypes.c_size_t()
        return bool(
            llama.llama_state_seq_load_file(
                self.pointer, os.fsencode(path), sequence, ids, count, ctypes.byref(read)
            )
        )


def saved_tokens(path: Path) -> list[int]:
    """The tokens of a file that `Context.snapshot` made. A magic number, version and count lead."""
    with path.open("rb") as file:
        count = memoryview(file.read(12)).cast("I")[2]
        return memoryview(file.read(4 * min(count, 1 << 24))).cast("i").tolist()


class Sampler:
    """llama.cpp's usual chain: penalty, top-k, top-p, min-p, temperature."""

    PENALTY_WINDOW = 64

    def __init__(
        self,
        model: LlamaModel,
        prompt: list[int],
        *,
        temperature: float,
        top_k: int,
        top_p: float,
        min_p: float,
        penalties: tuple[float, float, float],
        seed: int,
    ) -> None:
        params = llama.llama_sampler_chain_default_params()
        params.no_perf = True
        self._chain = llama.llama_sampler_chain_init(params)
        weakref.finalize(self, llama.llama_sampler_free, self._chain).atexit = False
        steps = []
        if banned := [(token, -math.inf) for token in model.suppressed]:
            biases = (llama.llama_logit_bias * len(banned))(*banned)
            steps.append(
                llama.llama_sampler_init_logit_bias(model.vocabulary_size, len(banned), biases)
            )
        if penalties != (1, 0, 0):  # for repeats, frequency and presence
            size, window = model.vocabulary_size, self.PENALTY_WINDOW
            steps.append(llama.llama_sampler_init_penalties(size, window, *penalties))
        if temperature == 0:
            steps.append(llama.llama_sampler_init_greedy())
        else:
            steps += [
                llama.llama_sampler_init_top_k(top_k),
                llama.llama_sampler_init_top_p(top_p, 1),
                llama.llama_sampler_init_min_p(min_p, 1),
                llama.llama_sampler_init_temp(temperature),
                llama.llama_sampler_init_dist(seed % llama.LLAMA_DEFAULT_SEED),
            ]
        for step in steps:
            llama.llama_sampler_chain_add(self._chain, step)
        for token in prompt[-self.PENALTY_WINDOW :]:
            llama.llama_sampler_accept(self._chain, token)

    def sample(self, context: Context, row: int) -> int:
        """Choose a token, which the chain then counts as accepted."""
        return int(llama.llama_sampler_sample(self._chain, context.pointer, row))


class Grammar:
    """llama.cpp's own GBNF matcher. Without a model, it only parses."""

    def __init__(self, model: LlamaModel | None, text: str) -> None:
        _listen()
        self._sampler = llama.llama_sampler_init_grammar(
            model and model._vocab, text.encode(), b"root"
        )
        if not self._sampler:
            raise ValueError(_reason())
        weakref.finalize(self, llama.llama_sampler_free, self._sampler).atexit = False

    def filter(self, address: int, count: int) -> None:
        """Among rows of an id, a logit and a probability, make -inf of those that can't follow."""
        rows = ctypes.cast(address, llama.llama_token_data_p)
        candidates = llama.llama_token_data_array(rows, count, -1, False)
        llama.llama_sampler_apply(self._sampler, ctypes.byref(candidates))

    def accept(self, token_id: int) -> None:
        llama.llama_sampler_accept(self._sampler, token_id)
