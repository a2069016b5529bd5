"""Which device CTranslate2 is to use."""

import ctypes
import importlib.util
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import ctranslate2

from ....errors import StreamersError
from ...hardware import check_device, memory

REMEDIES = {
    "cuda": "It needs an NVIDIA driver and cuBLAS 12: pip install nvidia-cublas-cu12",
    "metal": "It needs Apple silicon and a recent build: pip install --upgrade ctranslate2",
}


def gpus() -> list[str]:
    """`cuda` and `metal`, where CTranslate2 sees one."""
    counts = {
        "cuda": ctranslate2.get_cuda_device_count(),
        "metal": getattr(ctranslate2, "get_mps_device_count", int)(),
    }
    return [device for device, count in counts.items() if count]


def candidates(device: str) -> list[str]:
    """The devices to try, best first."""
    check_device(device)
    found = [] if device == "cpu" else gpus()
    if device in REMEDIES and device not in found:
        raise StreamersError(
            f"CTranslate2 finds no {device} device. Choose the device cpu.\n{REMEDIES[device]}"
        )
    if "cuda" in found:
        _load_pip_cublas()
    # Metal is experimental in CTranslate2, so it has to be asked for.
    return [*({"cuda"} & {*found}), "cpu"] if device == "auto" else [device]


def free_memory(device: str) -> int:
    """In bytes. CTranslate2 can't say of a GPU, so the driver's tool is asked."""
    if device != "cuda":
        return memory()[1]
    query = "nvidia-smi --query-gpu=memory.free --format=csv,noheader,nounits"
    with suppress(ValueError):
        return min(map(int, subprocess.getoutput(query).split())) << 20
    return 4 << 30


def _load_pip_cublas() -> None:
    """pip puts cuBLAS where the loader does not look. Once loaded, it is found by its name."""
    package = importlib.util.find_spec("nvidia")
    windows = sys.platform == "win32"
    names = (
        ("cublasLt64_12.dll", "cublas64_12.dll")
        if windows
        else ("libcublasLt.so.12", "libcublas.so.12")
    )
    for folder in (package and package.submodule_search_locations) or []:
        for name in names:
            with suppress(OSError):
                ctypes.CDLL(str(Path(folder, "cublas", "bin" if windows else "lib", name)))
