"""Reads the parameters of `/v1/chat/completions` and `/v1/completions`, and words their replies."""

import time
from abc import abstractmethod
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import Any, ClassVar

from pydantic import Field, field_validator
from starlette.responses import Response

from streamers import GenerationRequest
from streamers.events import End, Event, Logprob, Start, Text, Thinking, ToolCall

from ..replies import ApiError, JsonObject, JsonResponse, new_id, server_sent, text_of
from .generation import (
    ConversationParameters,
    Effort,
    GenerationParameters,
    first_given,
    read_conversation,
)
from .shapes import DONE, INPUT, OpenAiFormat, arguments_text, logprob_entries

MAX_PROMPTS = 2048


class ChatParameters(ConversationParameters):
    """These are the parameters of `/v1/chat/completions`."""

    messages: list[Any] = Field(min_length=1)
    max_tokens: int | None = None
    max_completion_tokens: int | None = None
    logprobs: bool = False
    top_logprobs: int = 0
    reasoning_effort: Effort | None = None

    def requests(self) -> list[GenerationRequest]:
        messages = read_conversation(self.messages, "messages")
        if self.top_logprobs and not self.logprobs:
            raise ApiError("top_logprobs needs logprobs to be true.", "top_logprobs")
        max_tokens = first_given(self.max_completion_tokens, self.max_tokens)
        logprobs = self.top_logprobs if self.logprobs else None
        return [self._conversation_request(messages, max_tokens, self.reasoning_effort, logprobs)]

    def reply_format(self, model: str) -> "ChatFormat":
        return ChatFormat(
            model,
            with_logprobs=self.logprobs,
            streams_usage=self.stream_options.include_usage,
            custom_names=self._custom_names(),
        )


class CompletionParameters(GenerationParameters):
    """These are the parameters of `/v1/completions`."""

    prompt: list[str]
    max_tokens: int | None = None
    logprobs: int | None = None

    @field_validator("prompt", mode="plain")
    @classmethod
    def _read_prompts(cls, prompt: object) -> list[str]:
        prompts = [prompt] if isinstance(prompt, str) else prompt
        if not (isinstance(prompts, list) and all(isinstance(each, str) for each in prompts)):
            raise ValueError("prompt must be a string or a list of them, and not token ids.")
        if not prompts or "" in prompts:
            raise ValueError("prompt is missing or empty.")
        if len(prompts) > MAX_PROMPTS:
            raise ValueError(f"there are more prompts than the limit of {MAX_PROMPTS:,}.")
        return prompts

    def requests(self) -> list[GenerationRequest]:
        return [
            self._request_for(text, self.max_tokens, raw=True, logprobs=self.logprobs, index=index)
            for index, text in enumerate(self.prompt)
        ]

    def reply_format(self, model: str) -> "CompletionFormat":
        return CompletionFormat(
            model,
            with_logprobs=self.logprobs is not None,
            streams_usage=self.stream_options.include_usage,
            choices=len(self.prompt),
        )


class AnswerFormat(OpenAiFormat):
    """This is what the formats of both routes share. A subclass words the content."""

    id_prefix: ClassVar[str]
    whole_object: ClassVar[str]
    streamed_object: ClassVar[str]

    def __init__(
        self,
        model: str,
        *,
        with_logprobs: bool,
        streams_usage: bool,
        choices: int = 1,
        custom_names: Collection[str] = (),
    ) -> None:
        self._head: JsonObject = {
            "id": new_id(f"{self.id_prefix}-"),
            "created": int(time.time()),
            "model": model,
        }
        self._with_logprobs = with_logprobs
        self._streams_usage = streams_usage
        self._choices = choices
        self._custom_names = custom_names
        self._ends: list[End] = []
        self._characters_sent: Counter[int] = Counter()  # by choice
        self._calls_sent = 0

    def streamed(self, event: Event) -> Iterator[str]:
        head = self._head | {"object": self.streamed_object}
        if self._streams_usage:
            head["usage"] = None
        choice = self._choice(event.index or 0, [event], is_delta=True)
        yield server_sent(head | {"choices": [choice]})
        if isinstance(event, End):
            self._ends.append(event)
        if len(self._ends) == self._choices:
            if self._streams_usage:
                yield server_sent(head | {"choices": [], "usage": _usage(self._ends)})
            yield DONE

    def whole(self, events: Sequence[Event]) -> Response:
        by_index = defaultdict(list)
        for event in events:
            by_index[event.index or 0].append(event)
        choices = [self._choice(at, by_index[at], is_delta=False) for at in sorted(by_index)]
        usage = _usage([event for event in events if isinstance(event, End)])
        body = {"object": self.whole_object, "choices": choices, "usage": usage}
        return JsonResponse(self._head | body)

    def _choice(self, index: int, events: Sequence[Event], is_delta: bool) -> JsonObject:
        logprobs = None
        if self._with_logprobs:
            logprobs = self._logprobs(index, _scored_tokens(events))
        return {
            "index": index,
            **self._content(events, is_delta),
            "logprobs": logprobs,
            "finish_reason": _finish_reason(events[-1]),
        }

    @abstractmethod
    def _content(self, events: Sequence[Event], is_delta: bool) -> JsonObject:
        """Return the fields of a choice that hold the text of these events."""

    @abstractmethod
    def _logprobs(self, index: int, tokens: list[Logprob]) -> JsonObject:
        """Return a choice's `logprobs`."""


class CompletionFormat(AnswerFormat):
    """This is the format of `/v1/completions`."""

    id_prefix = "cmpl"
    whole_object = "text_completion"
    streamed_object = "text_completion"

    def _content(self, events: Sequence[Event], is_delta: bool) -> JsonObject:
        content = {"text": text_of(events)}
        if reasoning := text_of(events, Thinking):
            content["reasoning_content"] = reasoning
        return content

    def _logprobs(self, index: int, tokens: list[Logprob]) -> JsonObject:
        offsets = []
        for token in tokens:
            offsets.append(self._characters_sent[index])
            self._characters_sent[index] += len(token.text)
        return {
            "tokens": [token.text for token in tokens],
            "token_logprobs": [token.logprob for token in tokens],
            "top_logprobs": [{top.text: top.logprob for top in token.top} for token in tokens],
            "text_offset": offsets,
        }


class ChatFormat(AnswerFormat):
    """This is the format of `/v1/chat/completions`."""

    id_prefix = "chatcmpl"
    whole_object = "chat.completion"
    streamed_object = "chat.completion.chunk"

    def _content(self, events: Sequence[Event], is_delta: bool) -> JsonObject:
        message: JsonObject = {}
        if isinstance(events[0], Start):
            message = {"role": "assistant", "content": "", "refusal": None}
        if answer := text_of(events):
            message["content"] = answer
        if reasoning := text_of(events, Thinking):
            message["reasoning_content"] = reasoning
        calls = [self._tool_call(event) for event in events if isinstance(event, ToolCall)]
        if calls and is_delta:
            message["tool_calls"] = [{"index": self._calls_sent} | calls[0]]
            self._calls_sent += 1
        elif calls:
            message |= {"content": answer or None, "tool_calls": calls}
        return {"delta": message} if is_delta else {"message": message}

    def _logprobs(self, index: int, tokens: list[Logprob]) -> JsonObject:
        return {"content": logprob_entries(tokens), "refusal": None}

    def _tool_call(self, call: ToolCall) -> JsonObject:
        if call.name in self._custom_names:
            custom = {"name": call.name, "input": call.arguments[INPUT]}
            return {"id": call.id, "type": "custom", "custom": custom}
        function = {"name": call.name, "arguments": arguments_text(call)}
        return {"id": call.id, "type": "function", "function": function}


def _scored_tokens(events: Sequence[Event]) -> list[Logprob]:
    tokens: list[Logprob] = []
    for event in events:
        if isinstance(event, Text) and event.logprobs:
            tokens += event.logprobs
    return tokens


def _finish_reason(event: Event) -> str | None:
    if not isinstance(event, End):
        return None
    return "length" if event.finish_reason == "context" else event.finish_reason


def _usage(ends: Sequence[End]) -> JsonObject:
    read = sum(end.input_tokens for end in ends)
    written = sum(end.generated_tokens for end in ends)
    return {
        "prompt_tokens": read,
        "completion_tokens": written,
        "total_tokens": read + written,
        "prompt_tokens_details": {"cached_tokens": sum(end.cached_input_tokens for end in ends)},
        "completion_tokens_details": {"reasoning_tokens": sum(end.thinking_tokens for end in ends)},
    }
