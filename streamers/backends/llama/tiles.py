"""Says where the tiles of a prompt's pictures lie among its tokens.

A tile's tokens have negative ids, which are a digest of its picture. So whatever compares prompts
by their ids, in memory or on disk, tells pictures apart without knowing of them. Only two things
are special: a tile is read whole, and it may take fewer positions than it has tokens.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from .native import EncodedTile


def text_ids(ids: Iterable[int]) -> list[int]:
    """Return those of a prompt's ids that are in the vocabulary."""
    return [token for token in ids if token >= 0]


@dataclass(frozen=True)
class Tile:
    """Describes the tile that a prompt's `tokens[start:end]` stand for."""

    start: int
    end: int
    positions: int
    encode: Callable[[Callable[[], bool]], EncodedTile | None]
    """Gives its embeddings, or None if the function that it is passed says to give up."""


@dataclass(frozen=True)
class Tiles:
    """Holds a prompt's tiles, in order. A `length` counts tokens from the prompt's start."""

    all: Sequence[Tile] = ()

    def starting_at(self, length: int) -> Tile | None:
        return next((tile for tile in self.all if tile.start == length), None)

    def starts_from(self, length: int) -> list[int]:
        return [tile.start for tile in self.all if tile.start >= length]

    def position(self, length: int) -> int:
        """Return the position of the token that comes after these."""
        before = [tile for tile in self.all if tile.end <= length]
        return length - sum(tile.end - tile.start - tile.positions for tile in before)

    def rounded_down(self, length: int) -> int:
        """Leave out a tile that would be cut."""
        return next((tile.start for tile in self.all if tile.start < length < tile.end), length)

    def rounded_up(self, length: int) -> int:
        """Take in all of a tile that would be cut."""
        return next((tile.end for tile in self.all if tile.start < length < tile.end), length)
