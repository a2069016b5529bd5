"""Turns a prompt's pictures into ids, and later into embeddings, doing neither twice.

The ids need only a picture's size and a digest of its pixels. Encoding is slow, so it is left until
the engine comes to a tile that no cached prefix has.
"""

import hashlib
import threading
from array import array
from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from ...chat.messages import Picture
from ...errors import NoVisionError, StreamersError
from ..models.projectors import VISION_MODELS, projector_beside
from .native import EncodedTile, Projector, RawTile
from .tiles import Tile, Tiles

if TYPE_CHECKING:
    from PIL.Image import Image

MAX_TILE_TOKENS = 1536
"""A larger picture is shrunk, since the time to encode a tile grows with the square of this."""
MAX_ASPECT_RATIO = 200
_NEVER_SHRUNK_PIXELS = 1_000_000  # some models make as many tokens of a picture of any size
_SHRINK_STEP = 0.95
_REMEMBERED_LAYOUTS = 256
_REMEMBERED_EMBEDDING_BYTES = 256 << 20
_SIGN_BIT = -(1 << 31)


@dataclass(frozen=True)
class _Layout:
    """Describes how one picture goes into a prompt."""

    digest: bytes
    size: tuple[int, int]
    """As the projector is given it."""
    ids: list[int]
    tiles: list[tuple[list[int], int]]
    """Each tile's ids, and how many positions it takes."""


class Vision:
    """Reads pictures for one model. Its projector is loaded when the first of them comes."""

    def __init__(self, model_path: Path, load: Callable[[Path], Projector]) -> None:
        self._model_path = model_path
        self._load = load
        self._projector: Projector | None = None
        self._lock = threading.Lock()
        self._layouts: OrderedDict[bytes, _Layout] = OrderedDict()
        # Only the engine's thread uses these.
        self._encoded: OrderedDict[tuple[str, bytes, int], EncodedTile] = OrderedDict()
        self._raw_tiles: dict[bytes, list[RawTile]] = {}  # of the picture that is being read

    def ids(self, picture: Picture) -> list[int]:
        return self._layout(picture).ids

    def tiles(self, pictures: Sequence[Picture], prompt: list[int], scope: str) -> Tiles:
        """Find the pictures' tiles in a prompt that has their `ids`."""
        if len(pictures) > 1:
            self._refuse_numbering(pictures)
        found = {}  # by its start, since a prompt may have one picture twice
        for picture in pictures:
            layout = self._layout(picture)
            for number, (ids, positions) in enumerate(layout.tiles):
                encode = partial(self._encode, picture, layout, number, scope)
                for start in _starts_of(ids, prompt):
                    found[start] = Tile(start, start + len(ids), positions, encode)
        return Tiles([found[start] for start in sorted(found)])

    def free(self) -> None:
        if self._projector:
            self._projector.free()

    def _refuse_numbering(self, pictures: Sequence[Picture]) -> None:
        """Each picture is laid out alone, so such a model would take them all for the first."""
        size = self._layout(pictures[0]).size
        if self._loaded_projector().numbers_pictures(size):
            raise StreamersError(
                "this model numbers its pictures, which is not supported, and the conversation "
                f"has {len(pictures)}.\nGive it only one, or use {VISION_MODELS[0]}."
            )

    def _loaded_projector(self) -> Projector:
        if self._projector is None:
            path = projector_beside(self._model_path)
            if path is None:
                raise NoVisionError(
                    "this model can't see pictures: it has no projector (an mmproj file).\n"
                    f"Use one that can, such as {' or '.join(VISION_MODELS)}."
                )
            self._projector = self._load(path)
        return self._projector

    def _layout(self, picture: Picture) -> _Layout:
        key = hashlib.sha256(picture.url.encode(errors="replace")).digest()
        with self._lock:
            if key not in self._layouts:
                self._layouts[key] = _lay_out(self._loaded_projector(), picture)
            self._layouts.move_to_end(key)
            if len(self._layouts) > _REMEMBERED_LAYOUTS:
                self._layouts.popitem(last=False)
            return self._layouts[key]

    def _encode(
        self,
        picture: Picture,
        layout: _Layout,
        number: int,
        scope: str,
        is_cancelled: Callable[[], bool],
    ) -> EncodedTile | None:
        assert self._projector
        key = scope, layout.digest, number
        if key in self._encoded:
            self._encoded.move_to_end(key)
            return self._encoded[key]
        if layout.digest not in self._raw_tiles:
            rgb = _pixels(picture).resize(layout.size).tobytes()
            self._raw_tiles = {layout.digest: _tiles_among(self._projector.split(layout.size, rgb))}
        encoded = self._projector.encode(self._raw_tiles[layout.digest][number], is_cancelled)
        if encoded is None or number == len(layout.tiles) - 1:
            self._raw_tiles = {}
        if encoded:
            self._encoded[key] = encoded
            while sum(each.bytes for each in self._encoded.values()) > _REMEMBERED_EMBEDDING_BYTES:
                self._encoded.popitem(last=False)
        return encoded


def _lay_out(projector: Projector, picture: Picture) -> _Layout:
    image = _pixels(picture)
    size = _size_to_read(projector, image.width, image.height)
    file = projector.path.stat()
    digest = hashlib.sha256(repr((file.st_size, file.st_mtime_ns, image.size, size)).encode())
    digest.update(image.tobytes())
    layout = _Layout(digest.digest(), size, [], [])
    for piece in projector.split(size):
        if isinstance(piece, RawTile):
            ids = _negative_ids(layout.digest + bytes(len(layout.tiles)), piece.tokens)
            layout.tiles.append((ids, piece.positions))
            layout.ids.extend(ids)
        else:
            layout.ids.append(piece)
    return layout


def _size_to_read(projector: Projector, width: int, height: int) -> tuple[int, int]:
    if max(width, height) > MAX_ASPECT_RATIO * min(width, height):
        raise StreamersError(
            f"the picture is {width} by {height}, and one side may be at most "
            f"{MAX_ASPECT_RATIO} times the other. Cut it into parts."
        )
    scale = 1.0
    while True:
        size = round(width * scale), round(height * scale)
        tokens = max(tile.tokens for tile in _tiles_among(projector.split(size)))
        if tokens <= MAX_TILE_TOKENS or size[0] * size[1] <= _NEVER_SHRUNK_PIXELS:
            return size
        scale *= _SHRINK_STEP


def _negative_ids(seed: bytes, count: int) -> list[int]:
    numbers = array("i")
    numbers.frombytes(hashlib.shake_128(seed).digest(count * numbers.itemsize))
    return [number | _SIGN_BIT for number in numbers]


def _starts_of(ids: list[int], prompt: list[int]) -> list[int]:
    candidates = [start for start, token in enumerate(prompt) if token == ids[0]]
    return [start for start in candidates if prompt[start : start + len(ids)] == ids]


def _tiles_among(pieces: list[int | RawTile]) -> list[RawTile]:
    return [piece for piece in pieces if isinstance(piece, RawTile)]


def _pixels(picture: Picture) -> "Image":
    from ...pictures import upright_rgb  # Pillow is slow to load

    return upright_rgb(picture.to_bytes())
