"""Hands out the context's sequences, and keeps finished ones in memory for later prompts.

A context sets aside any recurrent state or sliding window for each of its sequences, so it may
start with few and get more. Whichever of them no answer is using can keep something, until it or
its room is needed, or a later turn supersedes it.
"""

from dataclasses import dataclass

from ..models.stored_prompts import Origin
from .answer import Answer
from .loading import GrowingContext
from .prefix_cache import PrefixCache, shared_length


@dataclass(eq=False)
class KeptSequence:
    """Describes a sequence that no answer is using, but that a later prompt may start from."""

    sequence: int
    tokens: list[int]
    scope: str
    reusable: int
    """How many of the tokens later prompts are expected to repeat."""
    is_copy: bool
    """Whether it was copied partway through a prompt, and is not what an answer left."""
    in_conversation: bool
    must_store: bool
    """Whether to write it to the disk cache before it is dropped, for a conversation's sake."""
    origin: Origin
    idle_tokens: int = 0
    """How many tokens other answers have computed since it was last of use."""

    @property
    def computed(self) -> int:
        return len(self.tokens)

    def is_covered_by(self, tokens: list[int], scope: str) -> bool:
        """Say whether `tokens` start with all of this that is expected to be repeated."""
        return scope == self.scope and shared_length(self.tokens, tokens) >= self.reusable

    def is_superseded_by(self, tokens: list[int], scope: str) -> bool:
        """Say whether this is a conversation's earlier turn, or a job's earlier row."""
        return not self.is_copy and self.is_covered_by(tokens, scope)


class Sequences:
    """Knows which sequences are free and which are kept. The one unused for longest goes first."""

    def __init__(
        self, context: GrowingContext, most: int, cache: PrefixCache | None, can_cut: bool
    ) -> None:
        self.kept: list[KeptSequence] = []
        self._free = list(range(context.sequences))
        self._most = most
        self._context = context
        self._cache = cache
        self._can_cut = can_cut

    def take(self) -> int | None:
        """Return an empty sequence, or None if all are active and there is no memory for more."""
        if not self._free and (not self.kept or self._is_worth_adding_more()):
            self.add_more()
        if not self._free and self.kept:
            self.drop_oldest()
        return self._free.pop(0) if self._free else None  # the lowest, as neighbours batch best

    def take_over(self, kept: KeptSequence) -> int:
        """Stop keeping a sequence, and return it with all that it holds."""
        if self._cache and kept.must_store and not kept.scope:
            self._cache.store(
                self._context, kept.sequence, kept.tokens, kept.origin, replaces=self._can_cut
            )
        self.kept.remove(kept)
        return kept.sequence

    def add_more(self) -> bool:
        """Double the context's sequences, as far as the limit and memory allow."""
        count = self._context.sequences
        if count >= self._most or not self._context.add_sequences(min(2 * count, self._most)):
            return False
        self._free += range(count, self._context.sequences)
        return True

    def give_back(self, sequence: int) -> None:
        self._context.clear(sequence)
        self._free = sorted([*self._free, sequence])

    def mark_used(self, kept: KeptSequence) -> None:
        kept.idle_tokens = 0
        self.kept.remove(kept)
        self.kept.append(kept)

    def age(self, tokens: int, limit: int) -> None:
        """Count the `tokens` that an answer computed, and drop what has sat through `limit`."""
        for kept in list(self.kept):
            kept.idle_tokens += tokens
            if kept.idle_tokens > limit:
                self._drop(kept)

    def keep_finished(self, answer: Answer) -> None:
        """Take over the sequence of an answer that has ended."""
        tokens = answer.tokens[: answer.computed]
        self._drop_superseded(tokens, answer.scope)
        reusable = answer.prompt_length if answer.reusable is None else answer.reusable
        self._keep(answer, answer.sequence, tokens, min(reusable, len(tokens)), is_copy=False)

    def keep_copy(self, answer: Answer) -> None:
        """Keep the answer's present state in another sequence, which never advances."""
        tokens = answer.tokens[: answer.computed]
        for kept in list(self.kept):
            if not (kept.is_copy and kept.is_covered_by(tokens, answer.scope)):
                continue
            if kept.tokens == tokens:
                if answer.continues and answer.store:
                    kept.must_store = True
                    kept.origin = answer.origin
                return
            if kept.in_conversation and answer.continues:  # a copy from an earlier turn
                self._drop(kept)
        if not self._free:
            self._drop_passed_copies(answer)
        sequence = self.take()
        if sequence is None:
            return
        if self._copy(answer.sequence, sequence, len(tokens)):
            self._keep(answer, sequence, tokens, len(tokens), is_copy=True)
        else:
            self.give_back(sequence)

    def make_way_for(self, answer: Answer, holder: object) -> None:
        """Drop what an entering answer makes needless, but for the `holder` of its prefix."""
        if answer.continues:
            for kept in self.kept:
                if kept.is_covered_by(answer.tokens, answer.scope):
                    kept.must_store = False  # this turn will be stored in its place
        self._drop_superseded(answer.tokens, answer.scope, holder)

    def drop_oldest(self) -> None:
        self._drop(self.kept[0])

    def drop_all(self) -> None:
        while self.kept:
            self.drop_oldest()

    def _keep(
        self, answer: Answer, sequence: int, tokens: list[int], reusable: int, is_copy: bool
    ) -> None:
        self.kept.append(
            KeptSequence(
                sequence,
                tokens,
                answer.scope,
                reusable,
                is_copy,
                in_conversation=answer.continues,
                must_store=answer.continues and answer.store,
                origin=answer.origin,
            )
        )

    def _is_worth_adding_more(self) -> bool:
        return self._context.sequences < self._most and self._context.has_memory_to_double()

    def _copy(self, source: int, target: int, length: int) -> bool:
        """Share a sequence. A sliding window can't move on over shared cells, so that is copied."""
        context = self._context
        if not context.share(source, target, length):
            return False
        window = context.model.sliding_window
        has_room = 2 * window <= max(length, context.size - context.batch)
        if not (context.model.shares_in_place and 0 < window < length and has_room):
            return True
        return context.separate_window(target) or context.share(source, target, length)

    def _drop_passed_copies(self, answer: Answer) -> None:
        """Drop the copies that the answer started beyond, as each turn from a client leaves one.

        The shortest stays, since it may be a system prompt that other conversations have too.
        """
        start = answer.tokens[: max(0, answer.started_at - 1)]
        passed = [
            kept for kept in self.kept if kept.is_copy and kept.is_covered_by(start, answer.scope)
        ]
        for kept in sorted(passed, key=lambda each: each.computed)[1:]:
            self._drop(kept)

    def _drop_superseded(self, tokens: list[int], scope: str, spared: object = None) -> None:
        """Drop a conversation's earlier turn or a job's earlier row, which only slow attention."""
        for kept in list(self.kept):
            if kept is not spared and kept.is_superseded_by(tokens, scope):
                self._drop(kept)

    def _drop(self, kept: KeptSequence) -> None:
        self.give_back(self.take_over(kept))
