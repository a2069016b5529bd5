"""Words what the replies of several of OpenAI's routes have in them: errors, scores and calls."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import replace

from streamers import PromptTooLongError
from streamers.events import Candidate, Error, Event, Logprob, ToolCall

from ..replies import ApiError, JsonObject, ReplyFormat, server_sent

CONTEXT_LENGTH_EXCEEDED = "context_length_exceeded"
INPUT = "input"
"""The name of the one argument of the function that stands for a custom tool."""
DONE = "data: [DONE]\n\n"
"""The last event of a stream, in the routes that have one."""


class OpenAiFormat(ReplyFormat):
    """This is the base of the formats whose streams end with the error's body if they fail."""

    def failed(self, error: ApiError) -> Iterator[str]:
        yield server_sent(error_body(error))


def error_body(error: ApiError) -> JsonObject:
    fields = {"message": str(error), "type": error.kind, "param": error.param, "code": error.code}
    return {"error": fields}


def with_openai_errors(events: Iterable[Event], context_limit: int) -> Iterator[Event]:
    """Clients such as LiteLLM know a full context by OpenAI's opening words, not by its code."""
    for event in events:
        if isinstance(event, Error) and event.code == PromptTooLongError.code:
            message = (
                f"This model's maximum context length is {context_limit} tokens: {event.message}. "
                "Shorten the prompt, or start the server with a larger --ctx-size."
            )
            event = replace(event, message=message, code=CONTEXT_LENGTH_EXCEEDED)
        yield event


def logprob_entries(tokens: Iterable[Logprob]) -> list[JsonObject]:
    return [
        _token_entry(token) | {"top_logprobs": [_token_entry(top) for top in token.top]}
        for token in tokens
    ]


def arguments_text(call: ToolCall) -> str:
    """Return a call's arguments as OpenAI sends them, which is as JSON inside a string."""
    return json.dumps(call.arguments, ensure_ascii=False)


def _token_entry(token: Candidate) -> JsonObject:
    data = bytes.fromhex(token.bytes) if token.bytes else token.text.encode()
    return {"token": token.text, "logprob": token.logprob, "bytes": list(data)}
