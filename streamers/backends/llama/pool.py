"""The context as a pool that requests enter and leave, reusing whatever prefix it can."""

from . import native
from .prefix_cache import MIN_TOKENS, PrefixCache, shared_length
from .request import Request

_EXPECTED_TOKENS = 256  # of an answer, when judging whether there is room
_WORTH_WAITING_TOKENS = 8
_QUESTION_TOKENS = 128


class Pool:
    """Besides the active requests it keeps one spare sequence: the last that finished."""

    def __init__(
        self,
        model: native.Model,
        context: native.Context,
        size: int,
        slots: int,
        cache: PrefixCache | None,
    ) -> None:
        self.context = context
        self.size = size
        self.active: list[Request] = []
        self._model = model
        self._cache = cache
        self._free = list(range(slots))
        self._spare: Request | None = None

    def admit(self, request: Request) -> bool:
        """Give `request` a sequence, unless it has to wait for one, for room or for a prefix."""
        source, shared = self._best_source(request)
        if not (self._free or self._spare):
            return False
        if self.active and not self._has_room(request, shared):
            return False
        if any(self._will_help(other, request, shared) for other in self.active):
            return False
        if self._spare and (source is self._spare or not self._free):
            request.sequence, self._spare = self._spare.sequence, None
        else:
            request.sequence = self._free.pop(0)
        if source and source.sequence == request.sequence:
            self.context.cut(request.sequence, shared)
        else:
            self.context.cut(request.sequence, 0)
            if source:
                self.context.share(source.sequence, request.sequence, shared)
        request.computed, request.store_at = shared, None
        request.shared = self._shared_with_active(request, shared)
        if not shared or not self.active:
            self.drop_spare()
        if self._cache and request.reuses and not request.generated:
            self._consult_disk(self._cache, request)
        self.active.append(request)
        request.report_reading()
        return True

    def release(self, request: Request, keep: bool = True) -> None:
        self.active.remove(request)
        if keep:
            self.drop_spare()
        if keep and request.reuses and self._model.rewinds:
            self._spare = request
        else:
            self._clear(request)

    def drop_spare(self) -> bool:
        spare, self._spare = self._spare, None
        if spare:
            self._clear(spare)
        return spare is not None

    def store_if_due(self, request: Request) -> None:
        if self._cache and request.store_at is not None and request.computed >= request.store_at:
            request.store_at = None
            self._cache.store(self.context, request.sequence, request.tokens[: request.computed])

    def _clear(self, request: Request) -> None:
        self.context.cut(request.sequence, 0)
        self._free.append(request.sequence)
        self._free.sort()

    def _overlap(self, other: Request, request: Request, limit: int) -> int:
        """The prefix of `request` that the first `limit` tokens of `other` could stand in for."""
        if not (request.reuses and self._model.rewinds):
            return 0
        # The last token is always computed, because its logits are needed.
        return min(shared_length(other.tokens, request.tokens), limit, len(request.tokens) - 1)

    def _best_source(self, request: Request) -> tuple[Request | None, int]:
        best, shared = None, 0
        for other in filter(None, (self._spare, *self.active)):
            if (length := self._overlap(other, request, other.computed)) > shared:
                best, shared = other, length
        return best, shared

    def _shared_with_active(self, request: Request, limit: int) -> int:
        return max((self._overlap(other, request, limit) for other in self.active), default=0)

    def _will_help(self, other: Request, request: Request, shared: int) -> bool:
        """Whether `other` is about to read a part of the prompt that `request` could share."""
        if other.generated:
            return False
        return self._overlap(other, request, other.prompt_length) >= shared + _WORTH_WAITING_TOKENS

    def _has_room(self, request: Request, shared: int) -> bool:
        """An estimate. If it proves wrong, the engine sends a request back to wait."""

        def own(each: Request, common: int) -> int:
            expected = min(_EXPECTED_TOKENS, each.allowance(_EXPECTED_TOKENS))
            return len(each.tokens) + expected - common

        oldest, *others = self.active
        taken = own(oldest, 0) + sum(own(each, each.shared) for each in others)
        return taken + own(request, self._shared_with_active(request, shared)) <= self.size

    def _consult_disk(self, cache: PrefixCache, request: Request) -> None:
        if request.unread < MIN_TOKENS // 2:
            return
        restored = cache.restore(
            self.context, request.sequence, request.tokens, request.computed, self.size
        )
        if restored is not None:
            request.computed, request.shared = restored, 0
        # A state that can't be cut back is stored from before the prompt's end, where the next
        # question is likely to differ.
        end = len(request.tokens) - (0 if self._model.saved_state_rewinds else _QUESTION_TOKENS)
        if end - request.computed >= MIN_TOKENS:
            request.store_at = end
