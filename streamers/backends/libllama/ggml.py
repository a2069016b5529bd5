"""ggml's list of devices, which llama-cpp-python does not bind, so it is looked up by name."""

import ctypes
from dataclasses import dataclass
from typing import Any

_DISCRETE, _INTEGRATED = 1, 2


@dataclass(frozen=True)
class Gpu:
    name: str
    """Such as `CUDA0` or `MTL0`."""
    description: str
    integrated: bool = False
    handle: int = 0


def list_gpus(libraries: list[ctypes.CDLL]) -> list[Gpu]:
    def call(name: str, result: Any, *arguments: Any) -> Any:
        name = f"ggml_backend_dev_{name}"
        function = next(library[name] for library in libraries if hasattr(library, name))
        function.restype = result
        return function(*arguments)

    found = []
    for index in range(call("count", ctypes.c_size_t)):
        handle = ctypes.c_void_p(call("get", ctypes.c_void_p, ctypes.c_size_t(index)))
        if (kind := call("type", ctypes.c_int, handle)) in (_DISCRETE, _INTEGRATED):
            name, about = (
                call(n, ctypes.c_char_p, handle).decode() for n in ("name", "description")
            )
            found.append(Gpu(name, about, kind == _INTEGRATED, handle.value or 0))
    return found
