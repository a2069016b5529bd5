"""Reads which tensors a GGUF file has, and chooses from them the CPU's kernels for it."""

import ctypes
import os
from pathlib import Path
from typing import NamedTuple

from ...models.names import parts_on_disk
from .library import bind, capture_log, features

# Of the types that ggml would repack on x86, these have a tiled kernel too, and those have not.
_ALSO_TILED = ("q2_K", "q4_K")
_ONLY_REPACKED = ("q4_0", "iq4_nl", "mxfp4")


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
    capture_log()
    read = bind("gguf_init_from_file", ctypes.c_void_p)
    count = bind("gguf_get_n_tensors", ctypes.c_int64)
    name_of = bind("gguf_get_tensor_name", ctypes.c_char_p)
    type_of = bind("gguf_get_tensor_type", ctypes.c_int)
    size_of = bind("gguf_get_tensor_size", ctypes.c_size_t)
    type_name = bind("ggml_type_name", ctypes.c_char_p)

    file = ctypes.c_void_p(read(os.fsencode(path), _GgufParams(no_alloc=True)))
    if not file:
        return []
    tensors = []
    for at in map(ctypes.c_int64, range(count(file))):
        name = name_of(file, at).decode(errors="replace")
        tensors.append(Tensor(name, type_name(type_of(file, at)).decode(), size_of(file, at)))
    bind("gguf_free", None)(file)
    return tensors
