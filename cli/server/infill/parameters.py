"""Turns the parameters of `/infill` into a request that fits the model's context."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

from pydantic import Field

from streamers.protocols import ChatBackend
from streamers.requests.infill import InfillRequest

from ..parameters import Parameters, RouteParameters, refusing_bad_values

_UNSET = -1
_USUAL_ANSWER_TOKENS = 256
_MOST_CHARACTERS_A_TOKEN = 16  # longer code is cut before any time is spent on counting it


class Snippet(Parameters):
    """This is one of `input_extra`."""

    text: str
    filename: str = "snippet"


class InfillParameters(RouteParameters):
    """These are the parameters of `/infill`. `prompt` is the line up to the cursor."""

    harmless: ClassVar[tuple[str, ...]] = ("id_slot", "cache_prompt", "samplers", "t_max_prompt_ms")
    unsupported: ClassVar[Mapping[str, list[Any]]] = {
        "grammar": [""],
        "json_schema": [],
        "logit_bias": [{}, []],
        "lora": [[]],
        "ignore_eos": [False],
    }

    model: str = ""
    input_prefix: str
    input_suffix: str
    input_extra: list[Snippet] = Field(default_factory=list)
    prompt: str = ""
    n_predict: int = Field(_UNSET, ge=_UNSET)
    n_indent: int = 0
    t_max_predict_ms: float = 0
    stream: bool = False
    stop: list[str] = Field(default_factory=list)
    response_fields: list[str] = Field(default_factory=list)
    temperature: float | None = None
    top_k: int | None = None
    top_p: float | None = None
    min_p: float | None = None
    repeat_penalty: float | None = None
    seed: int = _UNSET

    def request(self) -> InfillRequest:
        """An `n_predict` of 0 fills the cache, and a prompt is only read for a token's sake."""
        with refusing_bad_values():
            return InfillRequest(
                self.input_prefix + self.prompt,
                suffix=self.input_suffix,
                snippets=[(each.filename, each.text) for each in self.input_extra],
                chunk="token",
                max_tokens=None if self.n_predict == _UNSET else max(1, self.n_predict),
                # Editors send top_k and top_p, and count on a sampler that takes the likeliest.
                temperature=self.temperature or 0,
                top_k=0 if self.top_k == _UNSET else self.top_k,
                top_p=self.top_p,
                min_p=self.min_p,
                repeat_penalty=self.repeat_penalty,
                seed=self.seed,
                exclusive=self.seed != _UNSET,
            )


def fitted(request: InfillRequest, backend: ChatBackend) -> InfillRequest:
    """Editors send all that they have, and expect the server to keep what is nearest the cursor."""
    limit = backend.info.context_limit
    room = limit - min(request.max_tokens or _USUAL_ANSWER_TOKENS, limit // 2)
    while characters := _characters(request):
        if characters <= room * _MOST_CHARACTERS_A_TOKEN and backend.count(request) <= room:
            break
        request = _shortened(request)
    return request


def _characters(request: InfillRequest) -> int:
    others = sum(len(name) + len(code) + 1 for name, code in request.snippets)
    return len(request.prompt) + len(request.suffix) + others


def _shortened(request: InfillRequest) -> InfillRequest:
    """The older half of the snippets goes first. The code before the cursor is worth the most."""
    if request.snippets:
        return replace(request, snippets=request.snippets[(len(request.snippets) + 1) // 2 :])
    before, after = request.prompt, request.suffix
    if 3 * len(after) > len(before):
        return replace(request, suffix=after[: len(after) // 2])
    return replace(request, prompt=before[(len(before) + 3) // 4 :])
