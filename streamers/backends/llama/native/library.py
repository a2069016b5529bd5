"""Asks ggml about GPUs and GGUF files. llama-cpp-python does not bind these functions."""

import ctypes
import importlib
import importlib.util
import logging
import os
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from ....errors import DeviceLostError, StreamersError
from ...hardware import memory

_ERROR_LEVEL = 4

log = logging.getLogger(__name__)

T = TypeVar("T")
_GUARDED = "llama"
_NOT_PYTHONS = "Dummy"  # how Python's name for a thread that ggml started begins
_Handler = ctypes.CFUNCTYPE(None, ctypes.c_char_p)

_crash: "Future[str]" = Future()
_crashing = threading.Lock()
_handlers: list[object] = []  # ggml holds only their addresses

Libraries = list[ctypes.CDLL]
_DISCRETE, _INTEGRATED = 1, 2  # ggml's types of device


# Loads llama-cpp-python's ctypes bindings without the rest of the package.
#
# `import llama_cpp` also loads its high-level classes, NumPy and diskcache, which takes ten times
# as
# long: a quarter of the time to a small model's first text.


def load_bindings() -> ModuleType:
    """Return the module `llama_cpp.llama_cpp`, which has the C API."""
    if "llama_cpp" in sys.modules:
        return importlib.import_module("llama_cpp.llama_cpp")
    spec = importlib.util.find_spec("llama_cpp")
    if spec is None:
        raise StreamersError("llama.cpp is not installed. Run: pip install llama-cpp-python")
    sys.modules["llama_cpp"] = importlib.util.module_from_spec(spec)  # its __init__ is not run
    try:
        return importlib.import_module("llama_cpp.llama_cpp")
    finally:
        # A later `import llama_cpp` by the program gets the whole package.
        for name in list(sys.modules):  # a copy, since other threads are importing too
            if name.partition(".")[0] == "llama_cpp":
                del sys.modules[name]


# Receives llama.cpp's log, which is the only place where it says why a call failed.
#
# Each thread has its own record, so that one's error is never taken for another's.


class _Record(threading.local):
    first_error = ""
    lines: list[str] | None = None


_record = _Record()


def receive(level: int, text: bytes, _: object) -> None:
    line = text.decode(errors="replace").strip()
    if level == _ERROR_LEVEL and not _record.first_error:
        _record.first_error = line
    if _record.lines is not None:
        _record.lines.append(line)
    if len(line) > 1:
        log.debug("%s", line)


def forget_errors() -> None:
    _record.first_error = ""


def first_error() -> str:
    """Return the first error that this thread logged, which caused those after it, if any."""
    return _record.first_error


def reason() -> str:
    """Return the first error in one line, less its function's name."""
    error = first_error() or "llama.cpp gave no reason"
    return error.split(": ", 1)[-1].removeprefix("error loading model: ").split("\n")[0]


@contextmanager
def recording() -> Iterator[list[str]]:
    """Give a list, which gets every line that this thread logs."""
    _record.lines = []
    try:
        yield _record.lines
    finally:
        _record.lines = None


# Turns the failure of a GPU into an error, where ggml would abort the whole process.
#
# ggml calls a handler just before it aborts. Ours never returns, so that thread is lost, with any
# that waits for it. Work that touches a GPU is therefore `guarded`: it gets a thread to lose.


def catch_aborts(set_handler: Any, abort: Any) -> None:
    """Install the handler, given `ggml_set_abort_callback` and `ggml_abort`."""

    def on_abort(message: bytes) -> None:
        if threading.current_thread().name.startswith((_GUARDED, _NOT_PYTHONS)):
            _report_and_block(message.decode(errors="replace"))
        # Nobody would notice the loss of any other thread, so it aborts as usual.
        set_handler(None)
        abort(b"ggml", 0, message.replace(b"%", b"%%"))

    if not _handlers:
        _handlers.append(_Handler(on_abort))
        set_handler(_handlers[0])


def guarded(work: Callable[[], T]) -> T:
    """Return the result of `work`, or raise `DeviceLostError` if a GPU fails first, or has."""
    if threading.current_thread().name == _GUARDED:
        return work()
    result: Future[T] = Future()

    def run() -> None:
        try:
            result.set_result(work())
        except BaseException as error:
            result.set_exception(error)

    if not _crash.done():
        threading.Thread(target=run, name=_GUARDED, daemon=True).start()
    either: list[Future[Any]] = [result, _crash]
    wait(either, return_when=FIRST_COMPLETED)
    if not result.done():
        raise DeviceLostError(
            f"the GPU failed: {_crash.result()}.\nRun this again, or choose the device cpu."
        )
    return result.result()


def _report_and_block(message: str) -> None:
    """`message` starts with a file and a line. CUDA's says little, but it has logged the cause."""
    reason = first_error() or message.split(": ", 1)[-1]
    _crashing.acquire()  # it is never released, so later threads stop here
    _crash.set_result(reason.split("\n")[0].rstrip("."))
    threading.Event().wait()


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
