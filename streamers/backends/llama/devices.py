"""Which GPUs llama.cpp is to use."""

from ...errors import StreamersError
from ..hardware import check_device
from ..libllama import native

_PREFIXES = {"cuda": ("CUDA",), "metal": ("MTL", "Metal"), "auto": ("",)}


def choose_gpus(device: str) -> list[str]:
    """Their names. Empty for the CPU."""
    check_device(device)
    if device == "cpu":
        return []
    names = [name for name, _ in native.gpus() if name.startswith(_PREFIXES[device])]
    if not names and device != "auto":
        raise StreamersError(
            f"llama.cpp finds no {device} device. Use the cpu, or install a build for it:\n"
            f'CMAKE_ARGS="-DGGML_{device.upper()}=on" pip install --force-reinstall --no-cache-dir '
            "--no-deps llama-cpp-python==0.3.38"
        )
    return names
