"""Which GPUs llama.cpp is to use."""

from ...errors import StreamersError
from ..hardware import check_device
from ..libllama import native
from ..libllama.ggml import Gpu

_PREFIXES = {"cuda": ("CUDA",), "metal": ("MTL", "Metal")}


def choose_gpus(device: str) -> list[Gpu]:
    """Empty for the CPU. An integrated GPU would only slow a discrete one."""
    check_device(device)
    found = [] if device == "cpu" else native.gpus()
    found = [gpu for gpu in found if gpu.name.startswith(_PREFIXES.get(device, ""))]
    if not found and device in _PREFIXES:
        raise StreamersError(
            f"llama.cpp finds no {device} device. Use the cpu, or install a build for it:\n"
            f'CMAKE_ARGS="-DGGML_{device.upper()}=on" pip install --force-reinstall --no-cache-dir '
            "--no-deps llama-cpp-python==0.3.38"
        )
    return [gpu for gpu in found if not gpu.integrated] or found
