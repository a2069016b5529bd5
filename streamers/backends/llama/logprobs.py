"""What the model thought of a token, before any sampling setting or constraint."""

from typing import Any

import numpy as np

Scored = tuple[float, list[tuple[int, float]]]
"""A token's log-probability, and the likeliest tokens with theirs."""


class Distribution:
    def __init__(self, logits: Any) -> None:
        scores = np.frombuffer(logits, np.float32)
        shifted = scores - scores.max()
        self._logprobs = shifted - np.log(np.exp(shifted).sum())

    def score(self, tokens: list[int], count: int) -> Scored:
        """Of any one of `tokens`."""
        values, count = self._logprobs, min(count, len(self._logprobs) - 1)
        top = np.argpartition(-values, count)[:count].tolist() if count else []
        ranked = sorted(((each, _finite(values[each])) for each in top), key=lambda pair: -pair[1])
        return _finite(np.logaddexp.reduce(values[tokens])), ranked


def _finite(logprob: Any) -> float:
    return round(max(float(logprob), -9999.0), 6)  # JSON has no infinity
