"""Holds one answer in the making: its state, what guides its tokens, and its reports."""

from collections import deque
from concurrent.futures import Future
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path
from queue import SimpleQueue

from ...events import FinishReason
from ...filters.thinking import ThinkingSplitter
from ...streaming_decoder import StreamingDecoder
from ..models.stored_prompts import Origin
from .native import GgufTokenizer, Logits, Sampler, TokenScore
from .prefix_cache import StoredPrefix
from .tiles import Tiles

_MATCH_TOKENS = 3
MAX_DRAFT = 15
_SHORT_DRAFT = 3  # with K-quants on x86, a batch of 8 tokens takes as long as one of 16
_STREAK_FOR_MAX_DRAFT = 8
_MAX_PAUSE = 32


class Drafter:
    """Guesses one answer's next tokens, by finding its last few earlier in its text.

    This is speculative decoding by prompt look-up. The model checks the guesses in one batch, and
    a guess stands only if the sampler picks it, so the output's distribution is unchanged. A wrong
    guess wastes time, so drafts start short, grow while they hold, and pause when they miss.
    """

    def __init__(self) -> None:
        self._after: dict[tuple[int, ...], int] = {}  # where each n-gram's latest sequel starts
        self._indexed = _MATCH_TOKENS
        self._source: int | None = None  # where the text that is being copied goes on
        self._streak = 0  # tokens in a row that it has foretold, drafted or not
        self._streak_needed = 1
        self._seen = 0

    def guess(self, tokens: list[int], limit: int) -> list[int]:
        """Return up to `limit` tokens that may follow `tokens`, which only ever grows."""
        self._follow(tokens)
        self._index(tokens)
        if self._source is None:
            self._source = self._after.get(tuple(tokens[-_MATCH_TOKENS:]))
        if self._source is None or self._streak < self._streak_needed:
            return []
        length = min(limit, _SHORT_DRAFT if self._streak < _STREAK_FOR_MAX_DRAFT else MAX_DRAFT)
        copied = tokens[self._source : self._source + length]
        return list(takewhile(lambda token: token >= 0, copied))  # a picture can't be said

    def report(self, drafted: int, accepted: int) -> None:
        """Draft sooner after a guess that mostly held, and later after one that missed early."""
        if accepted * 2 >= drafted:
            self._streak_needed = max(1, self._streak_needed - 1)
        elif self._streak + accepted < MAX_DRAFT:
            self._streak_needed = min(_MAX_PAUSE, self._streak_needed + 2)

    def _follow(self, tokens: list[int]) -> None:
        """Move along the copied text for as long as the new tokens agree with it."""
        if self._source is not None:
            for token in tokens[self._seen :]:
                if tokens[self._source] != token:
                    self._source = None
                    self._streak = 0
                    break
                self._source += 1
                self._streak += 1
        self._seen = len(tokens)

    def _index(self, tokens: list[int]) -> None:
        for end in range(self._indexed, len(tokens)):
            self._after[tuple(tokens[end - _MATCH_TOKENS : end])] = end
        self._indexed = max(self._indexed, len(tokens))


class Constraint:
    """Limits an answer's tokens. This one allows all, and each kind overrides what it needs."""

    def mask(self, logits: Logits) -> int | None:
        """Rule out, in place, the tokens that can't come next, or return the one that must."""
        return None

    def accept(self, token_id: int) -> None:
        """Move on past the token that was chosen."""

    @property
    def is_complete(self) -> bool:
        """Whether nothing more can follow."""
        return False

    def certain_tokens(self) -> list[int]:
        """Return tokens that are known to come next, which can then be computed in one batch."""
        return []


class ThinkingBudget:
    """Counts one answer's thinking tokens, and then forces the tokens that end the thinking.

    It decodes the text itself, because the engine's thread runs ahead of the caller's streamer.
    """

    def __init__(self, tokens: int, splitter: ThinkingSplitter, tokenizer: GgufTokenizer) -> None:
        self._left = tokens
        self._splitter = splitter
        self._tokenizer = tokenizer
        self._decoder = StreamingDecoder(tokenizer)
        self._closing: deque[int] = deque()
        self._started = False

    def forced(self, tokens: list[int]) -> int | None:
        """Return the next token, or None if it is free. Call it once before each choice."""
        if self._started:
            self._splitter.feed(self._decoder.add_token(tokens[-1]) or "")
            self._left -= self._splitter.take_tokens()
        self._started = True
        if self._left <= 0 and not self._closing and not self._decoder.has_pending:
            self._closing += self._tokenizer.encode_continuation(self._splitter.way_out())
        return self._closing.popleft() if self._closing else None


@dataclass(slots=True)
class Started:
    """Reports that the answer has entered the pool, with this much of its prompt already there."""

    cached_tokens: int


@dataclass(slots=True)
class PromptRead:
    """Reports that this many more tokens of the prompt have been computed."""

    count: int


@dataclass(slots=True)
class Scored:
    """Reports how likely the next token was, and which tokens were likeliest."""

    chosen: TokenScore
    top: list[TokenScore]


@dataclass(slots=True)
class Generated:
    """Reports the answer's next token."""

    token: int


@dataclass(slots=True)
class Finished:
    """Reports that the answer has ended, and why."""

    reason: FinishReason


Ending = Finished | Exception
Report = Started | PromptRead | Scored | Generated | Ending


@dataclass(eq=False)
class Answer:
    """Holds one sequence of tokens while the engine works on it.

    Once it is submitted, the caller's thread only reads `reports` and sets `cancelled`.
    """

    # What to generate.
    tokens: list[int]
    """The prompt, then what has been generated."""
    max_tokens: int | None
    sampler: Sampler
    limit: int
    """The most that `tokens` may grow to."""
    constraint: Constraint | None = None
    drafter: Drafter | None = None
    budget: ThinkingBudget | None = None
    script: list[int] | None = None
    """The tokens that it must say, so that they can be scored."""
    logprobs: int | None = None
    tiles: Tiles = field(default_factory=Tiles)

    # What it may share. The first four are the request's fields.
    continues: bool = False
    scope: str = ""
    store: bool = True
    exclusive: bool = False
    reuses: bool = True
    """Whether it may start from a remembered prefix, and leave one behind."""
    reusable: int | None = None
    """How many tokens of the prompt later requests will repeat, if not all."""
    opening: int = 0
    """How many tokens of the prompt the template would put before any question."""
    is_twin: bool = False
    """Whether the answer before it has the very same prompt, as a request's choices do."""
    on_disk: list[StoredPrefix] = field(default_factory=list)
    """The entries of the disk cache that start as its prompt does, the best first."""
    origin: Origin = field(default_factory=Origin)

    reports: "SimpleQueue[Report]" = field(default_factory=SimpleQueue)
    cancelled: bool = False

    # Where it stands in the pool.
    disk_check: "Future[Path | None] | None" = None
    """Gives the first entry worth loading whose checksum is right."""
    sequence: int = -1
    computed: int = 0
    """How many of `tokens` the context holds."""
    started_at: int = 0
    """How many of those it took from another, or loaded, when it entered."""
    shared: int = 0
    """How many it holds together with another answer."""
    reported: int | None = None
    """How much of the prompt the caller knows to be cached or read."""
    copy_at: set[int] = field(default_factory=set)
    """The lengths at which a copy of its state is kept, where that can't be cut back later."""
    store_at: int | None = None
    """The length at which its state goes to the disk cache."""
    stores_opening: bool = False

    def __post_init__(self) -> None:
        self.prompt_length = len(self.tokens)

    @property
    def generated(self) -> int:
        return len(self.tokens) - self.prompt_length

    @property
    def unread(self) -> int:
        return len(self.tokens) - self.computed

    @property
    def position(self) -> int:
        """That of the first token which the context does not hold."""
        return self.tiles.position(self.computed)

    @property
    def awaits_disk(self) -> bool:
        return self.disk_check is not None and not self.disk_check.done()

    def tokens_left(self, at_most: int) -> int:
        """Return how many more tokens `max_tokens` allows, up to `at_most`."""
        if self.max_tokens is None:
            return at_most
        return min(at_most, self.max_tokens - self.generated)

    def report_reading(self) -> None:
        """Tell the caller how far the prompt has been read. Reading it again counts for nothing."""
        done = min(self.computed, self.prompt_length)
        if self.reported is None:
            self.reports.put(Started(done))
            self.reported = done
        elif done > self.reported:
            self.reports.put(PromptRead(done - self.reported))
            self.reported = done
