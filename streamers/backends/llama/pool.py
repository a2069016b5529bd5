"""Lets answers into the KV cache when there is room, each from the longest prefix that is known.

A prefix comes from another sequence or from the disk cache. Finished sequences are kept while there
is room, so that several conversations can take turns. The context starts small, and doubles as it
is needed.

Full attention can share any prefix of any sequence. A recurrent or hybrid state can be shared only
whole, and a sliding window may have lost what a prefix needs. For those, reading pauses at the end
of a likely prefix, and a copy is kept in a sequence that never advances.
"""

from concurrent.futures import Future
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from ..models.stored_prompts import Origin
from . import native, prefix_cache
from .answer import Answer
from .loading import GrowingContext
from .prefix_cache import PrefixCache, StoredPrefix, shared_length
from .sequences import KeptSequence, Sequences

EXTRA_SEQUENCES = 4  # so that something can be kept even when every slot is busy
FIRST_SEQUENCES = 2  # what one conversation needs: its answer, and a copy
_EXPECTED_TOKENS = 256  # of an answer, when judging whether there is room
_WORTH_SHARING_TOKENS = 8
_QUESTION_TOKENS = 128  # at the end of a prompt, which the next prompt is unlikely to repeat
_SEAM_TOKENS = 2  # at the end of a prefix, which other text after it may tokenize differently
# What is kept slows every other token a little. After this many times the pool's capacity in other
# tokens, that has cost about as much as reading it again would.
_IDLE_POOLS = 2

_Holder = KeptSequence | Answer


class _HeldPrefix(NamedTuple):
    """Names the holder of a prefix that an answer can start from, and the prefix's length."""

    holder: _Holder | None
    length: int


def first_sequences(model: native.LlamaModel, slots: int) -> int:
    """Return how many sequences a new context should have."""
    take_memory = model.sliding_window or not model.rewinds  # even while they are unused
    # A memory that doesn't share in place refuses states from a context with another number.
    if take_memory and model.shares_in_place:
        return FIRST_SEQUENCES
    return slots + EXTRA_SEQUENCES


class Pool:
    """Shares one context among the active answers, growing it up to `capacity` tokens."""

    def __init__(
        self,
        model: native.LlamaModel,
        context: GrowingContext,
        capacity: int,
        slots: int,
        cache: PrefixCache | None,
    ) -> None:
        self.context = context
        self.capacity = capacity
        self.active: list[Answer] = []
        self._model = model
        self._shares_any_prefix = model.rewinds and not model.sliding_window
        self._slots = slots
        self._cache = cache
        self.sequences = Sequences(context, slots + EXTRA_SEQUENCES, cache, self._shares_any_prefix)

    def check_disk(self, answer: Answer) -> "Future[Path | None] | None":
        """Start checking the answer's stored prefixes, if any is better than what memory holds."""
        if not (self._cache and answer.on_disk):
            return None
        entries = self._worth_loading(answer, self._best_prefix(answer).length)
        return self._cache.check(entries) if entries else None

    def admit(self, answer: Answer) -> bool:
        """Give `answer` a sequence, unless it has to wait for a slot, for room or for a prefix."""
        self.capacity = max(self.capacity, answer.limit)
        if len(self.active) >= self._slots:
            return False
        if self.active and (answer.exclusive or self.active[0].exclusive):
            return False
        prefix = self._best_prefix(answer)
        answer.shared = min(prefix.length, _longest_common(self.active, answer))
        if self.active and self._room_needed(answer) > self.capacity:
            return False
        if any(self._will_share(other, answer, prefix.length) for other in self.active):
            return False
        if not self.active:
            self.context.allow_tries()
        elif not self._reserve(self._room_needed(answer)):
            return False
        return self._enter(answer, prefix)

    def advanced(self, answer: Answer) -> None:
        """Keep or store the answer's state, if it has come to a place for that."""
        self.capacity = max(self.capacity, answer.limit)  # which grows as the answer does
        if answer.computed in answer.copy_at:
            answer.copy_at.remove(answer.computed)
            self.sequences.keep_copy(answer)
        if answer.stores_opening and self._is_time_to_store(answer, answer.opening):
            origin = replace(answer.origin, tag=prefix_cache.OPENING_TAG)
            self._store_prefix(answer, answer.opening, origin)
            answer.stores_opening = False
        if answer.store_at and self._is_time_to_store(answer, answer.store_at):
            self._store_prefix(answer, answer.store_at, answer.origin)
            answer.store_at = None

    def release(self, answer: Answer, keep: bool = True) -> None:
        self.active.remove(answer)
        work = max(0, answer.computed - answer.started_at)
        self.sequences.age(work, limit=_IDLE_POOLS * self.capacity)
        if keep and answer.reuses and answer.computed:
            self.sequences.keep_finished(answer)
        else:
            self.sequences.give_back(answer.sequence)

    def make_room(self, batch_tokens: int) -> bool:
        """Grow, or drop something kept. Return False if only an active answer could give way."""
        needed = self._fewest_cells_held() + batch_tokens
        only_windows_are_full = self.context.has_short_windows and needed <= self.context.size
        if only_windows_are_full and self.sequences.add_more():  # each brings a window's cells
            return True
        needed = max(needed, self.context.size + 1)
        if self.sequences.kept:
            self._grow_or_drop_oldest(needed)
            return True
        if self.context.size >= self.capacity:
            return False
        if self._reserve(needed):
            return True
        if len(self.active) > 1:
            return False
        self._insist_on(needed)
        return True

    def _enter(self, answer: Answer, prefix: _HeldPrefix) -> bool:
        common = _longest_common(self._holders(), answer)
        if not (answer.reuses or self.active):
            self.sequences.drop_all()  # where its cells lie moves a seeded answer's logits
        if not self._give_sequence(answer, prefix):
            return False
        answer.store_at = None
        answer.stores_opening = False
        if not self._reserve(self._room_needed(answer)) and len(answer.tokens) > self.context.size:
            self._insist_on(len(answer.tokens))
        if answer.reuses and not answer.generated:
            self._restore(answer)
            self._plan_reuse(answer, common)
        answer.started_at = answer.computed
        self.active.append(answer)
        answer.report_reading()
        self.advanced(answer)
        return True

    def _give_sequence(self, answer: Answer, prefix: _HeldPrefix) -> bool:
        """Give the answer a sequence that holds its prefix, unless there is no memory for one."""
        holder, length = prefix
        positions = answer.tiles.position(length)
        if isinstance(holder, KeptSequence):
            self.sequences.mark_used(holder)
        if answer.reuses:
            self.sequences.make_way_for(answer, holder)
        if isinstance(holder, KeptSequence) and holder.is_superseded_by(
            answer.tokens, answer.scope
        ):
            answer.sequence = self.sequences.take_over(holder)
            has_prefix = self.context.cut(answer.sequence, positions)
        elif (sequence := self.sequences.take()) is not None:
            answer.sequence = sequence
            has_prefix = False
            if holder and holder in self._holders():  # taking a sequence may have dropped it
                has_prefix = self.context.share(holder.sequence, sequence, positions)
        else:
            return False
        if has_prefix:
            answer.computed = length
        else:
            answer.computed = answer.shared = 0
        return True

    def _reserve(self, size: int) -> bool:
        """Grow to `size` tokens or to the capacity. Return False if there is no memory for that."""
        size = min(size, self.capacity)
        if size <= self.context.size:
            return True
        return self.context.reserve(size, min(self.capacity, max(size, 2 * self.context.size)))

    def _grow_or_drop_oldest(self, size: int) -> None:
        """What is kept is worth growing for only while there is memory to spare."""
        may_grow = self.context.size < self.capacity and self.context.has_memory_to_double()
        if not (may_grow and self._reserve(size)):
            self.sequences.drop_oldest()

    def _insist_on(self, size: int) -> None:
        """Grow for the sake of a lone answer, which nothing else could make room for."""
        self.context.insist_on(min(size, self.capacity), min(2 * size, self.capacity))

    def _fewest_cells_held(self) -> int:
        """Count the cells in use, supposing that every common prefix is held only once."""
        held = sorted(holder.tokens[: holder.computed] for holder in self._holders())
        return sum(map(len, held)) - sum(shared_length(*pair) for pair in pairwise(held))

    def _room_needed(self, newcomer: Answer) -> int:
        """Estimate the room for all. If that proves wrong, an answer is sent back to wait."""
        everyone = [*self.active, newcomer]
        wanted = sum(len(each.tokens) + each.tokens_left(_EXPECTED_TOKENS) for each in everyone)
        return wanted - sum(each.shared for each in everyone[1:])

    def _holders(self) -> list[_Holder]:
        return [*self.sequences.kept, *self.active]

    def _best_prefix(self, answer: Answer) -> _HeldPrefix:
        best = _HeldPrefix(None, 0)
        for holder in self._holders():
            length = self._shareable(holder, answer)
            if length > best.length:
                best = _HeldPrefix(holder, length)
        return best

    def _shareable(self, holder: _Holder, answer: Answer) -> int:
        length = min(_common_length(holder, answer), holder.computed)
        if self._shares_any_prefix or length in (0, holder.computed):
            return length
        if not self._model.rewinds:
            return 0
        window_start = max(0, answer.tiles.position(length) - self._model.sliding_window)
        return length if self.context.first_position(holder.sequence) <= window_start else 0

    def _will_share(self, other: Answer, answer: Answer, at_hand: int) -> bool:
        """Say whether `other` is about to read a prefix worth waiting for, and have it kept."""
        if other.generated:
            return False
        length = min(_common_length(other, answer), other.prompt_length)
        if not self._shares_any_prefix:
            length = min(length, self._expected_prefix(answer) or length)
        if length <= other.computed or length < at_hand + _WORTH_SHARING_TOKENS:
            return False
        if not self._shares_any_prefix:
            other.copy_at.add(length)
        return True

    def _expected_prefix(self, answer: Answer) -> int | None:
        """Return how much of the prompt the caller has said that later prompts will repeat."""
        if answer.reusable is None or answer.is_twin:  # the first of the twins sees to that
            return None
        if self._shares_any_prefix:
            return answer.reusable
        return answer.tiles.rounded_up(max(1, answer.reusable - _SEAM_TOKENS))

    def _plan_reuse(self, answer: Answer, common: int) -> None:
        """Choose where to copy and store the answer's state. Another holds `common` of it."""
        expected = self._expected_prefix(answer)
        if expected is not None:
            end = expected
        elif self._shares_any_prefix:
            end = len(answer.tokens)
        else:
            end = answer.tiles.rounded_up(len(answer.tokens) - _QUESTION_TOKENS)
        if self._cache and answer.store and not answer.scope:
            answer.stores_opening = prefix_cache.is_worth_storing(answer.opening, answer.computed)
            if not answer.continues and end - answer.computed >= prefix_cache.MIN_TOKENS:
                answer.store_at = end
        if not self._shares_any_prefix:
            places = [end, common] if expected is None else [end]
            if answer.stores_opening:
                places.append(answer.opening)
            answer.copy_at = {place for place in places if _is_worth_a_copy(answer, place)}

    def _worth_loading(self, answer: Answer, at_hand: int) -> list[StoredPrefix]:
        return [
            entry
            for entry in answer.on_disk
            if entry.beats(at_hand)
            and entry.length <= max(self.capacity, answer.limit)
            and (self._shares_any_prefix or entry.shared == entry.length)
            and entry.shared == answer.tiles.rounded_down(entry.shared)
        ]

    def _restore(self, answer: Answer) -> None:
        """Load the entry that passed the answer's check, if it is still the best start."""
        checked = answer.disk_check.result() if answer.disk_check else None
        entries = self._worth_loading(answer, answer.computed)
        entry = next((each for each in entries if each.path == checked), None)
        if entry is None:
            return
        self.context.clear(answer.sequence)
        answer.computed = answer.shared = 0
        self._clear_room(self._room_needed(answer) + max(0, entry.length - len(answer.tokens)))
        restored = self.context.restore(answer.sequence, entry.path, entry.length)
        if restored and self.context.cut(answer.sequence, answer.tiles.position(entry.shared)):
            answer.computed = entry.shared

    def _clear_room(self, size: int) -> None:
        """Make sure of `size` cells beside those kept. A load, unlike a batch, gets one try."""
        self._reserve(size)
        kept = self.sequences.kept
        while kept and size + sum(each.computed for each in kept) > self.context.size:
            self._grow_or_drop_oldest(self.context.size + 1)

    def _is_time_to_store(self, answer: Answer, length: int) -> bool:
        """A state that can be cut back is stored later, so as not to delay the first token."""
        return answer.computed >= (answer.prompt_length if self._shares_any_prefix else length)

    def _store_prefix(self, answer: Answer, length: int, origin: Origin) -> None:
        assert self._cache
        if length == answer.computed:
            self._cache.store(self.context, answer.sequence, answer.tokens[:length], origin)
            return
        spare = self.sequences.take()
        if spare is None:
            return
        if self.context.share(answer.sequence, spare, answer.tiles.position(length)):
            self._cache.store(self.context, spare, answer.tokens[:length], origin)
        self.sequences.give_back(spare)


def _common_length(holder: _Holder, answer: Answer) -> int:
    """Count the tokens that `answer` may take from `holder`: never its last, for the logits."""
    if not answer.reuses or answer.scope != holder.scope:
        return 0
    length = min(shared_length(holder.tokens, answer.tokens), len(answer.tokens) - 1)
    return answer.tiles.rounded_down(length)


def _longest_common(holders: list[_Holder] | list[Answer], answer: Answer) -> int:
    return max((_common_length(holder, answer) for holder in holders), default=0)


def _is_worth_a_copy(answer: Answer, length: int) -> bool:
    """A copy where the answer starts is free. Any other makes a batch stop short."""
    if length == answer.computed:
        return length > 0
    return length >= answer.computed + _WORTH_SHARING_TOKENS
