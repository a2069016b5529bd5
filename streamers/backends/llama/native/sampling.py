"""Chooses a token from the logits, holds it to a GBNF grammar, and says how likely it was.

NumPy is slow to load, and a plain answer does not need it.
"""

import ctypes
import math
import os
import weakref
from typing import TYPE_CHECKING, NamedTuple

from ....requests import GenerationRequest
from . import library
from .context import Context
from .library import llama
from .model import LlamaModel, Logits

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

_PENALTY_WINDOW = 64
_SEED_BYTES = 4
_TOKEN_DATA = [("id", "i4"), ("logit", "f4"), ("probability", "f4")]  # as in llama.h
_LOWEST = -9999.0  # JSON has no infinity
_DECIMALS = 6


class Sampler:
    """Chooses tokens with llama.cpp's usual chain: penalty, top-k, top-p, min-p, temperature.

    What the request leaves open is taken from the model's file, or else is llama.cpp's default.
    """

    def __init__(self, model: LlamaModel, prompt: list[int], request: GenerationRequest) -> None:
        def setting(asked: float | None, gguf_key: str, default: float, lowest: float = 0) -> float:
            if asked is not None:
                return asked
            return max(lowest, float(model.metadata(f"general.sampling.{gguf_key}") or default))

        params = llama.llama_sampler_chain_default_params()
        params.no_perf = True
        self._chain = llama.llama_sampler_chain_init(params)
        weakref.finalize(self, llama.llama_sampler_free, self._chain).atexit = False
        size = model.vocabulary_size
        if banned := [(token, -math.inf) for token in model.suppressed]:
            biases = (llama.llama_logit_bias * len(banned))(*banned)
            self._add(llama.llama_sampler_init_logit_bias(size, len(banned), biases))
        repeat_penalty = setting(request.repeat_penalty, "penalty_repeat", 1.0, lowest=0.01)
        penalties = repeat_penalty, request.frequency_penalty, request.presence_penalty
        if penalties != (1, 0, 0):
            self._add(llama.llama_sampler_init_penalties(size, _PENALTY_WINDOW, *penalties))
        temperature = setting(request.temperature, "temp", 0.8)
        if temperature == 0:
            self._add(llama.llama_sampler_init_greedy())
        else:
            top_k = int(min(setting(request.top_k, "top_k", 40), size))
            seed = int.from_bytes(os.urandom(_SEED_BYTES)) if request.seed is None else request.seed
            self._add(llama.llama_sampler_init_top_k(top_k))
            self._add(llama.llama_sampler_init_top_p(setting(request.top_p, "top_p", 0.95), 1))
            self._add(llama.llama_sampler_init_min_p(setting(request.min_p, "min_p", 0.05), 1))
            self._add(llama.llama_sampler_init_temp(temperature))
            # The default seed is the largest, and would ask for a random one.
            self._add(llama.llama_sampler_init_dist(seed % llama.LLAMA_DEFAULT_SEED))
        for token in prompt[-_PENALTY_WINDOW:]:
            llama.llama_sampler_accept(self._chain, token)

    def sample(self, context: Context, row: int) -> int:
        """Choose a token, which the chain then counts as accepted."""
        return int(llama.llama_sampler_sample(self._chain, context.pointer, row))

    def _add(self, step: object) -> None:
        llama.llama_sampler_chain_add(self._chain, step)


class Grammar:
    """Matches tokens against a GBNF grammar. Without a model, it only checks that it parses."""

    def __init__(self, model: LlamaModel | None, text: str) -> None:
        library.capture_log()
        vocabulary = model._vocab if model else None
        self._sampler = llama.llama_sampler_init_grammar(vocabulary, text.encode(), b"root")
        if not self._sampler:
            raise ValueError(library.reason())
        weakref.finalize(self, llama.llama_sampler_free, self._sampler).atexit = False

    def allowed(self, ids: "NDArray[np.intp]") -> list[int]:
        """Return those of the tokens that can come next."""
        import numpy as np

        candidates = np.zeros(len(ids), _TOKEN_DATA)
        candidates["id"] = ids
        rows = ctypes.cast(candidates.ctypes.data, llama.llama_token_data_p)
        array = llama.llama_token_data_array(rows, len(ids), -1, False)
        llama.llama_sampler_apply(self._sampler, ctypes.byref(array))  # the others get -inf
        return list(candidates["id"][candidates["logit"] == 0].tolist())

    def accept(self, token_id: int) -> None:
        llama.llama_sampler_accept(self._sampler, token_id)


class TokenScore(NamedTuple):
    """Pairs a token with its log-probability."""

    token: int
    logprob: float


class Distribution:
    """Holds the log-probabilities of all the tokens for one place in an answer."""

    def __init__(self, logits: Logits) -> None:
        import numpy as np

        scores = np.frombuffer(memoryview(logits), np.float32)
        shifted = scores - scores.max()
        self._logprobs = shifted - np.log(np.exp(shifted).sum())

    def logprob_of_any(self, tokens: list[int]) -> float:
        import numpy as np

        return _finite(np.logaddexp.reduce(self._logprobs[tokens]))

    def top(self, count: int) -> list[TokenScore]:
        """Return the `count` likeliest tokens, the likeliest first."""
        if count == 0:
            return []
        count = min(count, len(self._logprobs) - 1)
        tokens = (-self._logprobs).argpartition(count)[:count].tolist()
        scores = [TokenScore(token, _finite(self._logprobs[token])) for token in tokens]
        return sorted(scores, key=lambda score: -score.logprob)


def _finite(logprob: float) -> float:
    return round(max(float(logprob), _LOWEST), _DECIMALS)
