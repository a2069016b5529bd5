"""Id to bytes for whole arrays. The only part of the core that needs NumPy, and only for arrays."""

from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import UnknownTokenError

if TYPE_CHECKING:
    from .vocabulary import Vocabulary


class ByteTable:
    """Each id's bytes, filled in when the id is first seen."""

    def __init__(self, vocabulary: "Vocabulary", skip_special: bool) -> None:
        self._vocabulary = vocabulary
        self._skip_special = skip_special
        self._pieces = np.full(vocabulary.size, None, dtype=object)
        self._missing = np.ones(vocabulary.size, dtype=bool)

    def join(self, ids: Any) -> bytes | None:
        """The ids' bytes end to end, or None if one is unknown."""
        ids = np.asarray(ids.cpu() if hasattr(ids, "cpu") else ids)
        if ids.dtype.kind not in "iu" or ids.min() < 0 or ids.max() >= len(self._pieces):
            return None
        try:
            for token_id in np.unique(ids[self._missing.take(ids)]).tolist():
                skipped = self._skip_special and self._vocabulary.is_special(token_id)
                self._pieces[token_id] = b"" if skipped else self._vocabulary.bytes_of(token_id)
                self._missing[token_id] = False
        except UnknownTokenError:
            return None
        return b"".join(self._pieces.take(ids).tolist())
