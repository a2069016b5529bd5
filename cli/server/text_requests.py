"""Turns the parameters of `/v1/chat/completions` and `/v1/completions` into requests."""

from typing import Any

from pydantic import Field, field_validator

from streamers import GenerationRequest

from .errors import ApiError
from .generation import (
    ConversationParameters,
    Effort,
    GenerationParameters,
    first_given,
    read_conversation,
)
from .text_replies import ChatFormat, CompletionFormat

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

    def reply_format(self, model: str) -> ChatFormat:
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

    def reply_format(self, model: str) -> CompletionFormat:
        return CompletionFormat(
            model,
            with_logprobs=self.logprobs is not None,
            streams_usage=self.stream_options.include_usage,
            choices=len(self.prompt),
        )
