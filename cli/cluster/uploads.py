"""Gives workers the parts of recordings that they ask for. They go by way of the scheduler."""

import asyncio
import os
from contextlib import suppress
from dataclasses import dataclass
from typing import IO

from distributed import Client

from .messages import PART_BYTES, Status
from .worker.speech import receive

_PARTS_AT_ONCE = 4  # which is all that the command and the scheduler ever hold


@dataclass
class Upload:
    """An open recording. If it can't be read to its end, the worker gets no more of it."""

    file: IO[bytes]
    error: OSError | None = None

    @property
    def size(self) -> int:
        return os.fstat(self.file.fileno()).st_size

    def part_at(self, offset: int) -> bytes:
        try:
            self.file.seek(offset)
            return self.file.read(PART_BYTES)
        except OSError as error:
            self.error = error
            return b""


class Uploader:
    """Sends a few parts at a time, however many workers are asking."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._turns = asyncio.Semaphore(_PARTS_AT_ONCE)
        self._promised: set[Status] = set()

    async def answer(self, asked: Status, upload: Upload) -> None:
        assert asked.wants_from is not None
        if asked in self._promised:  # the worker has asked again while it waited its turn
            return
        self._promised.add(asked)
        # If the worker has died, Dask gives its task to another. If not, it will ask again.
        with suppress(Exception):
            async with self._turns:
                part = upload.part_at(asked.wants_from)
                await self._client.run(
                    receive, asked.key, asked.wants_from, part, workers=[asked.worker]
                )
        self._promised.remove(asked)
