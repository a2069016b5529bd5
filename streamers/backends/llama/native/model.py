"""Loads a GGUF file, and answers questions about its model, its vocabulary and its tensors."""

import ctypes
import os
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from ....errors import StreamersError
from ...hardware import usable_cores
from ...models.names import parts_on_disk
from . import library
from .library import Gpu, bind, capture_log, features, llama

Logits: TypeAlias = "ctypes.Array[ctypes.c_float]"
"""A float for each token of the vocabulary, in llama.cpp's own memory."""

QUANTS = ("F16", "BF16", "Q8_0", "Q6_K", "Q5_K_M", "Q5_K_S", "Q5_0", "Q4_K_M", "Q4_K_S", "Q4_0")
ALL_LAYERS = -1

# The hybrid architectures whose memory is known to share a sequence at once. DeepSeek 4's puts the
# copy off until the next batch, by when its source may be gone, and a newer one may do the same.
_HYBRIDS_THAT_SHARE = {
    *("bailingmoe3", "clover_moe", "falcon-h1", "glm5-next", "granitehybrid", "inkling2"),
    *("inkling2_loop", "jamba", "kimi-k3", "kimi-k31", "kimi-linear", "lfm2", "lfm2moe", "lfm3"),
    *("metis16", "minimax-01", "nemotron_h", "nemotron_h_moe", "plamo2", "qwen35", "qwen35moe"),
    *("qwen3next", "qwen4exp", "zaya1"),
}
_CONTROL = llama.LLAMA_TOKEN_ATTR_CONTROL | llama.LLAMA_TOKEN_ATTR_UNKNOWN
_SETTING_TYPES = {"u32": (4, ctypes.c_uint32), "str": (8, ctypes.c_char_p)}  # with GGUF's numbers
_SIGNS_OF_DAMAGE = ("incomplete", "failed to read", "failed to load model from")
"""Words of llama.cpp's. Its other failures, such as a new architecture, are no damage."""

# Of the types that ggml would repack on x86, these have a tiled kernel too, and those have not.
_ALSO_TILED = ("q2_K", "q4_K")
_ONLY_REPACKED = ("q4_0", "iq4_nl", "mxfp4")


class DamagedModelError(StreamersError):
    """A GGUF file is cut off, or is no GGUF file."""


def quantize(source: Path, target: Path, quant: str) -> None:
    library.capture_log()
    params = llama.llama_model_quantize_default_params()
    params.ftype = getattr(llama, f"LLAMA_FTYPE_MOSTLY_{quant}")
    params.nthread = usable_cores()
    if llama.llama_model_quantize(os.fsencode(source), os.fsencode(target), ctypes.byref(params)):
        if "iostream" in library.reason():  # all that C++ says of a full disk
            raise OSError("the write failed")
        raise ValueError(library.reason())


class InfillTokens(NamedTuple):
    """The markers with which a model fills in the middle of a text. Most have none."""

    prefix: int | None
    suffix: int | None
    middle: int | None
    project: int | None
    file: int | None


class LlamaModel:
    """Holds a loaded GGUF file. It is freed with its last reference, which a tokenizer may hold.

    `without_weights`, it can do all but compute, and a context of it allocates nothing.
    For `repack`, see `should_repack`.
    """

    def __init__(
        self,
        path: Path,
        gpus: Sequence[Gpu] = (),
        layers: int = ALL_LAYERS,
        vocabulary_only: bool = False,
        without_weights: bool = False,
        repack: bool = True,
    ) -> None:
        library.capture_log()
        llama.llama_backend_init()
        params = llama.llama_model_default_params()
        handles = [gpu.handle for gpu in gpus]
        devices = (ctypes.c_void_p * (len(handles) + 1))(*handles)  # ends with NULL
        params.devices = ctypes.addressof(devices)
        params.n_gpu_layers = layers if handles else 0
        params.vocab_only = vocabulary_only
        params.use_extra_bufts = repack
        if without_weights:
            params.no_alloc = True
            params.load_mode = llama.LLAMA_LOAD_MODE_NONE
        self.pointer = llama.llama_model_load_from_file(os.fsencode(path), params)
        if not self.pointer:
            reason = library.reason()
            is_damaged = any(words in reason for words in _SIGNS_OF_DAMAGE)
            error_class = DamagedModelError if is_damaged else StreamersError
            from ...models.apps import ollama

            advice = "Name a whole GGUF file. If streamgen stored it, `models remove` it and retry."
            if ollama.is_blob(path):  # some of its models are in a form that only it reads
                advice = ollama.ADVICE
            raise error_class(f"can't load {path}: {reason}.\n{advice}")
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

    @property
    def infill_tokens(self) -> InfillTokens:
        kinds = ("pre", "suf", "mid", "rep", "sep")
        ids = [getattr(llama, f"llama_vocab_fim_{kind}")(self._vocab) for kind in kinds]
        return InfillTokens(*(None if token < 0 else token for token in ids))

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

    def tokenize(self, data: bytes, markers: bool, framed: bool = False) -> list[int]:
        """Return the text's ids. With `markers`, a control token's name is read as that token.

        With `framed`, they are between whatever tokens the model starts and ends a text with.
        """
        ids = (llama.llama_token * (2 * len(data) + 16))()  # more than any text needs
        count = llama.llama_tokenize(self._vocab, data, len(data), ids, len(ids), framed, markers)
        if count < 0:
            raise StreamersError(f"llama.cpp can't tokenize this text of {len(data)} bytes")
        return ids[:count]  # type: ignore[no-any-return]


class Tensor(NamedTuple):
    """Describes one tensor, by ggml's name for its type and its size in bytes."""

    name: str
    type: str
    size: int


class _GgufParams(ctypes.Structure):
    _fields_ = (("no_alloc", ctypes.c_bool), ("context", ctypes.c_void_p))


def tensors_of(path: Path) -> list[Tensor]:
    """List those of all of a model's parts. The `gguf` package takes seconds to do that."""
    return [tensor for part in parts_on_disk(path) for tensor in _tensors_in(part)]


def trained_length_of(path: Path) -> int | None:
    """Read a model's largest context without loading it. A damaged file has none."""
    with _gguf_file(path) as file:
        architecture = _setting(file, b"general.architecture", "str") if file else None
        if not architecture:
            return None
        length: int | None = _setting(file, architecture + b".context_length", "u32")
        return length


def should_repack(path: Path, serving: bool = False) -> bool:
    """Say whether llama.cpp should copy the weights into a layout for this CPU, as it would.

    On x86, a K-quant that is left as it is takes ggml's tiled kernel instead. That reads long
    prompts faster, and the file is only mapped, so it loads seconds sooner. ARM has no such kernel,
    and AMX's own need the copy. Without AVX-512, batches of a few tokens are faster repacked, which
    counts for more than loading does when `serving`. The choice holds for a whole model.
    """
    if not _cpu_has("avx2") or _cpu_has("amx_int8"):
        return True
    if serving and not _cpu_has("avx512_vnni"):
        return True
    tensors = tensors_of(path)
    tiled = sum(tensor.size for tensor in tensors if tensor.type in _ALSO_TILED)
    return tiled <= sum(tensor.size for tensor in tensors if tensor.type in _ONLY_REPACKED)


def _cpu_has(feature: str) -> bool:
    """Say whether llama.cpp was built to use it."""
    return f"{feature.upper()} = 1" in features()


def _tensors_in(path: Path) -> list[Tensor]:
    """A file that can't be read has none, and loading it says why."""
    count = bind("gguf_get_n_tensors", ctypes.c_int64)
    name_of = bind("gguf_get_tensor_name", ctypes.c_char_p)
    type_of = bind("gguf_get_tensor_type", ctypes.c_int)
    size_of = bind("gguf_get_tensor_size", ctypes.c_size_t)
    type_name = bind("ggml_type_name", ctypes.c_char_p)

    tensors = []
    with _gguf_file(path) as file:
        for at in map(ctypes.c_int64, range(count(file) if file else 0)):
            name = name_of(file, at).decode(errors="replace")
            tensors.append(Tensor(name, type_name(type_of(file, at)).decode(), size_of(file, at)))
    return tensors


@contextmanager
def _gguf_file(path: Path) -> Iterator[ctypes.c_void_p]:
    """Give a file's settings and list of tensors, or a null pointer if it can't be read."""
    capture_log()
    read = bind("gguf_init_from_file", ctypes.c_void_p)
    file = ctypes.c_void_p(read(os.fsencode(path), _GgufParams(no_alloc=True)))
    try:
        yield file
    finally:
        if file:
            bind("gguf_free", None)(file)


def _setting(file: ctypes.c_void_p, key: bytes, kind: str) -> Any:
    """ggml aborts if it is asked for a value as another type than it has."""
    number, c_type = _SETTING_TYPES[kind]
    at = ctypes.c_int64(bind("gguf_find_key", ctypes.c_int64)(file, key))
    if at.value < 0 or bind("gguf_get_kv_type", ctypes.c_int)(file, at) != number:
        return None
    return bind(f"gguf_get_val_{kind}", c_type)(file, at)
