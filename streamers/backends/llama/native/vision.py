"""Splits pictures into tiles and encodes them with a model's projector, through llama.cpp's mtmd.

A tile is what the projector encodes at once: a whole picture for some models, a part for others.
"""

import ctypes
import itertools
import os
import threading
import weakref
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from ....errors import EngineError, StreamersError
from . import library
from .context import Context
from .library import Gpu, llama
from .model import LlamaModel

_NODES_BETWEEN_CHECKS = 32  # about one layer of the encoder


@cache
def _mtmd() -> Any:
    try:
        mtmd = library.load_bindings("mtmd_cpp")
    except (FileNotFoundError, RuntimeError) as error:  # it is missing, or from another build
        raise StreamersError(
            "this build of llama.cpp has no libmtmd, which reads pictures.\n"
            "Run `make install` in streamgen's folder, or install it again with no cache."
        ) from error
    mtmd.mtmd_helper_log_set(library.on_log, None)
    return mtmd


def _unusable(projector: Path, reason: str) -> StreamersError:
    return StreamersError(
        f"can't use the projector {projector}: {reason}.\n"
        "Put the whole mmproj file that was published with this model beside it."
    )


class RawTile:
    """Holds a tile's pixels as the projector wants them, or only its shape."""

    def __init__(self, chunk: int) -> None:
        mtmd = _mtmd()
        self.chunk = chunk
        weakref.finalize(self, mtmd.mtmd_input_chunk_free, chunk).atexit = False
        self.tokens: int = mtmd.mtmd_input_chunk_get_n_tokens(chunk)
        self.positions: int = mtmd.mtmd_input_chunk_get_n_pos(chunk)
        """Fewer than `tokens` with M-RoPE, which gives each token a row and a column instead."""

    @property
    def depth(self) -> int:
        """The fourth coordinate of its tokens, in which Hunyuan has the picture's number."""
        mtmd = _mtmd()
        tokens = mtmd.mtmd_input_chunk_get_tokens_image(self.chunk)
        return int(mtmd.mtmd_image_tokens_get_decoder_pos(tokens, 0, self.tokens // 2).z)


class _Canceller:
    """Has ggml pause after every few nodes of a graph, and give up if that is wanted."""

    def __init__(self) -> None:
        self.is_cancelled: Callable[[], bool] = lambda: False
        self._nodes = itertools.count(1)
        self.callback = llama.ggml_backend_sched_eval_callback(self._on_node)

    def _on_node(self, _tensor: int, asks_whether_to_pause: bool, _data: int) -> bool:
        if asks_whether_to_pause:
            return next(self._nodes) % _NODES_BETWEEN_CHECKS == 0
        return not self.is_cancelled()


class Projector:
    """Holds a loaded projector. Any thread may `split`, and only the context's may do the rest.

    `batch` is the most tokens that the model's context computes at once.
    """

    def __init__(
        self, path: Path, model: LlamaModel, threads: int, batch: int, gpu: Gpu | None = None
    ) -> None:
        self.path = path
        self._mtmd = mtmd = _mtmd()
        self._model = model  # mtmd goes on using its vocabulary
        self._canceller = _Canceller()
        self._freeing = threading.Lock()
        params = mtmd.mtmd_context_params_default()
        params.use_gpu = gpu is not None
        params.device = gpu.handle if gpu else None
        params.n_threads = threads
        params.print_timings = params.warmup = False
        params.cb_eval = self._canceller.callback
        self._load(params)
        self._most_tokens: int | None = None
        if mtmd.mtmd_decode_use_non_causal(self._pointer, None):  # a tile can't span two batches
            self.free()
            params.image_max_tokens = self._most_tokens = batch
            self._load(params)

    def _load(self, params: Any) -> None:
        mtmd = self._mtmd
        library.capture_log()
        self._pointer = mtmd.mtmd_init_from_file(
            os.fsencode(self.path), self._model.pointer, params
        )
        if not self._pointer:
            raise _unusable(self.path, library.reason().removeprefix("error: "))
        self._free = weakref.finalize(self, mtmd.mtmd_free, self._pointer)
        self._free.atexit = False
        if not mtmd.mtmd_support_vision(self._pointer):
            self.free()
            raise _unusable(self.path, "it is for sound")

    def free(self) -> None:
        with self._freeing:
            self._free()

    def numbers_pictures(self, size: tuple[int, int]) -> bool:
        """Say whether a prompt's second picture of this size is marked otherwise than its first."""
        pieces = self.split(size, copies=2)
        marks = [piece.depth if isinstance(piece, RawTile) else piece for piece in pieces]
        half = len(marks) // 2
        return marks[:half] != marks[half:]

    def split(
        self, size: tuple[int, int], rgb: bytes | None = None, copies: int = 1
    ) -> list[int | RawTile]:
        """Return a picture's tiles among the tokens that mark them. Without `rgb` it is quick."""
        mtmd = self._mtmd
        marker = mtmd.mtmd_default_marker() * copies
        text = mtmd.mtmd_input_text(marker, len(marker), False, True)
        pixels = ctypes.cast(ctypes.c_char_p(rgb), ctypes.POINTER(ctypes.c_uint8))
        bitmap = mtmd.mtmd_bitmap_init(*size, pixels)
        bitmaps = (ctypes.c_void_p * copies)(*[bitmap] * copies)
        chunks = mtmd.mtmd_input_chunks_init()
        library.forget_errors()
        try:
            with self._freeing:
                if not self._free.alive:
                    raise StreamersError("this Generator is closed")
                failed = mtmd.mtmd_tokenize(self._pointer, chunks, text, bitmaps, copies)
            if failed:
                raise StreamersError(f"the model can't take this picture: {library.reason()}")
            pieces = []
            for index in range(mtmd.mtmd_input_chunks_size(chunks)):
                pieces += self._pieces_of(mtmd.mtmd_input_chunks_get(chunks, index))
            return pieces
        finally:
            mtmd.mtmd_input_chunks_free(chunks)
            mtmd.mtmd_bitmap_free(bitmap)

    def _pieces_of(self, chunk: int) -> list[int | RawTile]:
        mtmd = self._mtmd
        if mtmd.mtmd_input_chunk_get_type(chunk) == mtmd.MTMD_INPUT_CHUNK_TYPE_TEXT:
            count = ctypes.c_size_t()
            tokens = mtmd.mtmd_input_chunk_get_tokens_text(chunk, ctypes.byref(count))
            if llama.LLAMA_TOKEN_NULL in tokens[: count.value]:
                raise _unusable(self.path, "the model lacks the tokens that mark its pictures")
            return list(tokens[: count.value])
        tile = RawTile(mtmd.mtmd_input_chunk_copy(chunk))
        if self._most_tokens and tile.tokens > self._most_tokens:
            raise StreamersError(
                f"this model must read a picture's {tile.tokens} tokens at once, and a batch "
                f"holds {self._most_tokens}. Use a smaller picture, or another model."
            )
        return [tile]

    def encode(self, tile: RawTile, is_cancelled: Callable[[], bool]) -> "EncodedTile | None":
        """Run the encoder, which is slow. Return None if it was cancelled meanwhile."""
        mtmd = self._mtmd
        self._canceller.is_cancelled = is_cancelled
        library.forget_errors()
        failed = mtmd.mtmd_encode_chunk(self._pointer, tile.chunk)
        self._canceller.is_cancelled = lambda: False  # it would keep a prompt in memory
        if is_cancelled():
            return None
        if failed:
            raise EngineError(f"llama.cpp failed to encode a picture: {library.reason()}")
        rows = (
            ctypes.c_float * (tile.tokens * llama.llama_model_n_embd_inp(self._model.pointer))
        )()
        ctypes.memmove(rows, mtmd.mtmd_get_output_embd(self._pointer), ctypes.sizeof(rows))
        shape = RawTile(mtmd.mtmd_input_chunk_get_placeholder(tile.chunk))
        return EncodedTile(self, shape, rows)


class EncodedTile:
    """Holds the embeddings that a model reads in the place of a tile's tokens."""

    def __init__(
        self, projector: Projector, shape: RawTile, rows: "ctypes.Array[ctypes.c_float]"
    ) -> None:
        self.bytes = ctypes.sizeof(rows)
        self._projector = projector
        self._shape = shape
        self._rows = rows

    def decode(self, context: Context, sequence: int, position: int) -> bool:
        """Add it to a sequence. Return False if the room ran out, perhaps after a part of it."""
        mtmd = _mtmd()
        library.forget_errors()
        status = mtmd.mtmd_helper_decode_image_chunk(
            self._projector._pointer,
            context.pointer,
            self._shape.chunk,
            self._rows,
            position,
            sequence,
            min(context.batch, context.size),
            ctypes.byref(llama.llama_pos()),  # for the position after it
            mtmd.mtmd_helper_post_decode_callback(),
            None,
        )
        return context.had_room(status)
