"""Writes a request as OpenAI's API takes it, and refuses what a server would pass over."""

import json
from dataclasses import dataclass
from typing import Any

from streamers import GenerationRequest, Message, StreamersError

from .forms import response_format
from .server import Json

_SAMPLERS = {"top_k": "top_k", "min_p": "min_p", "repeat_penalty": "repeat_penalty"}
_EXTENSIONS = {
    "streamgen": _SAMPLERS,
    "llamacpp": _SAMPLERS | {"grammar": "grammar", "thinking_budget": "thinking_budget_tokens"},
    "vllm": _SAMPLERS | {"repeat_penalty": "repetition_penalty"},
}
"""For each `owned_by` of a listed model, that server's names for what OpenAI's API lacks."""
_FLAGS_BEYOND_THE_API = {
    "top_k": "--top-k",
    "min_p": "--min-p",
    "repeat_penalty": "--repeat-penalty",
    "grammar": "--grammar-file",
    "thinking_budget": "--thinking-budget",
}
_MESSAGE_KEYS = ("role", "content", "name", "tool_call_id", "reasoning_content")
"""A conversation keeps more, such as the paths that were searched, which must not be sent."""


@dataclass(frozen=True)
class RemoteModel:
    """A model as its server lists it."""

    url: str
    name: str
    owner: str = ""
    context: int | None = None


def body_of(request: GenerationRequest, model: RemoteModel) -> Json:
    """Stop strings are left out, since a server would look for them in the reasoning too."""
    _refuse_what_needs_the_model(request)
    # OpenAI's own reasoning models refuse the name that every other server knows.
    is_openai = model.url.startswith("https://api.openai.com/")
    body: Json = {
        "model": model.name,
        "stream": True,
        "stream_options": {"include_usage": True},
        "max_completion_tokens" if is_openai else "max_tokens": request.max_tokens,
        "temperature": request.temperature,
        "top_p": request.top_p,
        "seed": request.seed,
        "frequency_penalty": request.frequency_penalty or None,
        "presence_penalty": request.presence_penalty or None,
        "response_format": response_format(request),
        **_extensions(request, model),
    }
    if request.raw:
        body["prompt"] = request.prompt
    else:
        body["messages"] = [_message(each) for each in request.messages]
        body |= _thinking(request, model) | _tools(request)
    return {name: value for name, value in body.items() if value is not None}


def _refuse_what_needs_the_model(request: GenerationRequest) -> None:
    flags = {
        "--logprobs": request.logprobs is not None,
        "--show-prompt": request.show_prompt,
        "--special": request.special,
    }
    for flag, is_given in flags.items():
        if is_given:
            raise StreamersError(
                f"{flag} can't be used with --remote, since a server tells no token ids. Drop one."
            )
    last = request.messages[-1:]
    if last and last[0].role == "assistant" and not last[0].tool_calls:
        raise StreamersError(
            "with --remote, an answer can't be continued. End with a message of the user's."
        )


def _extensions(request: GenerationRequest, model: RemoteModel) -> Json:
    names = _EXTENSIONS.get(model.owner, {})
    for field, flag in _FLAGS_BEYOND_THE_API.items():
        if getattr(request, field) is not None and field not in names:
            raise StreamersError(
                f"{flag} is not in OpenAI's API, and {model.url} is not known to take it. Drop it."
            )
    values = vars(request) | {"thinking_budget": request.thinking_limit}
    return {name: values[field] for field, name in names.items()}


def _thinking(request: GenerationRequest, model: RemoteModel) -> Json:
    if request.thinking is None:
        return {}
    if model.owner in _EXTENSIONS:
        return {"chat_template_kwargs": {"enable_thinking": request.thinking}}
    return {} if request.thinking else {"reasoning_effort": "none"}


def _tools(request: GenerationRequest) -> Json:
    if not request.tools:
        return {}
    tools, choice = list(request.tools), request.tool_choice
    if choice not in ("auto", "none", "required"):  # llama-server passes over a tool's name
        tools = [tool for tool in tools if tool["function"]["name"] == choice]
        choice = "required"
    return {
        "tools": tools,
        "tool_choice": choice,
        "parallel_tool_calls": request.parallel_tool_calls,
    }


def _message(message: Message) -> Json:
    fields = {key: value for key, value in message.to_dict().items() if key in _MESSAGE_KEYS}
    if message.tool_calls:
        fields["tool_calls"] = [_call(call.to_dict()) for call in message.tool_calls]
    return fields


def _call(call: dict[str, Any]) -> Json:
    arguments = call["function"]["arguments"]
    if not isinstance(arguments, str):
        call["function"]["arguments"] = json.dumps(arguments, ensure_ascii=False)
    return call
