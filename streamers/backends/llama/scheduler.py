"""Decides which answers go into each batch, computes it, and chooses their next tokens.

Every answer under way gets one token of a batch, and prompts take the rest. An answer that runs
alone also drafts tokens, which the model checks: those of its own text, and those about which a
grammar leaves no choice. If the context runs out, the youngest answer gives way, and is read again
later. A picture's tile has a batch to itself, and those take turns with the others.

It has no thread of its own, and knows llama.cpp only through the context that it is given.
"""

import math
from collections import deque
from collections.abc import Callable

from ...errors import EngineError
from . import native
from .answer import MAX_DRAFT, Answer, Ending, Finished, Generated, Scored
from .loading import ContextShape, GrowingContext
from .native import Distribution, TokenScore
from .pool import EXTRA_SEQUENCES, FIRST_SEQUENCES, Pool, first_sequences
from .prefix_cache import PrefixCache
from .tiles import Tile

ANSWER_ROOM = 4096
SHARED_POOL = 8192
# On a CPU a larger batch is hardly faster, and it delays cancelling and other answers' tokens.
_CPU_BATCH_TOKENS = 256
_GPU_BATCH_TOKENS = 1024


def planned_context(size: int | None, slots: int) -> ContextShape:
    """Return the context to leave room for on a GPU. It may grow beyond that, if it must."""
    return ContextShape(size or ANSWER_ROOM, FIRST_SEQUENCES, _batch_tokens(slots, on_gpu=True))


def _batch_tokens(slots: int, on_gpu: bool) -> int:
    return max(_GPU_BATCH_TOKENS if on_gpu else _CPU_BATCH_TOKENS, 2 * slots)


class Scheduler:
    """Moves answers from the `waiting` queue through the pool, one batch for each `step`.

    `new_context` takes the number of sequences, and the most tokens in a batch.
    """

    def __init__(
        self,
        model: native.LlamaModel,
        new_context: Callable[[int, int], GrowingContext],
        size: int | None,
        slots: int,
        cache: PrefixCache | None,
        on_gpu: bool = False,
    ) -> None:
        self.limit = min(size or model.trained_length, model.trained_length)
        """The most tokens that a prompt and its answer can have."""
        self.batch = _batch_tokens(slots, on_gpu)
        self.waiting: deque[Answer] = deque()
        self.on_new_work: Callable[[], None] = lambda: None
        """Is called, from another thread, when an answer has stopped waiting for the disk."""
        self._model = model
        self._new_context = new_context
        self._size = size
        self._slots = min(slots, native.MAX_SEQUENCES - EXTRA_SEQUENCES)
        self._cache = cache
        self._pool: Pool | None = None
        self._crowded = False  # an answer was sent back, so none enters until one finishes

    @property
    def has_work(self) -> bool:
        if self._pool and self._pool.active:
            return True
        return any(not answer.awaits_disk for answer in list(self.waiting))

    def limit_for(self, prompt: int, max_tokens: int | None) -> int:
        """Return the most tokens that one prompt and its answer may have."""
        if self._size:
            return self.limit
        answer = ANSWER_ROOM if max_tokens is None else max_tokens
        return min(self.limit, max(SHARED_POOL, prompt + answer))

    def step(self) -> None:
        """Let in those that can enter, and compute one batch of text and one tile."""
        try:
            self._release_cancelled()
            self._admit_waiting()
            if self._pool and self._pool.active:
                self._compute_batch(self._pool)
            if self._pool:
                self._read_first_tile(self._pool)
        except Exception as error:
            if self._pool:
                for answer in self._pool.active:
                    answer.reports.put(error)
            self._discard_pool()

    def close(self) -> None:
        if self._pool:
            self._pool.sequences.drop_all()
        self._discard_pool()
        if self._cache:
            self._cache.finish_writing()

    def _discard_pool(self) -> None:
        pool = self._pool
        self._pool = None
        self._crowded = False
        if pool:
            pool.context.close()

    def _release_cancelled(self) -> None:
        if self._pool:
            for answer in [each for each in self._pool.active if each.cancelled]:
                self._finish(self._pool, answer, Finished("interrupted"))

    def _admit_waiting(self) -> None:
        """Admit answers in order, except that one whose prefix is being checked holds up none."""
        if self._crowded:
            return
        for answer in list(self.waiting):  # other threads add to it
            try:
                if not answer.cancelled:
                    pool = self._pool or self._open_pool()
                    if self._awaits_disk(pool, answer):
                        continue
                    if not pool.admit(answer):
                        return
            except Exception as error:
                self.waiting.remove(answer)
                answer.reports.put(error)
                raise
            self.waiting.remove(answer)

    def _open_pool(self) -> Pool:
        context = self._new_context(first_sequences(self._model, self._slots), self.batch)
        self._pool = Pool(self._model, context, self._size or SHARED_POOL, self._slots, self._cache)
        return self._pool

    def _awaits_disk(self, pool: Pool, answer: Answer) -> bool:
        if answer.disk_check is None and not answer.generated:
            answer.disk_check = pool.check_disk(answer)
            if answer.disk_check:
                answer.disk_check.add_done_callback(lambda _: self.on_new_work())
        return answer.awaits_disk

    def _compute_batch(self, pool: Pool) -> None:
        parts = self._plan_batch(pool)
        if not parts:  # every answer has come to a tile
            return
        try:
            has_room = pool.context.decode(list(parts.values()))
        except EngineError as error:
            self._start_over(pool, error)
            return
        if not has_room:
            self._make_room(pool, sum(len(part.tokens) for part in parts.values()))
            return
        rows = 0
        for answer, part in parts.items():
            rows += len(part.tokens)
            draft = part.tokens[answer.unread :]
            answer.computed += len(part.tokens) - len(draft)
            answer.report_reading()
            ending = None
            if part.outputs:
                try:
                    ending = self._generate(pool.context, answer, rows - part.outputs, draft)
                except Exception as error:
                    ending = error
            pool.advanced(answer)  # after the first token, which it must not delay
            if ending:
                self._finish(pool, answer, ending)

    def _read_first_tile(self, pool: Pool) -> None:
        for answer in pool.active:
            if tile := answer.tiles.starting_at(answer.computed):
                self._read_tile(pool, answer, tile)
                return

    def _read_tile(self, pool: Pool, answer: Answer, tile: Tile) -> None:
        try:
            encoded = tile.encode(lambda: answer.cancelled)
        except Exception as error:  # the context is unharmed, so the others go on
            self._finish(pool, answer, error)
            return
        if encoded is None:
            return
        try:
            had_room = encoded.decode(pool.context, answer.sequence, answer.position)
        except EngineError as error:
            self._start_over(pool, error)
            return
        if had_room:
            answer.computed = tile.end
            answer.report_reading()
            pool.advanced(answer)
            return
        if not pool.context.cut(answer.sequence, answer.position):
            answer.computed = answer.shared = 0
        self._make_room(pool, tile.end - tile.start)

    def _plan_batch(self, pool: Pool) -> dict[Answer, native.BatchPart]:
        """Give each answer under way its token, and fill the rest of the batch with prompts."""
        parts = {}
        room = min(self.batch, pool.context.size)
        for answer in sorted(pool.active, key=lambda each: each.unread > 1):
            stops = [*answer.copy_at, *answer.tiles.starts_from(answer.computed)]
            end = min(answer.computed + room, len(answer.tokens), *stops)
            tokens = answer.tokens[answer.computed : end]
            if not tokens:
                continue
            outputs = 1 if end == len(answer.tokens) else 0
            # In a shared batch, a drafted token would take time from the others.
            is_alone = len(pool.active) == 1
            if answer.drafter and is_alone and answer.generated and answer.unread == 1:
                tokens_left = answer.tokens_left(answer.limit - len(answer.tokens))
                draft = answer.drafter.guess(answer.tokens, tokens_left - 1)
                if answer.constraint and (certain := answer.constraint.certain_tokens()):
                    is_confirmed = draft[: len(certain)] == certain
                    draft = draft if is_confirmed else certain[: min(MAX_DRAFT, tokens_left - 1)]
                tokens += draft
                outputs += len(draft)
            room -= len(tokens)
            parts[answer] = native.BatchPart(answer.sequence, answer.position, tokens, outputs)
        return parts

    def _generate(
        self, context: GrowingContext, answer: Answer, row: int, draft: list[int]
    ) -> Ending | None:
        """Choose tokens for as long as they agree with the draft. Return the ending, if any."""
        accepted = 0
        while True:
            token = self._choose(context, answer, row + accepted)
            answer.tokens.append(token)
            answer.reports.put(Generated(token))
            if len(answer.tokens) >= answer.limit and context.has_memory_to_double():
                answer.limit = self.limit_for(len(answer.tokens), None)  # it was only a guess
            ending = self._ending(answer, token)
            if ending or accepted == len(draft) or draft[accepted] != token:
                break
            accepted += 1
            answer.computed += 1
        if answer.drafter and draft:
            answer.drafter.report(len(draft), accepted)
            if not context.cut(answer.sequence, answer.position):
                answer.computed = answer.shared = 0  # it is read again, and drafts no more
                answer.drafter = None
        return ending

    def _choose(self, context: native.Context, answer: Answer, row: int) -> int:
        """Pick the next token, and report its probability if that was asked for."""
        if answer.logprobs is None:
            return self._pick(context, answer, row)
        distribution = Distribution(context.logits(row))  # before a constraint changes them
        token = self._pick(context, answer, row)
        ends_a_choice = answer.script and self._model.ends_generation(token)
        logprob = distribution.logprob_of_any(self._model.end_tokens if ends_a_choice else [token])
        answer.reports.put(Scored(TokenScore(token, logprob), distribution.top(answer.logprobs)))
        return token

    def _pick(self, context: native.Context, answer: Answer, row: int) -> int:
        if answer.script:
            return answer.script[answer.generated]
        forced = None
        if answer.constraint:
            forced = answer.constraint.mask(context.logits(row))
        if answer.budget:
            closing = answer.budget.forced(answer.tokens)
            if forced is None and closing is not None and context.logits(row)[closing] > -math.inf:
                forced = closing
        return answer.sampler.sample(context, row) if forced is None else forced

    def _ending(self, answer: Answer, token: int) -> Finished | None:
        if self._model.ends_generation(token):
            return Finished("stop")
        if answer.constraint:
            answer.constraint.accept(token)
            if answer.constraint.is_complete:
                return Finished("stop")
        if answer.max_tokens is not None and answer.generated >= answer.max_tokens:
            return Finished("length")
        if len(answer.tokens) >= answer.limit:
            return Finished("context")
        return None

    def _make_room(self, pool: Pool, batch_tokens: int) -> None:
        """Deal with a batch that did not fit. As a last resort, the youngest answer gives way."""
        if pool.make_room(batch_tokens):
            return
        youngest = pool.active[-1]
        if len(pool.active) == 1:
            self._finish(pool, youngest, Finished("context"))
            return
        pool.release(youngest, keep=False)
        self._send_back(youngest)
        self._crowded = True

    def _start_over(self, pool: Pool, error: EngineError) -> None:
        """After a failed batch, move layers off the GPU and send every answer back, or raise."""
        if not pool.context.retreat_after_failure(str(error)):
            raise error
        for answer in reversed(pool.active):
            self._send_back(answer)
        self._discard_pool()

    def _send_back(self, answer: Answer) -> None:
        answer.copy_at.clear()
        self.waiting.appendleft(answer)  # it reads its tokens again when it returns

    def _finish(self, pool: Pool, answer: Answer, ending: Ending) -> None:
        answer.reports.put(ending)
        pool.release(answer, keep=not isinstance(ending, Exception))
        self._crowded = False
