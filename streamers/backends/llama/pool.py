"""The context as a pool that answers enter and leave, reusing whatever prefix it can."""

from ..libllama import native
from . import prefix_cache
from .answer import Answer
from .prefix_cache import PrefixCache, shared_length

_EXPECTED_TOKENS = 256  # of an answer, when judging whether there is room
_WORTH_WAITING_TOKENS = 8
_QUESTION_TOKENS = 128


class Pool:
    """Besides the active answers it keeps one spare sequence: the last that finished."""

    def __init__(
        self,
        model: native.LlamaModel,
        context: native.Context,
        size: int,
        slots: int,
        cache: PrefixCache | None,
    ) -> None:
        self.context = context
        self.size = size
        self.active: list[Answer] = []
        self._model = model
        self._cache = cache
        self._free = list(range(slots))
        self._spare: Answer | None = None

    def admit(self, answer: Answer) -> bool:
        """Give `answer` a sequence, unless it has to wait for one, for room or for a prefix."""
        source, shared = self._best_source(answer)
        if not (self._free or self._spare):
            return False
        if self.active and not self._has_room(answer, shared):
            return False
        if any(self._will_help(other, answer, shared) for other in self.active):
            return False
        if self._spare and (source is self._spare or not self._free):
            answer.sequence, self._spare = self._spare.sequence, None
        else:
            answer.sequence = self._free.pop(0)
        if source and source.sequence == answer.sequence:
            self.context.cut(answer.sequence, shared)
        else:
            self.context.cut(answer.sequence, 0)
            if source:
                self.context.share(source.sequence, answer.sequence, shared)
        answer.computed, answer.store_at = shared, None
        answer.shared = self._shared_with_active(answer, shared)
        if not shared or not self.active:
            self.drop_spare()
        if self._cache and answer.reuses and not answer.generated:
            self._consult_disk(self._cache, answer)
        self.active.append(answer)
        answer.report_reading()
        return True

    def release(self, answer: Answer, keep: bool = True) -> None:
        self.active.remove(answer)
        if keep:
            self.drop_spare()
        if keep and answer.reuses and self._model.rewinds:
            self._spare = answer
        else:
            self._clear(answer)

    def drop_spare(self) -> bool:
        spare, self._spare = self._spare, None
        if spare:
            self._clear(spare)
        return spare is not None

    def store_if_due(self, answer: Answer) -> None:
        if self._cache and answer.store_at is not None and answer.computed >= answer.store_at:
            answer.store_at = None
            self._cache.store(self.context, answer.sequence, answer.tokens[: answer.computed])

    def _clear(self, answer: Answer) -> None:
        self.context.cut(answer.sequence, 0)
        self._free.append(answer.sequence)
        self._free.sort()

    def _overlap(self, other: Answer, answer: Answer, limit: int) -> int:
        """The prefix of `answer` that the first `limit` tokens of `other` could stand in for."""
        if not (answer.reuses and self._model.rewinds):
            return 0
        # The last token is always computed, because its logits are needed.
        return min(shared_length(other.tokens, answer.tokens), limit, len(answer.tokens) - 1)

    def _best_source(self, answer: Answer) -> tuple[Answer | None, int]:
        best, shared = None, 0
        for other in filter(None, (self._spare, *self.active)):
            if (length := self._overlap(other, answer, other.computed)) > shared:
                best, shared = other, length
        return best, shared

    def _shared_with_active(self, answer: Answer, limit: int) -> int:
        return max((self._overlap(other, answer, limit) for other in self.active), default=0)

    def _will_help(self, other: Answer, answer: Answer, shared: int) -> bool:
        """Whether `other` is about to read a part of the prompt that `answer` could share."""
        if other.generated:
            return False
        return self._overlap(other, answer, other.prompt_length) >= shared + _WORTH_WAITING_TOKENS

    def _has_room(self, answer: Answer, shared: int) -> bool:
        """An estimate. If it proves wrong, the engine sends an answer back to wait."""

        def own(each: Answer, common: int) -> int:
            expected = min(_EXPECTED_TOKENS, each.allowance(_EXPECTED_TOKENS))
            return len(each.tokens) + expected - common

        oldest, *others = self.active
        taken = own(oldest, 0) + sum(own(each, each.shared) for each in others)
        return taken + own(answer, self._shared_with_active(answer, shared)) <= self.size

    def _consult_disk(self, cache: PrefixCache, answer: Answer) -> None:
        if answer.unread < prefix_cache.MIN_TOKENS // 2:
            return
        restored = cache.restore(
            self.context, answer.sequence, answer.tokens, answer.computed, self.size
        )
        if restored is not None:
            answer.computed, answer.shared = restored, 0
        # A state that can't be cut back is stored from before the prompt's end, where the next
        # question is likely to differ.
        end = len(answer.tokens) - (0 if self._model.saved_state_rewinds else _QUESTION_TOKENS)
        end = end if answer.reusable is None else answer.reusable
        if end - answer.computed >= prefix_cache.MIN_TOKENS:
            answer.store_at = end
