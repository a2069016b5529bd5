"""Finds the devices that CTranslate2 can use, and how much memory they have free."""

import ctypes
import importlib.util
import sys
from contextlib import ExitStack, suppress
from ctypes import byref
from pathlib import Path

import ctranslate2

from ...errors import StreamersError
from ..hardware import check_device, memory

REMEDIES = {
    "cuda": "It needs an NVIDIA driver and cuBLAS 12: pip install nvidia-cublas-cu12. "
    "With uv or pipx, install streamgen with its cuda extra.",
    "metal": "It needs Apple silicon and a recent build: pip install --upgrade ctranslate2",
}
OUT_OF_MEMORY = (
    "Free some of the GPU's memory, as `streamgen models stop` may, or choose a smaller model."
)
_ASSUMED_GPU_BYTES = 4 << 30

_DRIVER = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
_FIRST_VISIBLE = 0  # the one that CTranslate2 uses


def gpus() -> list[str]:
    """`cuda` and `metal`, where CTranslate2 sees one."""
    found = []
    if ctranslate2.get_cuda_device_count():
        found.append("cuda")
    if hasattr(ctranslate2, "get_mps_device_count") and ctranslate2.get_mps_device_count():
        found.append("metal")
    return found


def candidates(device: str) -> list[str]:
    """The devices to try, best first."""
    check_device(device)
    if device == "vulkan":
        raise StreamersError("only chat models run on vulkan. Choose the device auto or cpu.")
    found = [] if device == "cpu" else gpus()
    if device in REMEDIES and device not in found:
        raise StreamersError(
            f"CTranslate2 finds no {device} device. Choose the device cpu.\n{REMEDIES[device]}"
        )
    if "cuda" in found:
        _load_pip_cublas()
    if device != "auto":
        return [device]
    # Metal is experimental in CTranslate2, so it has to be asked for.
    return ["cuda", "cpu"] if "cuda" in found else ["cpu"]


def remedy(device: str, reason: str) -> str:
    """What to do about a GPU on which the engine failed for `reason`."""
    return OUT_OF_MEMORY if is_out_of_memory(reason) else REMEDIES[device]


def is_out_of_memory(reason: str) -> bool:
    return "out of memory" in reason.lower() or "ALLOC_FAILED" in reason


def free_memory(device: str) -> int:
    """The bytes that are free for a speech model on `cpu`, `cuda` or `metal`."""
    if device != "cuda":
        return memory().free
    free = _free_cuda_bytes()
    return _ASSUMED_GPU_BYTES if free is None else free


def _load_pip_cublas() -> None:
    """pip puts cuBLAS where the loader does not look. Once loaded, it is found by its name."""
    package = importlib.util.find_spec("nvidia")
    if package is None:
        return
    if sys.platform == "win32":
        libraries = ["bin/cublasLt64_12.dll", "bin/cublas64_12.dll"]
    else:
        libraries = ["lib/libcublasLt.so.12", "lib/libcublas.so.12"]
    for folder in package.submodule_search_locations or []:
        for library in libraries:
            with suppress(OSError):
                ctypes.CDLL(str(Path(folder, "cublas", library)))


def _free_cuda_bytes() -> int | None:
    """Asks NVIDIA's driver, since CTranslate2 can't say. Both follow CUDA_VISIBLE_DEVICES."""
    device, context = ctypes.c_int(), ctypes.c_void_p()
    free, total = ctypes.c_size_t(), ctypes.c_size_t()
    with suppress(OSError), ExitStack() as afterwards:
        driver = ctypes.CDLL(_DRIVER)
        _check(driver.cuInit(0))
        _check(driver.cuDeviceGet(byref(device), _FIRST_VISIBLE))
        _check(driver.cuDevicePrimaryCtxRetain(byref(context), device))
        afterwards.callback(driver.cuDevicePrimaryCtxRelease, device)
        _check(driver.cuCtxPushCurrent_v2(context))
        afterwards.callback(driver.cuCtxPopCurrent_v2, byref(context))
        _check(driver.cuMemGetInfo_v2(byref(free), byref(total)))
        return free.value
    return None


def _check(status: int) -> None:
    if status:
        raise OSError(f"CUDA error {status}")
