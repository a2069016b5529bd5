"""Ids as raw integers, and as NumPy's .npy files."""

import io
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from streamers import StreamersError

from .items import Item, RowEnd

_BLOCK_IDS = 1 << 17  # small enough to stay in the processor's cache


def read_raw(file: io.BufferedReader, name: str, dtype: str) -> Iterator[Item]:
    yield from _blocks(file, name, np.dtype(dtype).newbyteorder("<"), None)
    yield RowEnd()


def read_npy(file: io.BufferedReader, name: str) -> Iterator[Item]:
    """Saving twice to one open file leaves two arrays in it."""
    while file.peek(1):
        yield from _array(file, name)


def _array(file: io.BufferedReader, name: str) -> Iterator[Item]:
    try:
        old = np.lib.format.read_magic(file) == (1, 0)
        header = np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
        shape, by_column, dtype = header(file)
    except Exception as error:  # a damaged header fails in the Python parser, in many ways
        raise StreamersError(f"{name} is a damaged .npy file: {error}.") from None
    if dtype.kind not in "iu":
        raise StreamersError(f"{name} holds {dtype}, not integers. Save it with .astype('int32').")
    if by_column and sum(size > 1 for size in shape) > 1:
        raise StreamersError(f"{name} is in Fortran order. Save numpy.ascontiguousarray of it.")
    for _ in range(math.prod(shape[:-1]) if math.prod(shape) else 0):
        yield from _blocks(file, name, dtype, shape[-1] if shape else 1)
        yield RowEnd()


def _blocks(file: io.BufferedReader, name: str, dtype: Any, count: int | None) -> Iterator[Item]:
    """`count` ids, or all that there are, as they arrive."""
    left = math.inf if count is None else count * dtype.itemsize
    held = b""
    while left and (data := file.read1(int(min(left, _BLOCK_IDS * dtype.itemsize)))):
        left -= len(data)
        data = held + data
        whole = len(data) // dtype.itemsize
        held = data[whole * dtype.itemsize :]
        yield np.frombuffer(data, dtype, whole)
    if count is not None and left:
        raise StreamersError(f"{name} is cut off: it has fewer ids than its header says.")
    if held:
        raise StreamersError(f"{name} ends in the middle of a {dtype.name} id. Check --dtype.")
