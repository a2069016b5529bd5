"""CTranslate2's model.bin: a head, each tensor's name, shape, type and bytes, then aliases."""

import os
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

_FLOAT32, _INT8, _FLOAT16 = 0, 1, 4


@dataclass(frozen=True)
class _Tensor:
    name: str
    shape: tuple[int, ...]
    type: int
    at: int
    size: int

    @property
    def is_half_matrix(self) -> bool:
        return self.type == _FLOAT16 and len(self.shape) == 2 and self.name.endswith("/weight")


def tensor_shapes(path: Path) -> dict[str, tuple[int, ...]]:
    """Raises ValueError if the file is cut off."""
    return {each.name: each.shape for each in _index(path)[1]}


def is_float16(path: Path) -> bool:
    return any(each.is_half_matrix for each in _index(path)[1])


def write_int8(source: Path, target: Path) -> None:
    """The weights that CTranslate2 makes of `source` when it loads it for int8."""
    head, tensors = _index(source)
    with source.open("rb") as old, target.open("wb") as new:
        count = len(tensors) + sum(each.is_half_matrix for each in tensors)  # and their scales
        new.write(old.read(head) + struct.pack("<I", count))
        for each in tensors:
            old.seek(each.at)
            data = old.read(each.size)
            if each.type != _FLOAT16:
                _write(new, each.name, each.shape, each.type, data)
                continue
            values = np.frombuffer(data, "<f2").astype("<f4").reshape(each.shape)
            if not each.is_half_matrix:
                _write(new, each.name, each.shape, _FLOAT32, values.tobytes())
                continue
            peaks = np.maximum(values.max(axis=1), -values.min(axis=1))
            scales = np.float32(127) / np.where(peaks > 0, peaks, np.float32(127))
            values *= scales[:, None]
            rounded = np.rint(values, out=values).astype(np.int8)
            _write(new, each.name, each.shape, _INT8, rounded.tobytes())
            _write(new, f"{each.name}_scale", scales.shape, _FLOAT32, scales.tobytes())
        new.write(old.read())


def _write(file: BinaryIO, name: str, shape: tuple[int, ...], kind: int, data: bytes) -> None:
    label = name.encode() + b"\0"
    layout = f"<H{len(label)}sB{len(shape)}IBI"
    file.write(struct.pack(layout, len(label), label, len(shape), *shape, kind, len(data)))
    file.write(data)


def _index(path: Path) -> tuple[int, list[_Tensor]]:
    """The length of the head, and the tensors."""
    with path.open("rb") as file:

        def take(layout: str) -> tuple[Any, ...]:
            size = struct.calcsize(f"<{layout}")
            if len(data := file.read(size)) < size:
                raise ValueError("it is cut off")
            return struct.unpack(f"<{layout}", data)

        def name() -> str:
            return file.read(take("H")[0]).rstrip(b"\0").decode()

        take("I"), name(), take("I")  # versions
        head, tensors = file.tell(), []
        for _ in range(take("I")[0]):
            label, shape, (kind, size) = name(), take(f"{take('B')[0]}I"), take("BI")
            tensors.append(_Tensor(label, shape, kind, file.tell(), size))
            file.seek(size, os.SEEK_CUR)
        take("I")  # the count of aliases
    return head, tensors
