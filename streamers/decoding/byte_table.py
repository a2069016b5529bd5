"""Id to bytes for whole arrays. The only part of the core that needs NumPy, and only for arrays."""

from typing import Any

import numpy as np

from ..errors import UnknownTokenError
from .lexicon import Lexicon

_WIDTH = 16
_CELL = np.dtype(f"V{_WIDTH}")


class ByteTable:
    """Each id's length and first bytes, filled in when the id is first seen."""

    def __init__(self, lexicon: Lexicon, skip_special: bool) -> None:
        self._lexicon = lexicon
        self._skip_special = skip_special
        self._lengths = np.full(lexicon.size, -1, np.intp)
        self._cells = np.zeros(lexicon.size, _CELL)
        self._long: dict[int, bytes] = {}

    def join(self, ids: Any) -> bytearray | None:
        """The ids' bytes end to end, or None if one is unknown."""
        ids = np.asarray(ids.cpu() if hasattr(ids, "cpu") else ids)
        if ids.dtype.kind not in "iu" or ids.min() < 0 or ids.max() >= len(self._lengths):
            return None
        ids = ids.astype(np.intp, copy=False)
        lengths = self._lengths.take(ids)
        if lengths.min() < 0:
            return self.join(ids) if self._fill(np.unique(ids[lengths < 0]).tolist()) else None
        starts = lengths.cumsum()
        size = int(starts[-1])
        starts -= lengths
        # Whole cells are copied, in order, so each one's padding is overwritten by the next.
        out = bytearray(size + _WIDTH)
        np.ndarray(size + 1, _CELL, out, strides=(1,))[starts] = self._cells.take(ids)
        long = np.flatnonzero(lengths > _WIDTH)
        for start, token_id in zip(starts[long].tolist(), ids[long].tolist(), strict=True):
            out[start : start + len(self._long[token_id])] = self._long[token_id]
        del out[size:]
        return out

    def _fill(self, new: list[int]) -> bool:
        for token_id in new:
            skipped = self._skip_special and self._lexicon.is_special(token_id)
            try:
                data = b"" if skipped else self._lexicon.bytes_of(token_id)
            except UnknownTokenError:
                return False
            if len(data) > _WIDTH:
                self._long[token_id] = data
            self._cells[token_id] = data[:_WIDTH].ljust(_WIDTH)
            self._lengths[token_id] = len(data)
        return True
