"""Words an answer's events as a response's output items, and as its typed stream of events."""

import itertools
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from starlette.responses import Response

from streamers.events import End, Event, Text, Thinking, ToolCall

from ..replies import ApiError, JsonObject, JsonResponse, ReplyFormat, new_id, server_sent
from .shapes import CONTEXT_LENGTH_EXCEEDED, INPUT, arguments_text, error_body, logprob_entries

REASONING_ID_PREFIX = "rs_"

_CUT_SHORT = ("length", "context")


@dataclass
class _OpenItem:
    """This is the message or the reasoning that is being written. Its content is one part."""

    is_reasoning: bool
    id: str
    texts: list[str] = field(default_factory=list)
    logprobs: list[JsonObject] = field(default_factory=list)

    @property
    def part_type(self) -> str:
        return "reasoning_text" if self.is_reasoning else "output_text"

    def part(self) -> JsonObject:
        part: JsonObject = {"type": self.part_type, "text": "".join(self.texts)}
        if not self.is_reasoning:
            part |= {"annotations": [], "logprobs": list(self.logprobs)}
        return part

    def item(self, status: str, content: list[JsonObject]) -> JsonObject:
        item = {"id": self.id, "status": status, "content": content}
        if self.is_reasoning:
            return item | {"type": "reasoning", "summary": []}
        return item | {"type": "message", "role": "assistant"}


class ResponsesFormat(ReplyFormat):
    """This is the format of `/v1/responses`. A whole response is the one that ends its stream.

    `echo` has the fields that repeat the request. `namespaces` has those of grouped functions.
    """

    # Codex compacts its conversation only if it finds this code in a `response.failed`.
    streamed_codes = (CONTEXT_LENGTH_EXCEEDED,)

    def __init__(
        self, echo: JsonObject, namespaces: Mapping[str, str], custom_names: Collection[str]
    ) -> None:
        self._head = {"id": new_id("resp_"), "object": "response", "created_at": int(time.time())}
        self._echo = echo
        self._namespaces = namespaces
        self._custom_names = custom_names
        self._output: list[JsonObject] = []
        self._open: _OpenItem | None = None
        self._has_begun = False
        self._sequence_numbers = itertools.count()

    def streamed(self, event: Event) -> Iterator[str]:
        return map(self._numbered, self._updates(event))

    def whole(self, events: Sequence[Event]) -> Response:
        last: JsonObject = {}
        for event in events:
            for update in self._updates(event):
                last = update
        return JsonResponse(last["response"])

    def keep_alive(self) -> Iterator[str]:
        """Codex times the gaps between events, and a comment is none."""
        return map(self._numbered, [self._in_progress()] if self._has_begun else self._begin())

    def failed(self, error: ApiError) -> Iterator[str]:
        code = "server_error" if error.is_ours else "invalid_prompt"
        if error.code in self.streamed_codes:
            code = error.code
        response = self._response("failed", error={"code": code, "message": str(error)})
        # The protocol has the error's fields flat, but the SDKs raise only for nested ones.
        nested = error_body(error)["error"] | {"code": error.code or code}
        updates = [
            *self._begin(),
            nested | {"type": "error", "error": nested},
            {"type": "response.failed", "response": response},
        ]
        return map(self._numbered, updates)

    def _numbered(self, update: JsonObject) -> str:
        numbered = update | {"sequence_number": next(self._sequence_numbers)}
        return server_sent(numbered, name=update["type"])

    def _updates(self, event: Event) -> Iterator[JsonObject]:
        yield from self._begin()
        match event:
            case Thinking() if event.text:
                yield from self._write(event.text, [], is_reasoning=True)
            case Text() if event.text or event.logprobs:
                logprobs = logprob_entries(event.logprobs or ())
                yield from self._write(event.text, logprobs, is_reasoning=False)
            case ToolCall():
                yield from self._close_item("completed")
                yield from self._call(event)
            case End():
                yield from self._end(event)

    def _begin(self) -> Iterator[JsonObject]:
        if not self._has_begun:
            self._has_begun = True
            yield {"type": "response.created", "response": self._response("in_progress")}
            yield self._in_progress()

    def _in_progress(self) -> JsonObject:
        return {"type": "response.in_progress", "response": self._response("in_progress")}

    def _write(
        self, text: str, logprobs: list[JsonObject], is_reasoning: bool
    ) -> Iterator[JsonObject]:
        if self._open is None or self._open.is_reasoning != is_reasoning:
            yield from self._close_item("completed")
            yield from self._open_item(is_reasoning)
        item = self._open
        assert item is not None
        item.texts.append(text)
        item.logprobs += logprobs
        yield self._text_update(item, "delta", logprobs) | {"delta": text}

    def _open_item(self, is_reasoning: bool) -> Iterator[JsonObject]:
        item = _OpenItem(is_reasoning, new_id(REASONING_ID_PREFIX if is_reasoning else "msg_"))
        self._open = item
        yield self._item_update("added", item.item("in_progress", []))
        yield self._part_update(item, "content_part.added") | {"part": item.part()}

    def _close_item(self, status: str) -> Iterator[JsonObject]:
        item, self._open = self._open, None
        if item is None:
            return
        part = item.part()
        yield self._text_update(item, "done", item.logprobs) | {"text": part["text"]}
        yield self._part_update(item, "content_part.done") | {"part": part}
        yield self._finish_item(item.item(status, [part]))

    def _call(self, call: ToolCall) -> Iterator[JsonObject]:
        if call.name in self._custom_names:
            kind, prefix, key, text = "custom_tool_call", "ctc_", "input", call.arguments[INPUT]
        else:
            kind, prefix, key, text = "function_call", "fc_", "arguments", arguments_text(call)
        item = {"type": kind, "id": new_id(prefix), "call_id": call.id, "name": call.name}
        if namespace := self._namespaces.get(call.name):
            item |= {"namespace": namespace, "name": call.name.removeprefix(f"{namespace}.")}
        place = {"item_id": item["id"], "output_index": len(self._output)}
        yield self._item_update("added", item | {"status": "in_progress", key: ""})
        yield {"type": f"response.{kind}_{key}.delta", **place, "delta": text}
        yield {"type": f"response.{kind}_{key}.done", **place, "name": item["name"], key: text}
        yield self._finish_item(item | {"status": "completed", key: text})

    def _end(self, end: End) -> Iterator[JsonObject]:
        status = "incomplete" if end.finish_reason in _CUT_SHORT else "completed"
        if not self._output and self._open is None:  # clients expect an item, even an empty one
            yield from self._open_item(is_reasoning=False)
        yield from self._close_item(status)
        response = self._response(status) | {"usage": _usage(end)}
        if status == "incomplete":
            response["incomplete_details"] = {"reason": "max_output_tokens"}
        else:
            response["completed_at"] = int(time.time())
        yield {"type": f"response.{status}", "response": response}

    def _finish_item(self, item: JsonObject) -> JsonObject:
        update = self._item_update("done", item)
        self._output.append(item)
        return update

    def _item_update(self, step: str, item: JsonObject) -> JsonObject:
        kind = f"response.output_item.{step}"
        return {"type": kind, "output_index": len(self._output), "item": item}

    def _part_update(self, item: _OpenItem, kind: str) -> JsonObject:
        place = {"item_id": item.id, "output_index": len(self._output), "content_index": 0}
        return {"type": f"response.{kind}", **place}

    def _text_update(self, item: _OpenItem, step: str, logprobs: list[JsonObject]) -> JsonObject:
        update = self._part_update(item, f"{item.part_type}.{step}")
        return update if item.is_reasoning else update | {"logprobs": logprobs}

    def _response(self, status: str, error: JsonObject | None = None) -> JsonObject:
        return {
            **self._head,
            **self._echo,
            "status": status,
            "error": error,
            "incomplete_details": None,
            "output": list(self._output),
        }


def _usage(end: End) -> JsonObject:
    return {
        "input_tokens": end.input_tokens,
        "input_tokens_details": {"cached_tokens": end.cached_input_tokens, "cache_write_tokens": 0},
        "output_tokens": end.generated_tokens,
        "output_tokens_details": {"reasoning_tokens": end.thinking_tokens},
        "total_tokens": end.input_tokens + end.generated_tokens,
    }
