"""Which answers go into each batch. It has no thread, and knows llama.cpp only by its context."""

from collections import deque
from collections.abc import Callable

from ..libllama import native
from .answer import Answer, Report
from .drafts import MAX_DRAFT
from .pool import Pool
from .prefix_cache import PrefixCache

ANSWER_ROOM = 4096
SHARED_POOL = 8192
_LONGER_ENTRY = 512
# On a CPU a larger batch is hardly faster, and it delays cancelling and other answers' tokens.
_BATCH_TOKENS = {False: 256, True: 1024}


class Scheduler:
    """`new_context` takes a size, and the most tokens and outputs in a batch."""

    def __init__(
        self,
        model: native.LlamaModel,
        new_context: Callable[[int, int, int], native.Context],
        size: int | None,
        slots: int,
        cache: PrefixCache | None,
    ) -> None:
        self._model = model
        self._new_context = new_context
        self._size = size
        self._slots = slots
        self._cache = cache
        self._batch = max(_BATCH_TOKENS[model.on_gpu], 2 * slots)
        self.limit = min(size or model.trained_length, model.trained_length)
        """The most tokens that a prompt and its answer can have."""
        self.waiting: deque[Answer] = deque()
        self._pool: Pool | None = None
        self._crowded = False  # an answer was sent back, so none enters until one finishes

    @property
    def has_work(self) -> bool:
        return bool(self.waiting or (self._pool and self._pool.active))

    def step(self) -> None:
        """Let in those that can enter, and compute one batch."""
        try:
            self._admit()
            if self._pool and self._pool.active:
                self._step(self._pool)
        except Exception as error:
            self._discard_pool(error)

    def close(self) -> None:
        self._discard_pool()
        if self._cache:
            self._cache.finish_writing()

    def _discard_pool(self, error: Exception | None = None) -> None:
        pool, self._pool, self._crowded = self._pool, None, False
        if pool:
            for answer in pool.active if error else ():
                answer.reports.put(("error", error))
            pool.context.close()

    def _admit(self) -> None:
        for answer in [each for each in self._pool.active if each.cancelled] if self._pool else ():
            self._finish(answer, ("finish", "interrupted"))
        while self.waiting and not self._crowded:
            answer = self.waiting[0]
            try:
                if not answer.cancelled:
                    pool = self._pool_for(answer)
                    if not (pool and pool.admit(answer)):
                        return
            except Exception as error:
                answer.reports.put(("error", error))
            self.waiting.popleft()

    def _pool_for(self, answer: Answer) -> Pool | None:
        """The pool, made larger if the answer needs that and no other is using it."""
        needed = min(self.limit, len(answer.tokens) + answer.allowance(ANSWER_ROOM))
        if self._pool and self._pool.size >= needed:
            return self._pool
        if self._pool and self._pool.active:
            return None
        self._discard_pool()
        size = self._size or (needed if self._slots == 1 else max(needed, SHARED_POOL))
        if not self._size:
            if self._cache and answer.max_tokens:
                size += _LONGER_ENTRY  # an entry is loaded whole before it is cut back
            size += -size % 256  # llama.cpp rounds up so in any case
        batch = min(self._batch, max(size, self._slots))
        outputs = min(batch, max(self._slots, MAX_DRAFT + 1))
        context = self._new_context(size, batch, outputs)
        self._pool = Pool(self._model, context, size, self._slots, self._cache)
        return self._pool

    def _step(self, pool: Pool) -> None:
        planned = self._plan(pool)
        if not pool.context.decode([run for _, run in planned]):
            self._make_room(pool)
            return
        row = 0
        for answer, run in planned:
            row += len(run.tokens)
            drafted = run.tokens[answer.unread :]
            answer.computed += len(run.tokens) - len(drafted)
            answer.report_reading()
            try:
                ending = (
                    self._sample(pool, answer, row - run.outputs, drafted) if run.outputs else None
                )
            except Exception as error:
                ending = ("error", error)
            pool.store_if_due(answer)  # after the first token, which it must not delay
            if ending:
                self._finish(answer, ending)

    def _plan(self, pool: Pool) -> list[tuple[Answer, native.Run]]:
        """Each answer under way gets its token, and prompts fill the rest of the batch."""
        planned, room = [], min(self._batch, pool.size)
        for answer in sorted(pool.active, key=lambda each: each.unread > 1):
            end = min(answer.computed + room, answer.store_at or len(answer.tokens))
            tokens = answer.tokens[answer.computed : end]
            if not tokens:
                break
            outputs = int(end >= len(answer.tokens))
            # In a shared batch, a drafted token takes time from the others.
            if answer.drafter and answer.generated and answer.unread == len(pool.active) == 1:
                space = min(self.limit, pool.size) - len(answer.tokens)
                draft = answer.drafter.guess(answer.tokens, min(space, answer.allowance(space)) - 1)
                tokens, outputs = tokens + draft, 1 + len(draft)
            room -= len(tokens)
            planned.append((answer, native.Run(answer.sequence, answer.computed, tokens, outputs)))
        return planned

    def _sample(self, pool: Pool, answer: Answer, row: int, drafted: list[int]) -> Report | None:
        """Choose tokens for as long as they agree with the draft. Gives the ending, if any."""
        accepted, ending = 0, None
        while True:
            if answer.constraint:
                answer.constraint.mask(pool.context.logits(row + accepted))
            token = answer.sampler.sample(pool.context, row + accepted)
            answer.tokens.append(token)
            answer.reports.put(("token", token))
            ending = self._ending(pool, answer, token)
            if ending or drafted[accepted : accepted + 1] != [token]:
                break
            accepted += 1
            answer.computed += 1
        if answer.drafter and drafted:
            answer.drafter.report(len(drafted), accepted)
            pool.context.cut(answer.sequence, answer.computed)
        return ending

    def _ending(self, pool: Pool, answer: Answer, token: int) -> Report | None:
        if self._model.ends_generation(token):
            return ("finish", "stop")
        if answer.constraint:
            answer.constraint.accept(token)
            if answer.constraint.is_complete:
                return ("finish", "stop")
        if answer.allowance(1) <= 0:
            return ("finish", "length")
        full = len(answer.tokens) >= min(self.limit, pool.size)
        return ("finish", "context") if full else None

    def _make_room(self, pool: Pool) -> None:
        if pool.drop_spare():
            return
        youngest = pool.active[-1]
        if len(pool.active) == 1:
            self._finish(youngest, ("finish", "context"))
            return
        pool.release(youngest, keep=False)
        self.waiting.appendleft(youngest)  # it reads its tokens again when it returns
        self._crowded = True

    def _finish(self, answer: Answer, report: Report) -> None:
        assert self._pool is not None
        self._pool.release(answer, keep=report[0] != "error")
        self._crowded = False
        answer.reports.put(report)
