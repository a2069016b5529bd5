"""Turns a whole array of ids into bytes. No other part of the core needs NumPy."""

from typing import Any

import numpy as np

from ..errors import UnknownTokenError
from .chain import Lexicon

_CELL_BYTES = 16
_CELL = np.dtype(f"V{_CELL_BYTES}")
_UNSEEN = -1


class ByteTable:
    """Holds each id's length, and its first bytes in a cell of fixed size, once it has been seen.

    The few tokens that are longer than a cell are also kept whole.
    """

    def __init__(self, lexicon: Lexicon, skip_special: bool) -> None:
        self._lexicon = lexicon
        self._skip_special = skip_special
        self._lengths = np.full(lexicon.size, _UNSEEN, np.intp)
        self._cells = np.zeros(lexicon.size, _CELL)
        self._long: dict[int, bytes] = {}

    def join(self, ids: Any) -> bytearray | None:
        """The ids' bytes end to end, or None if one is unknown."""
        ids = np.asarray(ids.cpu() if hasattr(ids, "cpu") else ids)
        if ids.dtype.kind not in "iu" or ids.min() < 0 or ids.max() >= len(self._lengths):
            return None
        ids = ids.astype(np.intp, copy=False)
        lengths = self._lengths.take(ids)
        if lengths.min() == _UNSEEN:
            if not self._fill(np.unique(ids[lengths == _UNSEEN]).tolist()):
                return None
            lengths = self._lengths.take(ids)
        starts = lengths.cumsum()
        size = int(starts[-1])
        starts -= lengths
        out = bytearray(size + _CELL_BYTES)
        # This view has a cell that starts at every byte of `out`. Whole cells are copied, in
        # order, so each one's padding is overwritten by the next.
        cell_at = np.ndarray(size + 1, _CELL, out, strides=(1,))
        cell_at[starts] = self._cells.take(ids)
        long = np.flatnonzero(lengths > _CELL_BYTES)
        for start, token_id in zip(starts[long].tolist(), ids[long].tolist(), strict=True):
            out[start : start + len(self._long[token_id])] = self._long[token_id]
        del out[size:]
        return out

    def _fill(self, new: list[int]) -> bool:
        """Enter these ids in the table. False if one of them is unknown."""
        for token_id in new:
            skipped = self._skip_special and self._lexicon.is_special(token_id)
            try:
                data = b"" if skipped else self._lexicon.bytes_of(token_id)
            except UnknownTokenError:
                return False
            if len(data) > _CELL_BYTES:
                self._long[token_id] = data
            self._cells[token_id] = data[:_CELL_BYTES].ljust(_CELL_BYTES)
            self._lengths[token_id] = len(data)
        return True
