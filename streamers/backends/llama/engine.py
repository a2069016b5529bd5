"""The loop that runs every request, in shared batches, on a thread of its own."""

import threading
from collections import deque
from weakref import WeakSet

from ...errors import StreamersError
from . import native
from .drafts import MAX_DRAFT
from .pool import Pool
from .prefix_cache import PrefixCache
from .request import Event, Request

ANSWER_ROOM = 4096
SHARED_POOL = 8192
_LONGER_ENTRY = 512
# On a CPU a larger batch is hardly faster, and it delays cancelling and other requests' tokens.
_BATCH_TOKENS = {False: 256, True: 1024}


class Engine:
    """Only its thread touches the context. It never runs a caller's code."""

    def __init__(
        self,
        model: native.Model,
        size: int | None,
        slots: int,
        threads: int,
        cache: PrefixCache | None,
    ) -> None:
        self._model = model
        self._size = size
        self._slots = slots
        self._threads = threads
        self._cache = cache
        self._batch = max(_BATCH_TOKENS[model.on_gpu], 2 * slots)
        self.limit = min(size or model.trained_length, model.trained_length)
        """The most tokens that a prompt and its answer can have."""
        self._pool: Pool | None = None
        self._waiting: deque[Request] = deque()
        self._submitted: WeakSet[Request] = WeakSet()
        self._crowded = False  # a request was sent back, so none enters until one finishes
        self._closing = False
        self._wake = threading.Condition()
        self._thread = threading.Thread(target=self._run, name="llama", daemon=True)
        self._thread.start()

    def submit(self, request: Request) -> None:
        with self._wake:
            if self._closing:
                raise StreamersError("this Generator is closed")
            self._waiting.append(request)
            self._submitted.add(request)
            self._wake.notify()

    def close(self, wait: bool = True) -> None:
        with self._wake:
            self._closing = True
            self._wake.notify()
        for request in list(self._submitted):  # their callers need not wait for the batch
            request.events.put(("finish", "interrupted"))
        if wait and threading.current_thread() is not self._thread:
            self._thread.join()

    def _run(self) -> None:
        while self._await_work():
            try:
                self._admit()
                if self._pool and self._pool.active:
                    self._step(self._pool)
            except Exception as error:
                self._discard_pool(error)
        self._discard_pool()

    def _await_work(self) -> bool:
        with self._wake:
            while not (self._closing or self._waiting or (self._pool and self._pool.active)):
                self._wake.wait()
            return not self._closing

    def _discard_pool(self, error: Exception | None = None) -> None:
        pool, self._pool, self._crowded = self._pool, None, False
        if pool:
            for request in pool.active if error else ():
                request.events.put(("error", error))
            pool.context.close()

    def _admit(self) -> None:
        for request in [each for each in self._pool.active if each.cancelled] if self._pool else ():
            self._finish(request, ("finish", "interrupted"))
        while self._waiting and not self._crowded:
            request = self._waiting[0]
            try:
                if not request.cancelled:
                    pool = self._pool_for(request)
                    if not (pool and pool.admit(request)):
                        return
            except Exception as error:
                request.events.put(("error", error))
            self._waiting.popleft()

    def _pool_for(self, request: Request) -> Pool | None:
        """The pool, made larger if the request needs that and no other is using it."""
        needed = min(self.limit, len(request.tokens) + request.allowance(ANSWER_ROOM))
        if self._pool and self._pool.size >= needed:
            return self._pool
        if self._pool and self._pool.active:
            return None
        self._discard_pool()
        size = self._size or (needed if self._slots == 1 else max(needed, SHARED_POOL))
        if not self._size:
            if self._cache and request.max_tokens:
                size += _LONGER_ENTRY  # an entry is loaded whole before it is cut back
            size += -size % 256  # llama.cpp rounds up so in any case
        batch = min(self._batch, max(size, self._slots))
        outputs = min(batch, max(self._slots, MAX_DRAFT + 1))
        context = native.Context(self._model, size, self._slots, batch, outputs, self._threads)
        self._pool = Pool(self._model, context, size, self._slots, self._cache)
        return self._pool

    def _step(self, pool: Pool) -> None:
        planned = self._plan(pool)
        if not pool.context.decode([run for _, run in planned]):
            self._make_room(pool)
            return
        row = 0
        for request, run in planned:
            row += len(run.tokens)
            drafted = run.tokens[request.unread :]
            request.computed += len(run.tokens) - len(drafted)
            request.report_reading()
            try:
                ending = (
                    self._sample(pool, request, row - run.outputs, drafted) if run.outputs else None
                )
            except Exception as error:
                ending = ("error", error)
            pool.store_if_due(request)  # after the first token, which it must not delay
            if ending:
                self._finish(request, ending)

    def _plan(self, pool: Pool) -> list[tuple[Request, native.Run]]:
        """Each answer under way gets its token, and prompts fill the rest of the batch."""
        planned, room = [], min(self._batch, pool.size)
        for request in sorted(pool.active, key=lambda each: each.unread > 1):
            end = min(request.computed + room, request.store_at or len(request.tokens))
            tokens = request.tokens[request.computed : end]
            if not tokens:
                break
            outputs = int(end >= len(request.tokens))
            # In a shared batch, a drafted token takes time from the others.
            if request.drafter and request.generated and request.unread == len(pool.active) == 1:
                space = min(self.limit, pool.size) - len(request.tokens)
                draft = request.drafter.guess(
                    request.tokens, min(space, request.allowance(space)) - 1
                )
                tokens, outputs = tokens + draft, 1 + len(draft)
            room -= len(tokens)
            planned.append(
                (request, native.Run(request.sequence, request.computed, tokens, outputs))
            )
        return planned

    def _sample(self, pool: Pool, request: Request, row: int, drafted: list[int]) -> Event | None:
        """Choose tokens for as long as they agree with the draft. Gives the ending, if any."""
        accepted, ending = 0, None
        while True:
            if request.constraint:
                request.constraint.mask(pool.context.logits(row + accepted))
            token = request.sampler.sample(pool.context, row + accepted)
            request.tokens.append(token)
            request.events.put(("token", token))
            ending = self._ending(pool, request, token)
            if ending or drafted[accepted : accepted + 1] != [token]:
                break
            accepted += 1
            request.computed += 1
        if request.drafter and drafted:
            request.drafter.report(len(drafted), accepted)
            pool.context.cut(request.sequence, request.computed)
        return ending

    def _ending(self, pool: Pool, request: Request, token: int) -> Event | None:
        if self._model.ends_generation(token):
            return ("finish", "stop")
        if request.constraint:
            request.constraint.accept(token)
            if request.constraint.is_complete:
                return ("finish", "stop")
        if request.allowance(1) <= 0:
            return ("finish", "length")
        full = len(request.tokens) >= min(self.limit, pool.size)
        return ("finish", "context") if full else None

    def _make_room(self, pool: Pool) -> None:
        if pool.drop_spare():
            return
        youngest = pool.active[-1]
        if len(pool.active) == 1:
            self._finish(youngest, ("finish", "context"))
            return
        pool.release(youngest, keep=False)
        self._waiting.appendleft(youngest)  # it reads its tokens again when it returns
        self._crowded = True

    def _finish(self, request: Request, event: Event) -> None:
        assert self._pool is not None
        self._pool.release(request, keep=event[0] != "error")
        self._crowded = False
        request.events.put(event)
