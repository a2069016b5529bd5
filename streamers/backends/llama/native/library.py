"""Loads llama.cpp, and deals with what a process has once: its log, its GPUs and their failure."""

import ctypes
import importlib
import importlib.util
import logging
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from ....errors import DeviceLostError, StreamersError
from ....interrupt import in_background
from ...hardware import memory

T = TypeVar("T")

_ERROR_LEVEL = 4
_DISCRETE, _INTEGRATED = 1, 2  # ggml's types of device
_GUARDED = "llama"
_NOT_PYTHONS = "Dummy"  # how Python's name for a thread that ggml started begins
_NAME_PREFIXES = {"cuda": ("CUDA",), "metal": ("MTL", "Metal"), "vulkan": ("Vulkan",)}

log = logging.getLogger(__name__)


def load_bindings(module: str) -> Any:
    """Return one of the modules of `llama_cpp` that bind a C API, without its package.

    `import llama_cpp` also loads its high-level classes, NumPy and diskcache. That takes ten times
    as long: a quarter of the time to a small model's first text.
    """
    if "llama_cpp" in sys.modules:
        return importlib.import_module(f"llama_cpp.{module}")
    spec = importlib.util.find_spec("llama_cpp")
    if spec is None:
        raise StreamersError("llama.cpp is not installed. Run: pip install llama-cpp-python")
    sys.modules["llama_cpp"] = importlib.util.module_from_spec(spec)  # its __init__ is not run
    try:
        return importlib.import_module(f"llama_cpp.{module}")
    finally:
        # A later `import llama_cpp` by the program gets the whole package.
        for name in list(sys.modules):  # a copy, since other threads are importing too
            if name.partition(".")[0] == "llama_cpp":
                del sys.modules[name]


llama = load_bindings("llama_cpp")
VERSION: str = llama.llama_version().decode()


def bind(name: str, result_type: type[Any] | None) -> Any:
    """Find one of ggml's functions, which llama-cpp-python does not bind.

    A wheel has several copies of each library, so only llama.cpp knows which are in use.
    """
    libraries = [llama._lib]  # a look-up also searches the libraries that it has loaded
    if sys.platform == "win32":
        folder = Path(llama._base_path)
        libraries = [llama.load_shared_library(each, folder) for each in ("ggml", "ggml-base")]
    function = next(library[name] for library in libraries if hasattr(library, name))
    function.restype = result_type
    return function


def features() -> str:
    """Say what this build was compiled for."""
    return str(llama.llama_print_system_info().decode().strip(" |"))


class _ThreadLog(threading.local):
    """Keeps what llama.cpp logs, which is the only place where it says why a call failed.

    Each thread has its own, so that one's error is never taken for another's.
    """

    first_error = ""
    lines: list[str] | None = None


_logged = _ThreadLog()


def receive(level: int, text: bytes, _: object) -> None:
    line = text.decode(errors="replace").strip()
    if level == _ERROR_LEVEL and not _logged.first_error:
        _logged.first_error = line
    if _logged.lines is not None:
        _logged.lines.append(line)
    if len(line) > 1:
        log.debug("%s", line)


on_log = llama.llama_log_callback(receive)


def capture_log() -> None:
    """Take llama.cpp's log, which importing `llama_cpp` elsewhere points back at stderr."""
    llama.llama_log_set(on_log, None)
    forget_errors()


def forget_errors() -> None:
    _logged.first_error = ""


def first_error() -> str:
    """Return the first error that this thread logged, which caused those after it, if any."""
    return _logged.first_error


def reason() -> str:
    """Return the first error in one line, less its function's name."""
    error = first_error() or "llama.cpp gave no reason"
    return error.split(": ", 1)[-1].removeprefix("error loading model: ").split("\n")[0]


@contextmanager
def recording_log() -> Iterator[list[str]]:
    """Give a list, which gets every line that this thread logs."""
    _logged.lines = []
    try:
        yield _logged.lines
    finally:
        _logged.lines = None


_crash: "Future[str]" = Future()
_crashing = threading.Lock()


def guarded(work: Callable[[], T]) -> T:
    """Return the result of `work`, or raise `DeviceLostError` if a GPU fails first, or has.

    When a GPU fails, ggml aborts the process, just after it calls `_on_abort`. That never returns,
    so its thread is lost, with any that waits for it. `work` is therefore given a thread to lose.
    """
    if threading.current_thread().name == _GUARDED:
        return work()

    def run() -> T:
        threading.current_thread().name = _GUARDED
        return work()

    result: Future[T] = Future() if _crash.done() else in_background(run)
    either: list[Future[Any]] = [result, _crash]
    wait(either, return_when=FIRST_COMPLETED)
    if not result.done():
        raise DeviceLostError(
            f"the GPU failed: {_crash.result()}.\nRun this again, or choose the device cpu."
        )
    return result.result()


def _on_abort(message: bytes) -> None:
    """`message` starts with a file and a line. CUDA's says little, but it has logged the cause."""
    if threading.current_thread().name.startswith((_GUARDED, _NOT_PYTHONS)):
        cause = first_error() or message.decode(errors="replace").split(": ", 1)[-1]
        _crashing.acquire()  # it is never released, so later threads stop here
        _crash.set_result(cause.split("\n")[0].rstrip("."))
        threading.Event().wait()
    # Nobody would notice the loss of any other thread, so it aborts as usual.
    bind("ggml_set_abort_callback", None)(None)
    bind("ggml_abort", None)(b"ggml", 0, message.replace(b"%", b"%%"))


_abort_handler = ctypes.CFUNCTYPE(None, ctypes.c_char_p)(_on_abort)  # ggml has only its address


@dataclass(frozen=True)
class Gpu:
    """Describes one device that llama.cpp can put a model on."""

    name: str
    """Such as `CUDA0`, `MTL0` or `Vulkan0`."""
    description: str
    integrated: bool = False
    handle: int = 0

    def is_for(self, device: str) -> bool:
        """Say whether it is of the kind `cuda`, `metal` or `vulkan`."""
        return self.name.startswith(_NAME_PREFIXES[device])

    @property
    def shares_memory(self) -> bool:
        """Whether its memory is the machine's. Apple's is, whichever type ggml gives it."""
        return self.integrated or self.is_for("metal")

    def free_bytes(self) -> int:
        """How much of its memory is free. One that can't say is taken to use the machine's."""
        free, total = self._free_and_total()
        return free if total else memory().free

    def total_bytes(self) -> int:
        return self._free_and_total()[1]

    def _free_and_total(self) -> tuple[int, int]:
        free, total = ctypes.c_size_t(), ctypes.c_size_t()
        read_memory = bind("ggml_backend_dev_memory", None)
        device = ctypes.c_void_p(self.handle)
        guarded(lambda: read_memory(device, ctypes.byref(free), ctypes.byref(total)))
        return free.value, total.value


def gpus() -> list[Gpu]:
    """List the GPUs that this build of llama.cpp can use."""
    capture_log()
    llama.llama_backend_init()
    found = []
    for index in range(bind("ggml_backend_dev_count", ctypes.c_size_t)()):
        handle = bind("ggml_backend_dev_get", ctypes.c_void_p)(ctypes.c_size_t(index))
        device = ctypes.c_void_p(handle)
        kind = bind("ggml_backend_dev_type", ctypes.c_int)(device)
        if kind in (_DISCRETE, _INTEGRATED):
            name = bind("ggml_backend_dev_name", ctypes.c_char_p)(device)
            description = bind("ggml_backend_dev_description", ctypes.c_char_p)(device)
            found.append(Gpu(name.decode(), description.decode(), kind == _INTEGRATED, handle))
    if found:
        bind("ggml_set_abort_callback", None)(_abort_handler)
    return found
