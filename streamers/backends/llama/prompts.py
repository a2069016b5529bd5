"""Turns a request's prompt or conversation into the ids that the model reads."""

import hashlib
import json
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from ...errors import PromptTooLongError, StreamersError
from ...filters.call_formats import CallDialect
from ...filters.reasoning_formats import SPANS, Dialect
from ...messages import Message
from ...requests import GenerationRequest
from ...tools import TOOL_CHOICES
from ..libllama.native import LlamaModel
from ..libllama.tokenizer import GgufTokenizer
from .prefix_cache import shared_length

if TYPE_CHECKING:
    from ..models.chat_encoder import ChatEncoder

MAX_MESSAGES = 10_000
_PROBE_CHARACTERS = 100_000
_UNKNOWN_TEXT = "\ufffd"  # stands for what a later request will say


class PromptEncoder:
    """Encodes one model's prompts, and says what follows from their text."""

    def __init__(self, model: LlamaModel, tokenizer: GgufTokenizer) -> None:
        self._path = model.path
        self._tokenizer = tokenizer
        self._template = tokenizer.chat_template or tokenizer.tool_use_template

    def encode(self, request: GenerationRequest) -> list[int]:
        if request.raw:
            return self._tokenizer.with_bos(self._tokenizer.encode(str(request.prompt)))
        turns = [message.to_dict() for message in request.messages]
        tools = request.tools if request.may_call_tools else ()
        thinking = request.thinking and not request.constrained
        return self._chat_encoder.encode(
            turns, thinking, tools, request.template_variables, request.reasoning_effort
        )

    def refuse_oversize(self, request: GenerationRequest, limit: int) -> None:
        """Raise as soon as a prompt's start shows that it can't fit: tokenizing it all is slow."""
        messages = request.messages
        if len(messages) > MAX_MESSAGES:
            raise StreamersError(f"there are more messages than the limit of {MAX_MESSAGES:,}.")
        text = "\n".join(message.content for message in messages)
        if request.may_call_tools:
            text += json.dumps(request.tools, ensure_ascii=False)
        text += json.dumps(request.template_variables, ensure_ascii=False)
        count = 0
        for end in range(_PROBE_CHARACTERS, len(text), _PROBE_CHARACTERS):
            count += len(self._tokenizer.encode(text[end - _PROBE_CHARACTERS : end]))
            if count > 2 * limit:
                raise PromptTooLongError(count * len(text) // end, limit, exact=False)

    def dialect(self, request: GenerationRequest) -> Dialect | None:
        """Say how the answer marks its reasoning and calls. A constrained one does not reason.

        A tag from a model that does not reason, or has been told not to, is just text.
        """
        calls = self._calls(request) if request.may_call_tools else None
        template = self._chat_encoder.tool_source if calls else self._template
        if request.constrained:
            return Dialect(template, False, calls) if calls else None
        known = Dialect(template)
        template_reasons = bool(known.span or known.headers)
        if request.raw:
            opens = template_reasons or self._knows_tags
        elif template_reasons:
            opens = request.thinking and not _continues_an_answer(request)
        else:
            opens = self._knows_tags or _asks_for_tags(request)
        return Dialect(template, opens, calls, wants_reasoning=request.thinking)

    def call_opener(self) -> int | None:
        """Return the token with which the model opens a call, if it has one."""
        return self._tokenizer.token_to_id(self._chat_encoder.call_format.opener)

    def _calls(self, request: GenerationRequest) -> CallDialect:
        functions = [tool["function"] for tool in request.tools]
        schemas = {function["name"]: function["parameters"] for function in functions}
        if request.tool_choice not in TOOL_CHOICES:
            schemas = {request.tool_choice: schemas[request.tool_choice]}
        calls = CallDialect(
            self._chat_encoder.call_format,
            schemas,
            required=request.tool_choice != "auto",
            opener_is_token=self.call_opener() is not None,
        )
        if request.seed is None:
            return calls
        digest = hashlib.sha256(request.to_json().encode()).hexdigest()  # the ids repeat too
        return replace(calls, id_prefix=f"call_{digest[:20]}")

    def reusable(self, request: GenerationRequest, ids: list[int]) -> int | None:
        """Count the `ids` that later requests will repeat, by encoding one such request."""
        if request.continues:
            if request.raw or _continues_an_answer(request):
                return len(ids)
            return self._kept_by_next_turn(request, ids)
        if request.reusable is None:
            return None
        *earlier, last = request.messages
        start = last.content[: request.reusable]
        later = start if request.raw else [*earlier, replace(last, content=start + _UNKNOWN_TEXT)]
        return shared_length(ids, self.encode(replace(request, prompt=later)))

    def _kept_by_next_turn(self, request: GenerationRequest, ids: list[int]) -> int | None:
        """A template may write a turn differently once it is no longer the last."""
        exchange = [Message("assistant", _UNKNOWN_TEXT), Message("user", _UNKNOWN_TEXT)]
        try:
            later = self.encode(replace(request, prompt=[*request.messages, *exchange]))
        except StreamersError:  # the template refuses the made-up turns, not the real ones
            return None
        return shared_length(ids, later)

    @cached_property
    def _knows_tags(self) -> bool:
        """Whether the model may reason though its template never writes reasoning."""
        return any(
            closer in self._template or self._tokenizer.token_to_id(closer) is not None
            for closer in SPANS.values()
        )

    @cached_property
    def _chat_encoder(self) -> "ChatEncoder":
        from ..models.chat_encoder import ChatEncoder  # Jinja is slow to load

        if not self._template:
            raise StreamersError(
                f"{self._path} has no chat template.\n"
                "Use a chat model, or have this one continue a raw prompt (generate --raw)."
            )
        return ChatEncoder(self._tokenizer)


def _continues_an_answer(request: GenerationRequest) -> bool:
    from ..models.chat_encoder import ends_with_begun_answer

    return ends_with_begun_answer([message.to_dict() for message in request.messages[-2:]])


def _asks_for_tags(request: GenerationRequest) -> bool:
    """Say whether the system prompt names a reasoning tag, which the model may then use."""
    instructions = [each for each in request.messages if each.role in ("system", "developer")]
    return any(tag in message.content for message in instructions for tag in SPANS)
