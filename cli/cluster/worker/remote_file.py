"""Reads a recording from the command a part at a time, so that no worker has it on disk."""

import io
import os
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from ..messages import PART_BYTES

_HELD_PARTS = 4  # a video's index and its tracks may be far apart


class RemoteFile(io.RawIOBase):
    """A file of `size` bytes. `fetch` gives the part at an offset, or nothing if it can't."""

    def __init__(self, name: str, size: int, fetch: Callable[[int], bytes]) -> None:
        self.name = name
        self._size = size
        self._part_at = lru_cache(_HELD_PARTS)(fetch)
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origin = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._size}[whence]
        self._position = max(0, origin + offset)
        return self._position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._size:
            return 0
        start = self._position % PART_BYTES
        data = self._part_at(self._position - start)[start : start + len(buffer)]
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)
