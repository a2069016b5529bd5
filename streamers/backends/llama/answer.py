"""Defines the state of one answer in the making, and the reports that the engine sends about it."""

from concurrent.futures import Future
from dataclasses import dataclass, field
from pathlib import Path
from queue import SimpleQueue
from typing import TYPE_CHECKING, NamedTuple

from ...events import FinishReason
from ..libllama.native import Sampler
from ..models.stored_prompts import Origin
from .drafts import Drafter
from .prefix_cache import StoredPrefix
from .thinking_budget import ThinkingBudget

if TYPE_CHECKING:
    from .constraints import Constraint


@dataclass(slots=True)
class Started:
    """Reports that the answer has entered the pool, with this much of its prompt already there."""

    cached_tokens: int


@dataclass(slots=True)
class PromptRead:
    """Reports that this many more tokens of the prompt have been computed."""

    count: int


class TokenScore(NamedTuple):
    """Pairs a token with its log-probability."""

    token: int
    logprob: float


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


@dataclass(slots=True)
class Failed:
    """Reports the error that ended the answer."""

    error: Exception


Ending = Finished | Failed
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
    constraint: "Constraint | None" = None
    drafter: Drafter | None = None
    budget: ThinkingBudget | None = None
    script: list[int] | None = None
    """The tokens that it must say, so that they can be scored."""
    logprobs: int | None = None

    # What it may share. The first four are the request's fields.
    continues: bool = False
    scope: str = ""
    store: bool = True
    exclusive: bool = False
    reuses: bool = True
    """Whether it may start from a remembered prefix, and leave one behind."""
    reusable: int | None = None
    """How many tokens of the prompt later requests will repeat, if not all."""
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
    """How many of those it was lent, or loaded, when it entered."""
    shared: int = 0
    """How many it holds together with another answer."""
    reported: int | None = None
    """How much of the prompt the caller knows to be cached or read."""
    copy_at: set[int] = field(default_factory=set)
    """The lengths at which a copy of its state is kept, where that can't be cut back later."""
    store_at: int | None = None
    """The length at which its state goes to the disk cache."""

    def __post_init__(self) -> None:
        self.prompt_length = len(self.tokens)

    @property
    def generated(self) -> int:
        return len(self.tokens) - self.prompt_length

    @property
    def unread(self) -> int:
        return len(self.tokens) - self.computed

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
