"""The `BlockBackend` for a chat model on a cluster's workers."""

import threading
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from queue import Empty, SimpleQueue

from streamers import GenerationRequest, Interrupt
from streamers.events import Event
from streamers.protocols import ChatInfo

from .connection import Connection, Isolation
from .tasks import answer_block, count_tokens

_BLOCKS_PER_WORKER = 3  # one that is ending, one that fills the batch, and one on its way
_LINGER_SECONDS = 0.02  # a block that is not full goes when no row has come for this long


@dataclass(frozen=True)
class _Row:
    """A request, and where its events go."""

    request: GenerationRequest
    events: Future[list[Event]] = field(default_factory=Future)


class ClusterChat:
    """Packs requests into blocks, each of which fills a worker's batch of `parallel`."""

    def __init__(self, connection: Connection, info: ChatInfo, parallel: int) -> None:
        self.info = info
        self._connection = connection
        self._parallel = parallel
        self._isolation = Isolation()
        self._waiting: SimpleQueue[_Row] = SimpleQueue()
        threading.Thread(target=self._send_blocks, daemon=True).start()

    @property
    def capacity(self) -> int:
        return self._parallel * _BLOCKS_PER_WORKER * self._connection.worker_count

    def submit(self, request: GenerationRequest) -> Future[list[Event]]:
        row = _Row(request)
        self._waiting.put(row)
        return row.events

    def events(self, request: GenerationRequest, interrupt: Interrupt) -> list[Event]:
        """A worker may die and another answer differently, so nothing comes until all has."""
        return interrupt.wait_for(self.submit(request).result)

    def count(self, request: GenerationRequest) -> int:
        tokens: int = self._connection.start(self._connection.call, count_tokens, request).result()
        return tokens

    def close(self, wait: bool = True) -> None:
        """The model stays on the workers, for the next command."""

    def _send_blocks(self) -> None:
        while True:
            block = [self._waiting.get()]
            with suppress(Empty):
                while len(block) < self._parallel:
                    block.append(self._waiting.get(timeout=_LINGER_SECONDS))
            requests = [row.request for row in block]
            answered = self._connection.start(self._isolation.run, self._send, requests)
            answered.add_done_callback(partial(_hand_out, block))

    async def _send(self, requests: list[GenerationRequest]) -> list[list[Event]]:
        at_once = 1 if requests[0].exclusive else self._parallel
        return await self._connection.call(answer_block, requests, at_once)


def _hand_out(block: list[_Row], answered: Future[list[list[Event]]]) -> None:
    if error := answered.exception():
        for row in block:
            row.events.set_exception(error)
        return
    for row, events in zip(block, answered.result(), strict=True):
        row.events.set_result(events)
