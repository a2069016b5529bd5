"""Words an answer's events as one of Anthropic's messages, or as its stream. Also its errors."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from http import HTTPStatus
from itertools import groupby

from starlette.responses import Response

from streamers import PromptTooLongError, UnfinishedCallError
from streamers.events import End, Error, Event, Start, Text, Thinking, ToolCall
from streamers.filters.markers import StopStrings

from ..replies import ApiError, JsonObject, JsonResponse, ReplyFormat, new_id, server_sent, text_of

_SIGNATURE = "unsigned"  # some clients drop thinking that has none
_STOP_REASONS = {
    "tool_calls": "tool_use",
    "length": "max_tokens",
    "context": "model_context_window_exceeded",
}
_ERROR_TYPES: dict[int, str] = {
    HTTPStatus.UNAUTHORIZED: "authentication_error",
    HTTPStatus.FORBIDDEN: "permission_error",
    HTTPStatus.NOT_FOUND: "not_found_error",
    HTTPStatus.REQUEST_ENTITY_TOO_LARGE: "request_too_large",
    HTTPStatus.TOO_MANY_REQUESTS: "rate_limit_error",
    HTTPStatus.SERVICE_UNAVAILABLE: "overloaded_error",
}


def error_body(error: ApiError) -> JsonObject:
    usual = "api_error" if error.is_ours else "invalid_request_error"
    fields = {"type": _ERROR_TYPES.get(error.status, usual), "message": str(error)}
    return {"type": "error", "error": fields}


def with_anthropics_errors(events: Iterable[Event]) -> Iterator[Event]:
    """Clients know a full context by its opening words, and a cut call by its `stop_reason`."""
    lost_call = None
    for event in events:
        if isinstance(event, Error) and event.code == PromptTooLongError.code:
            advice = "Shorten it, or start the server with a larger --ctx-size."
            yield replace(event, message=f"prompt is too long: {event.message}. {advice}")
        elif isinstance(event, Error) and event.code == UnfinishedCallError.code:
            lost_call = event
        elif isinstance(event, End) and lost_call and event.finish_reason != "length":
            yield from (lost_call, event)
        else:
            yield event


class MessageFormat(ReplyFormat):
    """This is the format of `/v1/messages`. `stops` are those that the answer went through."""

    def __init__(self, model: str, stops: StopStrings, with_thinking: bool) -> None:
        self._head = {"id": new_id("msg_"), "type": "message", "role": "assistant", "model": model}
        self._stops = stops
        self._with_thinking = with_thinking
        self._open_kind: type[Event] | None = None
        self._blocks_closed = 0
        self._has_calls = False

    def streamed(self, event: Event) -> Iterator[str]:
        return map(_named, self._updates(event))

    def whole(self, events: Sequence[Event]) -> Response:
        content: list[JsonObject] = []
        for kind, run in groupby(filter(self._is_content, events), type):
            if kind is Text:
                content.append({"type": "text", "text": text_of(run)})
            elif kind is Thinking:
                thinking = text_of(run, Thinking)
                content.append({"type": "thinking", "thinking": thinking, "signature": _SIGNATURE})
            else:
                content += [_tool_use(call) for call in run if isinstance(call, ToolCall)]
                self._has_calls = True
        end = events[-1]
        assert isinstance(end, End)
        return JsonResponse(
            self._head | {"content": content, "usage": _usage(end)} | self._why(end)
        )

    def keep_alive(self) -> Iterator[str]:
        yield _named({"type": "ping"})

    def failed(self, error: ApiError) -> Iterator[str]:
        yield _named(error_body(error))

    def _is_content(self, event: Event) -> bool:
        """Thinking that wasn't asked for is left out, since clients then read only one block."""
        if isinstance(event, Thinking):
            return self._with_thinking and bool(event.text)
        return isinstance(event, ToolCall) or (isinstance(event, Text) and bool(event.text))

    def _updates(self, event: Event) -> Iterator[JsonObject]:
        match event:
            case Start():
                usage = _read_tokens(event.input_tokens or 0, event.cached_input_tokens or 0)
                empty: JsonObject = {"content": [], "stop_reason": None, "stop_sequence": None}
                message = self._head | empty | {"usage": usage | {"output_tokens": 0}}
                yield {"type": "message_start", "message": message}
            case Text() if self._is_content(event):
                yield from self._open(Text, {"type": "text", "text": ""})
                yield self._delta("text_delta", text=event.text)
            case Thinking() if self._is_content(event):
                yield from self._open(
                    Thinking, {"type": "thinking", "thinking": "", "signature": ""}
                )
                yield self._delta("thinking_delta", thinking=event.text)
            case ToolCall():
                self._has_calls = True
                yield from self._open(ToolCall, _tool_use(event) | {"input": {}})
                yield self._delta("input_json_delta", partial_json=json.dumps(event.arguments))
                yield from self._close()
            case End():
                yield from self._close()
                yield {"type": "message_delta", "delta": self._why(event), "usage": _usage(event)}
                yield {"type": "message_stop"}

    def _open(self, kind: type[Event], block: JsonObject) -> Iterator[JsonObject]:
        if kind is not self._open_kind:
            yield from self._close()
            self._open_kind = kind
            yield self._block_update("start") | {"content_block": block}

    def _close(self) -> Iterator[JsonObject]:
        if self._open_kind is Thinking:
            yield self._delta("signature_delta", signature=_SIGNATURE)
        if self._open_kind:
            yield self._block_update("stop")
            self._blocks_closed += 1
            self._open_kind = None

    def _delta(self, kind: str, **fields: str) -> JsonObject:
        return self._block_update("delta") | {"delta": {"type": kind, **fields}}

    def _block_update(self, step: str) -> JsonObject:
        return {"type": f"content_block_{step}", "index": self._blocks_closed}

    def _why(self, end: End) -> JsonObject:
        if not self._stops.matched:
            reason = _STOP_REASONS.get(end.finish_reason, "end_turn")
            return {"stop_reason": reason, "stop_sequence": None}
        if self._has_calls:  # the client must still run them
            return {"stop_reason": "tool_use", "stop_sequence": None}
        return {"stop_reason": "stop_sequence", "stop_sequence": self._stops.match}


class CountFormat(ReplyFormat):
    """This is the format of `/v1/messages/count_tokens`, which has no stream."""

    def streamed(self, event: Event) -> Iterator[str]:
        raise NotImplementedError

    def failed(self, error: ApiError) -> Iterator[str]:
        raise NotImplementedError

    def whole(self, events: Sequence[Event]) -> Response:
        (end,) = events
        assert isinstance(end, End)
        return JsonResponse({"input_tokens": end.input_tokens})


def _named(update: JsonObject) -> str:
    return server_sent(update, name=update["type"])


def _tool_use(call: ToolCall) -> JsonObject:
    return {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments}


def _usage(end: End) -> JsonObject:
    read = _read_tokens(end.input_tokens, end.cached_input_tokens)
    return read | {"output_tokens": end.generated_tokens}


def _read_tokens(total: int, cached: int) -> JsonObject:
    """Anthropic's `input_tokens` are only those that no cache had."""
    return {
        "input_tokens": total - cached,
        "cache_read_input_tokens": cached,
        "cache_creation_input_tokens": 0,
    }
