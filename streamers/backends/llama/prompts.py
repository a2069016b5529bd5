"""From a prompt or a conversation to the ids that the model reads."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from typing import TYPE_CHECKING, Any

from ...errors import PromptTooLongError, StreamersError
from ...filters.reasoning_formats import SPANS, Dialect
from ...requests import GenerationRequest, Messages
from ..libllama.native import LlamaModel
from ..libllama.tokenizer import GgufTokenizer
from .prefix_cache import shared_length
from .reasoning import without_reasoning

if TYPE_CHECKING:
    from ..models.chat_template import ChatTemplate

MAX_MESSAGES = 10_000
_PROBE_CHARACTERS = 100_000


class Prompts:
    def __init__(self, model: LlamaModel, tokenizer: GgufTokenizer) -> None:
        self._model = model
        self._tokenizer = tokenizer
        self._encode = tokenizer.encode
        self._markers_in = lru_cache(256)(self._find_markers)  # a conversation repeats its turns
        self._source = model.metadata("tokenizer.chat_template") or ""

    def encode(self, request: GenerationRequest) -> list[int]:
        if request.raw:
            return self._tokenizer.with_bos(self._encode(str(request.prompt)))
        return self._chat(request.messages, request.thinking and not request.constrained)

    def refuse_oversize(self, request: GenerationRequest, limit: int) -> None:
        """Tokenizing megabytes takes long, so a prompt that can't fit is known from its start."""
        if len(request.messages) > MAX_MESSAGES:
            raise StreamersError(f"there are more messages than the limit of {MAX_MESSAGES:,}.")
        text, count = "\n".join(str(turn.get("content")) for turn in request.messages), 0
        for end in range(_PROBE_CHARACTERS, len(text), _PROBE_CHARACTERS):
            count += len(self._encode(text[end - _PROBE_CHARACTERS : end]))
            if count > 2 * limit:
                raise PromptTooLongError(count * len(text) // end, limit, exact=False)

    def dialect(self, request: GenerationRequest) -> Dialect | None:
        """A tag from a model that does not reason, or has been told not to, is just text."""
        if request.constrained:
            return None
        known = Dialect(self._source)
        if request.raw:
            return Dialect(self._source, bool(known.span or known.headers or self._has_tag_token))
        if known.span or known.headers:
            return Dialect(self._source, request.thinking and not _is_begun(request.messages))
        told = [
            str(turn.get("content")) for turn in request.messages if turn.get("role") == "system"
        ]
        return Dialect(
            self._source, self._has_tag_token or any(t in s for t in SPANS for s in told)
        )

    @cached_property
    def _has_tag_token(self) -> bool:
        return any(self._tokenizer.token_to_id(closer) is not None for closer in SPANS.values())

    def reusable(self, request: GenerationRequest, ids: list[int]) -> int | None:
        """How many of the request's `ids` stand for the text that later requests will repeat."""
        if request.continues and (not self._model.rewinds or self._model.sliding_window):
            return shared_length(ids, self.encode(replace(request, prompt=_continued(request))))
        if request.reusable is None or request.continues:
            return None
        *earlier, last = request.messages
        start = last["content"][: request.reusable]
        other = start if request.raw else [*earlier, {**last, "content": start + "\ufffd"}]
        return shared_length(ids, self.encode(replace(request, prompt=other)))

    def _chat(self, messages: Messages, thinking: bool) -> list[int]:
        """The conversation in the model's template. Markers that a message quotes stay text."""
        # A character that the messages lack is put inside each quoted marker, and after rendering
        # the text is tokenized in parts, cut there.
        taken = json.dumps(list(messages), ensure_ascii=False, default=repr)
        gap = next(c for c in map(chr, range(0x10FFFD, 0xE000, -1)) if c not in taken)
        guarded = _map_strings(messages, lambda text: self._break_markers(text, gap))
        begun = guarded.pop()["content"] if _is_begun(messages) else None
        render = partial(self._template.render, guarded)
        reasons = thinking and begun is None
        text = render(True) if reasons else without_reasoning(render, Dialect(self._source))
        text += begun or ""
        first, *rest = text.split(gap)
        ids = self._encode(first)
        for part in rest:
            ids += self.encode_continuation(part)
        return self._tokenizer.with_bos(ids)

    @cached_property
    def _template(self) -> "ChatTemplate":
        from ..models.chat_template import ChatTemplate

        if not self._source:
            raise StreamersError(
                f"{self._model.path} has no chat template.\n"
                "Use an instruction-tuned model, or have this one continue a raw prompt (--raw)."
            )
        return ChatTemplate(*self._tokenizer.chat_template())

    def _break_markers(self, text: str, gap: str) -> str:
        for marker in self._markers_in(text):
            if len(marker) > 1:
                text = text.replace(marker, marker[0] + gap + marker[1:])
        return text

    def _find_markers(self, text: str) -> set[str]:
        return {self._model.spelling(i) for i in set(self._encode(text)) if self._is_marker(i)}

    def _is_marker(self, token_id: int) -> bool:
        if self._model.is_user_defined(token_id):  # these can also be runs of spaces, or HTML
            name = self._model.spelling(token_id)
            return name.startswith(("<", "[")) and name in self._source
        return self._model.is_control(token_id)

    def encode_continuation(self, text: str, markers: bool = True) -> list[int]:
        """Encode without the space that SentencePiece puts before a text."""
        if not self._model.adds_dummy_space:
            return self._encode(text, markers)
        return self._encode("\n" + text, markers)[len(self._encode("\n")) :]


def _continued(request: GenerationRequest) -> str | Messages:
    later = [{"role": role, "content": "\ufffd"} for role in ("assistant", "user")]
    return (
        request.prompt
        if request.raw or _is_begun(request.messages)
        else [*request.messages, *later]
    )


def _is_begun(messages: Messages) -> bool:
    """Whether the last message is the start of an answer, which is to be continued."""
    last = messages[-1] if len(messages) > 1 else {}
    return last.get("role") == "assistant" and isinstance(last.get("content"), str)


def _map_strings(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, str):
        return change(value)
    if isinstance(value, Mapping):
        return {key: _map_strings(item, change) for key, item in value.items()}
    if isinstance(value, Sequence):
        return [_map_strings(item, change) for item in value]
    return value
