"""Reads the parameters of the two audio routes, and words their transcripts."""

import json
from collections.abc import Iterator, Mapping, Sequence
from string import ascii_uppercase
from typing import Any, ClassVar, Literal

from pydantic import Field
from starlette.datastructures import FormData, UploadFile
from starlette.responses import PlainTextResponse, Response

from streamers import RequestError, StreamersError, TranscriptionRequest, language_name
from streamers.events import ChunkEnd, End, Event, Start, Text
from streamers.formats import Layout

from ..parameters import RouteParameters
from ..replies import ApiError, JsonObject, JsonResponse, server_sent, text_of
from .shapes import DONE, OpenAiFormat

Task = Literal["transcribe", "translate"]
_UNTIMED_FORMATS = ("json", "text")
_STREAMED_FORMATS = (*_UNTIMED_FORMATS, "diarized_json")
_LIST_FIELDS = ("timestamp_granularities", "keywords", "languages")
_SPEAKER_LABELS = tuple(ascii_uppercase)


def uploaded_file(form: FormData) -> UploadFile:
    file = form.get("file")
    if not isinstance(file, UploadFile):
        raise ApiError("file is missing. Send it as multipart/form-data.", "file")
    return file


def form_values(form: FormData) -> dict[str, Any]:
    """Return the fields other than the file. A list's name may be spelled with `[]` or without."""
    values: dict[str, Any] = {}
    for spelling, value in form.multi_items():
        name = spelling.partition("[")[0]
        if name in _LIST_FIELDS:
            values.setdefault(name, []).append(value)
        elif name != "file" and value != "":
            values[name] = value
    return values


class AudioParameters(RouteParameters):
    """These are the parameters of the audio routes. A form's values are all strings."""

    harmless: ClassVar[tuple[str, ...]] = ("user", "chunking_strategy")
    unsupported: ClassVar[Mapping[str, list[Any]]] = {
        "include": [],
        "known_speaker_names": [],
        "known_speaker_references": [],
    }

    model: str = ""
    response_format: Literal["json", "text", "srt", "vtt", "verbose_json", "diarized_json"] = "json"
    stream: bool = Field(False, strict=False)
    timestamp_granularities: list[Literal["word", "segment"]] = Field(default_factory=list)
    language: str | None = None
    languages: list[str] = Field(default_factory=list)
    prompt: str | None = None
    keywords: list[str] = Field(default_factory=list)
    temperature: float = Field(0, strict=False, ge=0, le=1)
    """This is only checked. The search looks for the likeliest words at any temperature."""

    @property
    def labels_speakers(self) -> bool:
        return self.response_format == "diarized_json"

    def request(self, file: UploadFile, task: Task) -> TranscriptionRequest:
        if "word" in self.timestamp_granularities and self.response_format != "verbose_json":
            message = "timestamp_granularities needs the response_format verbose_json."
            raise ApiError(message, "timestamp_granularities")
        if self.stream and self.response_format not in _STREAMED_FORMATS:
            message = f"a stream has no response_format {self.response_format}."
            raise ApiError(message, "response_format")
        try:
            return TranscriptionRequest(
                file.file,
                name=file.filename or "the file",
                task=task,
                language=self.language or ",".join(self.languages),
                initial_prompt=self.prompt or None,
                vocabulary=self.keywords,
                word_timestamps=self.response_format not in _UNTIMED_FORMATS,
                speaker_names=_SPEAKER_LABELS if self.labels_speakers else (),
            )
        except RequestError as error:
            raise ApiError(str(error), "keywords") from None
        except StreamersError as error:
            raise ApiError(str(error), "language") from None


class TranscriptFormat(OpenAiFormat):
    """This is the format of the audio routes."""

    def __init__(self, parameters: AudioParameters, task: Task) -> None:
        self._parameters = parameters
        self._task = task
        self._text_sent = ""
        self._segments_sent = 0

    def streamed(self, event: Event) -> Iterator[str]:
        if isinstance(event, Text):
            delta = event.text if self._text_sent else event.text.lstrip()
            if delta:
                self._text_sent += delta
                yield server_sent({"type": "transcript.text.delta", "delta": delta})
        elif isinstance(event, ChunkEnd) and self._parameters.labels_speakers:
            yield server_sent(_speakers_segment(self._segments_sent, event))
            self._segments_sent += 1
        elif isinstance(event, End):
            yield server_sent({"type": "transcript.text.done", "text": self._text_sent})
            yield DONE

    def whole(self, events: Sequence[Event]) -> Response:
        start = events[0]
        assert isinstance(start, Start)
        chunks = [event for event in events if isinstance(event, ChunkEnd)]
        text = text_of(events).strip()
        # Some files don't say how long they are, and then the last words tell.
        duration = start.duration or max((chunk.end for chunk in chunks), default=0.0)
        head = {"task": self._task, "duration": duration, "text": text}
        match self._parameters.response_format:
            case "json":
                return JsonResponse({"text": text})
            case "text":
                return PlainTextResponse(text + "\n")
            case "verbose_json":
                body = json.loads(_as_transcribe_writes("json", events))
                return JsonResponse(body | head | self._verbose_fields(start, chunks))
            case "diarized_json":
                segments = [_speakers_segment(at, chunk) for at, chunk in enumerate(chunks)]
                return JsonResponse(head | {"segments": segments})
            case subtitles:
                return PlainTextResponse(_as_transcribe_writes(subtitles, events))

    def _verbose_fields(self, start: Start, chunks: list[ChunkEnd]) -> JsonObject:
        language = "en" if self._task == "translate" else start.language
        fields: JsonObject = {"language": language_name(language or "")}
        if "word" in self._parameters.timestamp_granularities:
            fields["words"] = [
                {"word": word.word.strip(), "start": word.start, "end": word.end}
                for each in chunks
                for word in each.chunk.words
            ]
        return fields


def _speakers_segment(number: int, chunk: ChunkEnd) -> JsonObject:
    return {
        "type": "transcript.text.segment",
        "id": f"seg_{number}",
        "start": chunk.start,
        "end": chunk.end,
        "text": chunk.text.strip(),
        "speaker": chunk.speaker,
    }


def _as_transcribe_writes(format: str, events: Sequence[Event]) -> str:
    parts: list[str] = []
    output = Layout().output(format, parts.append)
    for event in events:
        output(event)
    return "".join(parts)
