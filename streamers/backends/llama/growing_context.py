"""Decides how a context grows when memory is short, and when layers leave the GPU for its sake."""

from ...errors import EngineError
from ..hardware import memory
from .loading import ContextShape, LoadedModel
from .native import api

_MEMORY_TO_DOUBLE = 4  # times what a context holds: a copy, the new half, and as much to spare


class GrowingContext(api.Context):
    """Is a context that keeps what it holds when it can't grow.

    A try copies all of that, so after one has failed no more are made until `allow_tries`.
    """

    def __init__(self, loaded: LoadedModel, sequences: int, batch: int, threads: int) -> None:
        super().__init__(loaded.weights(), sequences, batch, threads)
        self._loaded = loaded
        self._was_refused = False

    def allow_tries(self) -> None:
        self._was_refused = False

    def reserve(self, needed: int, wanted: int) -> bool:
        """Grow to `wanted` tokens, or failing that to at least `needed`. Say whether it did."""
        sizes = [wanted]
        while api.rounded_size(sizes[-1]) > api.rounded_size(needed):
            sizes.append((needed + sizes[-1]) // 2)
        return self._grow_to_first_that_fits([(size, self.sequences) for size in sizes])

    def add_sequences(self, wanted: int) -> bool:
        """Grow to `wanted` sequences, or failing that by one. Say whether it did."""
        counts = sorted({wanted, self.sequences + 1}, reverse=True)
        return self._grow_to_first_that_fits([(self.size, count) for count in counts])

    def insist_on(self, needed: int, wanted: int) -> None:
        """Grow to `needed` tokens, or raise. Any layers that must go make room for `wanted`."""
        while problem := self._try(needed, self.sequences):
            if not self._loaded.can_retreat():
                raise EngineError(f"{problem}.\nChoose a smaller context.")
            self.put_aside()
            self._loaded.retreat(problem, ContextShape(wanted, self.sequences, self.batch))
            self.model = self._loaded.weights()
        self.allow_tries()

    def retreat_after_failure(self, reason: str) -> bool:
        """Drop all that is held, and move layers off the GPU. Say whether any could move."""
        if not self._loaded.can_retreat():
            return False
        shape = ContextShape(self.size, self.sequences, self.batch)
        self.free()
        self._loaded.retreat(reason, shape)
        return True

    def has_memory_to_double(self) -> bool:
        """Say whether a context that is full could double, and leave memory to spare."""
        free = memory().free
        if (free_on_gpus := self._loaded.free_gpu_bytes()) is not None:
            free = min(free, free_on_gpus)
        return _MEMORY_TO_DOUBLE * self.bytes_held() < free

    def _grow_to_first_that_fits(self, shapes: list[tuple[int, int]]) -> bool:
        if self._was_refused:
            return False
        size, sequences = self.size, self.sequences
        for shape in shapes:
            if not self._try(*shape):
                return True
        self._was_refused = True
        if size:
            self._go_back_to(size, sequences)
        else:
            self.free()
        return False

    def _go_back_to(self, size: int, sequences: int) -> None:
        try:
            self.grow(size, sequences)
        except EngineError:  # another program has taken the memory meanwhile
            self.sequences = sequences
            self.insist_on(size, size)

    def _try(self, size: int, sequences: int) -> str | None:
        """Grow, or return why not. Metal allocates more than it has, so what is left counts."""
        try:
            self.grow(size, sequences)
        except EngineError as error:
            return str(error)
        if self._loaded.is_crowded():
            return f"a context of {self.size} tokens leaves too little memory"
        return None
