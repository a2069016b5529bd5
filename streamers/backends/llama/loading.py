"""Fits a model and its context into the memory that there is, on the GPUs or else on the CPU.

The layers that fit are counted from the tensors' sizes and a dry run of the context. When memory
runs short later, the context grows by less, and as a last resort layers leave the GPU for its sake.
"""

import logging
import re
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from ...errors import EngineError, StreamersError
from ...interrupt import in_background
from ..hardware import check_device, check_fits, memory
from ..models.names import CHAT_MEMORY, size_on_disk
from . import native
from .native import Gpu, LlamaModel, guarded

MARGIN_BYTES = 1 << 30
"""What is left free on each GPU, for its libraries and for other programs, as llama.cpp leaves."""
_LAYER_TENSOR = re.compile(r"blk\.(\d+)\.")
_INPUT_TENSORS = ("token_embd.", "per_layer_token_embd.")  # these always stay on the CPU
# llama.cpp's C API has no call for what a context would take, but its log has the figures.
_CACHE_LINE = re.compile(r"llama_\w+:(?:.*,)? size = +([\d.]+) MiB")
_COMPUTE_LINE = re.compile(r"\w+: +(?!CPU|\w+_Host)\S+ compute buffer size = +([\d.]+) MiB")
_SHARES_KEPT = (0.75, 0.5)  # of the layers, each time that they fail though they seemed to fit
# With less than this free, CUDA aborts when it needs a workspace, and Metal fails in mid-batch.
_RESERVE_BYTES = MARGIN_BYTES // 4
_MEMORY_TO_DOUBLE = 4  # times what a context holds: a copy, the new half, and as much to spare

log = logging.getLogger(__name__)


class ContextShape(NamedTuple):
    """Holds what decides how much memory a context takes."""

    tokens: int
    sequences: int
    batch: int


def layers_that_fit(path: Path, gpus: list[Gpu], shape: ContextShape) -> int:
    """Count layers as `gpu_layers` does: the output first, and then the others from the last."""
    cache_bytes, compute_bytes = context_bytes(path, gpus, shape)
    bytes_left = _budget(gpus) - compute_bytes
    output, blocks = _weights(path)
    costs = [output, *(block + cache_bytes // len(blocks) for block in reversed(blocks))]
    for count, cost in enumerate(costs):
        bytes_left -= cost
        if bytes_left < 0:
            return count
    return len(costs)


def context_bytes(path: Path, gpus: list[Gpu], shape: ContextShape) -> tuple[int, int]:
    """Return the bytes of the KV cache and states, and of the GPUs' compute buffers.

    They come from a dry run, which allocates nothing. If that fails, the real one will say why.
    """
    with suppress(StreamersError), native.recording_log() as lines:
        model = native.LlamaModel(path, gpus, without_weights=True)
        with closing(native.Context(model, shape.sequences, shape.batch, threads=1)) as context:
            context.grow(shape.tokens)
    return _bytes_logged(_CACHE_LINE, lines), _bytes_logged(_COMPUTE_LINE, lines)


def _budget(gpus: list[Gpu]) -> int:
    return sum(max(0, gpu.free_bytes() - MARGIN_BYTES) for gpu in gpus)


def _bytes_logged(pattern: re.Pattern[str], lines: list[str]) -> int:
    mebibytes = sum(float(found[1]) for line in lines if (found := pattern.match(line)))
    return int(mebibytes * (1 << 20))


def _weights(path: Path) -> tuple[int, list[int]]:
    """Return the bytes of the output layer, and of each of the others."""
    sizes = {tensor.name: tensor.size for tensor in native.tensors_of(path)}
    sizes.setdefault("output.weight", sizes.get("token_embd.weight", 0))  # tied, and so copied
    output = 0
    blocks: dict[int, int] = {}
    for name, size in sizes.items():
        if found := _LAYER_TENSOR.match(name):
            index = int(found[1])
            blocks[index] = blocks.get(index, 0) + size
        elif not name.startswith(_INPUT_TENSORS):
            output += size
    return output, [blocks[index] for index in sorted(blocks)]


def choose_gpus(device: str) -> list[Gpu]:
    """Return the GPUs that `device` stands for, which for the CPU are none."""
    check_device(device)
    if device == "cpu":
        return []
    found = native.gpus()
    if device != "auto":
        found = [gpu for gpu in found if gpu.is_for(device)]
        if not found:
            advice = f"In streamgen's folder, run: make install GPU={device}"
            if device == "metal":
                advice = "The default build has Metal on Apple silicon."
            raise StreamersError(
                f"llama.cpp finds no {device} device. Choose the device cpu, or build for it.\n"
                + advice
            )
    discrete = [gpu for gpu in found if not gpu.integrated]
    return discrete or found  # an integrated GPU would only slow a discrete one


class LoadedModel:
    """Holds a model, and moves its layers off the GPUs when they prove too small.

    With `layers` of None, as many go on the GPUs as fit beside a context of the `planned` shape.
    Unless it `may_use_cpu`, at least one stays there. For `serving`, see `native.should_repack`.
    """

    def __init__(
        self,
        path: Path,
        gpus: list[Gpu],
        layers: int | None,
        may_use_cpu: bool,
        planned: ContextShape,
        serving: bool = False,
    ) -> None:
        self._path = path
        self._serving = serving
        self._gpus = gpus if layers != 0 else []
        self._chooses_layers = layers is None
        self._layers = native.ALL_LAYERS if layers is None else layers
        self._fewest_layers = 0 if may_use_cpu else 1
        self._shares_kept = iter(_SHARES_KEPT)
        self._weights: LlamaModel | None = None
        if self._gpus:
            loading = in_background(lambda: self._load_on_gpus(planned))
        else:
            loading = in_background(self.weights)
        from .templates import chat_encoder  # noqa: F401  Jinja loads while the weights do

        self.model = loading.result()
        """Has the vocabulary and the settings. With a GPU it has no weights, since those may have
        to be freed while other threads are using the vocabulary."""
        if not self.model.generates:
            raise StreamersError(f"{path} is not a model that generates text. Use a chat model.")

    @property
    def gpu_names(self) -> list[str]:
        return [gpu.name for gpu in self._gpus]

    def weights(self) -> LlamaModel:
        """Return the model to compute with, which is loaded if need be."""
        if self._weights is None:
            if all(gpu.shares_memory for gpu in self._gpus):  # or there is none
                check_fits(self._path, size_on_disk(self._path), others=CHAT_MEMORY)
            repack = native.should_repack(self._path, self._serving)
            self._weights = LlamaModel(self._path, self._gpus, self._layers, repack=repack)
        return self._weights

    def load_projector(self, path: Path, threads: int, batch: int) -> native.Projector:
        """It goes on the first GPU if that has room for it, and as much again to work in."""
        needed = 2 * size_on_disk(path) + MARGIN_BYTES
        if self._gpus and (gpu := self._gpus[0]).free_bytes() > needed:
            return guarded(lambda: native.Projector(path, self.model, threads, batch, gpu))
        return native.Projector(path, self.model, threads, batch)

    def free_gpu_bytes(self) -> int | None:
        """Return the memory that is left on the model's GPUs, or None if it is on the CPU."""
        return sum(gpu.free_bytes() for gpu in self._gpus) if self._gpus else None

    def is_crowded(self) -> bool:
        """Say whether the GPUs are too full to be safe. Layers that were asked for never are."""
        if not (self._chooses_layers and self.can_retreat()):
            return False
        return sum(gpu.free_bytes() for gpu in self._gpus) < _RESERVE_BYTES

    def can_retreat(self) -> bool:
        if not self._gpus:
            return False
        return self._fewest_layers == 0 or (self._chooses_layers and self._layers != 1)

    def retreat(self, reason: str, shape: ContextShape) -> None:
        """Load the model with fewer layers on the GPUs. No context may still be using it."""
        self.free_gpu()
        self._layers = self._fewer_layers(shape)
        self._load(reason, shape)

    def free_gpu(self) -> None:
        """Free any weights on the GPUs. Metal aborts a program that ends without doing so."""
        if self._gpus and self._weights:
            self._weights.free()
            self._weights = None

    def _load_on_gpus(self, planned: ContextShape) -> LlamaModel:
        self._outline = in_background(lambda: LlamaModel(self._path, without_weights=True))

        def load() -> None:
            if self._chooses_layers:
                self._choose_layers(planned)
            self._load("too little memory is free", planned)

        guarded(load)
        return self._outline.result()

    def _choose_layers(self, planned: ContextShape) -> None:
        roomy = [gpu for gpu in self._gpus if gpu.free_bytes() > MARGIN_BYTES]
        self._gpus = roomy or self._gpus
        # Weights that fit twice over need no time spent on measuring.
        if 2 * size_on_disk(self._path) > _budget(self._gpus):
            tokens = min(planned.tokens, self._outline.result().trained_length)
            fitting = layers_that_fit(self._path, self._gpus, planned._replace(tokens=tokens))
            self._layers = max(self._fewest_layers, fitting)

    def _fewer_layers(self, shape: ContextShape) -> int:
        if not self._chooses_layers:
            return 0
        current = self._layers
        if current == native.ALL_LAYERS:
            current = self._outline.result().layers
        fitting = layers_that_fit(self._path, self._gpus, shape)
        if fitting >= current:
            fitting = int(current * next(self._shares_kept, 0))
        return max(self._fewest_layers, fitting)

    def _load(self, reason: str, shape: ContextShape) -> None:
        """Load the weights, and say so if the GPUs lack some. `reason` is why they would."""
        if self._layers == 0:
            self._gpus = []
        try:
            total = self.weights().layers
        except StreamersError as error:
            self._outline.result()  # this raises if the file is at fault
            problem = str(error).split("\n")[0]
            if self.can_retreat():
                self.retreat(problem, shape)
                return
            if self._gpus:
                raise StreamersError(f"{problem}\nPut fewer layers on the GPU.") from error
            raise
        if not self._gpus:
            log.warning("using the CPU, because on the GPU: %s", reason)
        elif self._chooses_layers and 0 < self._layers < total:
            log.warning(
                "%d of the model's %d layers fit on the GPU. The rest run on the CPU, more slowly.",
                self._layers,
                total,
            )


class GrowingContext(native.Context):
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
        while native.rounded_size(sizes[-1]) > native.rounded_size(needed):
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
