"""Runs `/infill`: ends a completion where the editor wants it to, and words the reply."""

import re
import time
from collections.abc import Iterator, Sequence

from starlette.requests import Request
from starlette.responses import Response

from streamers import Interrupt
from streamers.events import End, Event, Text
from streamers.filters.markers import StopStrings
from streamers.protocols import ChatBackend

from ..endings import until
from ..parameters import ModelChoice, json_body, note_request
from ..replies import (
    ApiError,
    JobResponse,
    JsonObject,
    JsonResponse,
    ReplyFormat,
    server_sent,
    text_of,
)
from ..served import Api, ApiRoute, Served
from .parameters import InfillParameters, fitted

_NEW_LINE = re.compile(r"\n(?P<indent>[ \t]*)(?=\S)")
_LAST_INDENT = re.compile(r"(\n[ \t]*)?\Z")


class Suggestion:
    """This ends at a stop string, a line that is indented too little, or a line's end when late."""

    def __init__(self, parameters: InfillParameters) -> None:
        self.stops = StopStrings(tuple(stop for stop in parameters.stop if stop))
        self.matched = False
        self.is_truncated = False
        """Whether some of the editor's code was left out of the prompt."""
        self._parameters = parameters
        self._first_text_at: float | None = None
        self._held = ""  # a line break and the indentation so far

    def feed(self, text: str) -> str:
        if self._parameters.n_predict == 0:
            self.matched = True
            return ""
        self._first_text_at = self._first_text_at or time.monotonic()
        text, self._held = self._held + self.stops.feed(text), ""
        if (end := self._end_of(text, time.monotonic() - self._first_text_at)) is not None:
            self.matched = True
            return text[:end]
        if self.stops.matched:
            self.matched = True
            return text
        last_indent = _LAST_INDENT.search(text)
        assert last_indent
        self._held = last_indent[0]
        return text[: last_indent.start()]

    def finish(self) -> str:
        held, self._held = self._held, ""
        return held + self.stops.finish()

    def _end_of(self, text: str, seconds: float) -> int | None:
        is_late = 0 < self._parameters.t_max_predict_ms < 1000 * seconds
        for line in _NEW_LINE.finditer(text):
            if is_late or len(line["indent"]) < self._parameters.n_indent:
                return line.start("indent")
        return None


class CompactResponse(JsonResponse):
    """llama.vim drops a reply that has a space after the colon of `"content":`."""

    separators = (",", ":")


class InfillFormat(ReplyFormat):
    """This is the format of `/infill`. A stream's last event has the figures, and no text."""

    def __init__(self, model: str, suggestion: Suggestion, wanted_fields: list[str]) -> None:
        self._model = model
        self._suggestion = suggestion
        self._wanted_fields = wanted_fields

    def streamed(self, event: Event) -> Iterator[str]:
        if isinstance(event, Text):
            yield server_sent({"index": 0, "content": event.text, "stop": False})
        elif isinstance(event, End):
            yield server_sent(self._result("", event))

    def whole(self, events: Sequence[Event]) -> Response:
        end = events[-1]
        assert isinstance(end, End)
        return CompactResponse(self._result(text_of(events), end))

    def failed(self, error: ApiError) -> Iterator[str]:
        yield server_sent(_error_body(error))

    def _result(self, content: str, end: End) -> JsonObject:
        reading = end.first_text_seconds or end.seconds
        timings = {
            "cache_n": end.cached_input_tokens,
            **_speed("prompt", end.input_tokens - end.cached_input_tokens, reading),
            **_speed("predicted", end.generated_tokens, end.seconds - reading),
        }
        result = {
            "index": 0,
            "content": content,
            "stop": True,
            "model": self._model,
            "stop_type": self._stop_type(end),
            "stopping_word": self._suggestion.stops.match or "",
            "truncated": self._suggestion.is_truncated,
            "tokens_evaluated": end.input_tokens,
            "tokens_predicted": end.generated_tokens,
            "tokens_cached": end.input_tokens + end.generated_tokens,
            "timings": timings,
        }
        if not self._wanted_fields:
            return result
        by_path = result | {f"timings/{name}": value for name, value in timings.items()}
        return {path: by_path[path] for path in self._wanted_fields if path in by_path}

    def _stop_type(self, end: End) -> str:
        if self._suggestion.stops.matched:
            return "word"
        return "limit" if self._suggestion.matched or end.finish_reason != "stop" else "eos"


def _speed(phase: str, tokens: int, seconds: float) -> JsonObject:
    return {
        f"{phase}_n": tokens,
        f"{phase}_ms": 1000 * seconds,
        f"{phase}_per_token_ms": 1000 * seconds / tokens if tokens else 0.0,
        f"{phase}_per_second": tokens / seconds if seconds else 0.0,
    }


def _error_body(error: ApiError) -> JsonObject:
    return {"error": {"code": error.status, "message": str(error), "type": error.kind}}


async def _infill(served: Served, http: Request) -> Response:
    body = await json_body(http)
    model = await served.find_chat(ModelChoice.parse(body).model)
    parameters = InfillParameters.parse(body)
    whole_request = parameters.request()
    suggestion = Suggestion(parameters)

    def answer(backend: ChatBackend, interrupt: Interrupt) -> Iterator[Event]:
        request = fitted(whole_request, backend)
        suggestion.is_truncated = request is not whole_request
        return until(suggestion, backend.events(request, interrupt))

    note_request(http, model.name, parameters.ignored(body))
    format = InfillFormat(model.name, suggestion, parameters.response_fields)
    return JobResponse(served.job(model, answer), format, parameters.stream, served.stopping)


INFILL = Api([ApiRoute("POST", "/infill", _infill)], _error_body)
