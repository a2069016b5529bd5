"""Whether a model's file holds all that its own index says."""

import os
import struct
from pathlib import Path
from typing import Any

from ...errors import StreamersError


def is_cut_off(model: Path) -> bool:
    """Of a GGUF file or a CTranslate2 folder."""
    try:
        if model.is_dir():
            tensor_shapes(model / "model.bin")
        else:
            from ..libllama.native import LlamaModel

            LlamaModel(model)
    except ValueError:
        return True
    except StreamersError as error:  # other failures, such as a new architecture, are no damage
        return any(
            words in str(error)
            for words in ("incomplete", "failed to read", "failed to load model from")
        )
    return False


def tensor_shapes(path: Path) -> dict[str, tuple[int, ...]]:
    """A model.bin has each tensor's name, rank and sizes, type, and length and bytes."""
    with path.open("rb") as file:

        def take(layout: str) -> tuple[Any, ...]:
            size = struct.calcsize(f"<{layout}")
            if len(data := file.read(size)) < size:
                raise ValueError("it is cut off")
            return struct.unpack(f"<{layout}", data)

        def name() -> str:
            return file.read(take("H")[0]).rstrip(b"\0").decode()

        shapes = {}
        take("I"), name(), take("I")  # versions
        for _ in range(take("I")[0]):
            tensor = name()
            shapes[tensor] = take(f"{take('B')[0]}I")
            file.seek(take("BI")[1], os.SEEK_CUR)
        take("I")  # the count of aliases, which follows the last tensor
    return shapes
