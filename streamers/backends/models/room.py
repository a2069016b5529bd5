"""Refuses a model that the memory or the disk has no room for, before it is downloaded."""

import re
import shutil
from pathlib import Path
from typing import Any

from ...errors import StreamersError
from ..hardware import check_fits, memory


def converted_size(checkpoint_bytes: int, config: dict[str, Any], quant: str) -> int:
    """The least that a checkpoint comes to as `quant`, whose first number is a weight's bits."""
    dtype = config.get("dtype") or config.get("torch_dtype")
    stored_bits = 16 if dtype in ("float16", "bfloat16") else 32
    bits = int(re.findall(r"\d+", quant)[0])
    return checkpoint_bytes * bits // stored_bits


def check_chat_memory(model: str, size: int) -> None:
    """A chat model may be split between the machine's memory and that of its GPUs."""
    if size > memory().total:
        from ..libllama import native  # it is slow to load, and most models fit without it

        own_memory = [gpu.total_bytes() for gpu in native.gpus() if not gpu.shares_memory]
        check_fits(model, size, gpu_bytes=sum(own_memory))


def check_disk(model: str, size: int, folder: Path) -> None:
    disk = shutil.disk_usage(folder)
    if disk.total and size > disk.free:  # some network file systems state no sizes
        raise StreamersError(
            f"{model} needs {size / 1e9:.2f} GB more on the disk, "
            f"and {disk.free / 1e9:.2f} GB is free.\n"
            "Free some space, or set STREAMGEN_CACHE_DIR to a folder on another disk."
        )
