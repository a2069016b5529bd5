"""Asks ggml about GPUs and GGUF files. llama-cpp-python does not bind these functions."""

import ctypes
import os
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from ..hardware import memory
from .crashes import guarded

Libraries = list[ctypes.CDLL]
_DISCRETE, _INTEGRATED = 1, 2  # ggml's types of device


@dataclass(frozen=True)
class Gpu:
    """Describes one device that llama.cpp can put a model on."""

    name: str
    """Such as `CUDA0`, `MTL0` or `Vulkan0`."""
    description: str
    integrated: bool = False
    handle: int = 0
    _libraries: Libraries = field(default_factory=list, repr=False, compare=False)

    @property
    def shares_memory(self) -> bool:
        """Whether its memory is the machine's. Apple's is, whichever type ggml gives it."""
        return self.integrated or self.name.startswith(("MTL", "Metal"))

    def free_bytes(self) -> int:
        """How much of its memory is free. One that can't say is taken to use the machine's."""
        free, total = self._free_and_total()
        return free if total else memory().free

    def total_bytes(self) -> int:
        return self._free_and_total()[1]

    def _free_and_total(self) -> tuple[int, int]:
        free, total = ctypes.c_size_t(), ctypes.c_size_t()
        read_memory = bind(self._libraries, "ggml_backend_dev_memory", None)
        device = ctypes.c_void_p(self.handle)
        guarded(lambda: read_memory(device, ctypes.byref(free), ctypes.byref(total)))
        return free.value, total.value


def list_gpus(libraries: Libraries) -> list[Gpu]:
    function = partial(bind, libraries)
    count = function("ggml_backend_dev_count", ctypes.c_size_t)
    device_at = function("ggml_backend_dev_get", ctypes.c_void_p)
    type_of = function("ggml_backend_dev_type", ctypes.c_int)
    name_of = function("ggml_backend_dev_name", ctypes.c_char_p)
    description_of = function("ggml_backend_dev_description", ctypes.c_char_p)

    found = []
    for index in range(count()):
        device = ctypes.c_void_p(device_at(ctypes.c_size_t(index)))
        if type_of(device) in (_DISCRETE, _INTEGRATED):
            gpu = Gpu(
                name=name_of(device).decode(),
                description=description_of(device).decode(),
                integrated=type_of(device) == _INTEGRATED,
                handle=device.value or 0,
                _libraries=libraries,
            )
            found.append(gpu)
    return found


class _GgufParams(ctypes.Structure):
    _fields_ = (("no_alloc", ctypes.c_bool), ("context", ctypes.c_void_p))


def tensor_sizes(libraries: Libraries, path: Path) -> dict[str, int]:
    """Read the bytes of each tensor in a GGUF file. The `gguf` package takes seconds to do that."""
    function = partial(bind, libraries)
    read = function("gguf_init_from_file", ctypes.c_void_p)
    count = function("gguf_get_n_tensors", ctypes.c_int64)
    name_of = function("gguf_get_tensor_name", ctypes.c_char_p)
    size_of = function("gguf_get_tensor_size", ctypes.c_size_t)

    file = ctypes.c_void_p(read(os.fsencode(path), _GgufParams(no_alloc=True)))
    if not file:
        return {}
    indices = map(ctypes.c_int64, range(count(file)))
    sizes = {name_of(file, at).decode(errors="replace"): size_of(file, at) for at in indices}
    function("gguf_free", None)(file)
    return sizes


def bind(libraries: Libraries, name: str, result_type: type[Any] | None) -> Any:
    function = next(library[name] for library in libraries if hasattr(library, name))
    function.restype = result_type
    return function
