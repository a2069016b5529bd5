"""Lists OpenAI's routes, and joins each one's parameters, model and reply format."""

import re
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial

from starlette.datastructures import UploadFile
from starlette.requests import Request
from starlette.responses import Response

from streamers import Interrupt
from streamers.events import Event

from ..guard import MAX_AUDIO_BYTES
from ..parameters import ModelChoice, json_body, note_request
from ..replies import JobResponse, JsonObject, JsonResponse
from ..served import Api, ApiRoute, Served, answer_all, find_model, public_name
from .audio import AudioParameters, Task, TranscriptFormat, form_values, uploaded_file
from .completions import ChatParameters, CompletionParameters
from .generation import GenerationParameters
from .responses import ResponsesParameters
from .shapes import error_body, with_openai_errors

_MAX_FORM_FIELDS = 200
_LONGEST_ALIAS = 100
_OPENAI_SPEECH_MODEL = re.compile(r"whisper-1|gpt-([\w.-]+-)?transcribe(-[\w-]+)?")


async def _generate(kind: type[GenerationParameters], served: Served, http: Request) -> Response:
    body = await json_body(http)
    backend = find_model(ModelChoice.parse(body).model, served.chats)
    parameters = kind.parse(body)
    requests = parameters.requests()

    def job(interrupt: Interrupt) -> Iterator[Event]:
        events = answer_all(backend, requests, interrupt)
        return with_openai_errors(events, backend.info.context_limit)

    note_request(http, public_name(backend), parameters.ignored(body))
    format = parameters.reply_format(public_name(backend))
    return JobResponse(job, format, parameters.stream, served.stopping)


async def _transcribe(task: Task, served: Served, http: Request) -> Response:
    form = await http.form(max_files=1, max_fields=_MAX_FORM_FIELDS)
    with ExitStack() as close_if_refused:
        for _, value in form.multi_items():
            if isinstance(value, UploadFile):
                close_if_refused.enter_context(value.file)
        file = uploaded_file(form)
        values = form_values(form)
        name = ModelChoice.parse(values).model
        backend = find_model("" if _is_speech_alias(name, served) else name, served.speech)
        parameters = AudioParameters.parse(values)
        request = parameters.request(file, task)
        close_after_job = close_if_refused.pop_all()

    def job(interrupt: Interrupt) -> Iterator[Event]:
        with close_after_job, served.transcription_turns.take(interrupt):
            yield from backend.events(request, interrupt)

    note_request(http, public_name(backend), parameters.ignored(values))
    return JobResponse(job, TranscriptFormat(parameters, task), parameters.stream, served.stopping)


async def _models(served: Served, http: Request) -> Response:
    names = dict.fromkeys(map(public_name, served.models))
    return JsonResponse({"object": "list", "data": [_model_card(name, served) for name in names]})


async def _model(served: Served, http: Request) -> Response:
    name = http.path_params["name"]
    if not _is_speech_alias(name, served):
        name = public_name(find_model(name, served.models))
    return JsonResponse(_model_card(name, served))


def _model_card(name: str, served: Served) -> JsonObject:
    return {"id": name, "object": "model", "created": served.started, "owned_by": "streamgen"}


def _is_speech_alias(name: str, served: Served) -> bool:
    """OpenAI's names for their speech models mean ours, if there is one."""
    if not served.speech or len(name) > _LONGEST_ALIAS:
        return False
    return bool(_OPENAI_SPEECH_MODEL.fullmatch(name))


_ROUTES = [
    ApiRoute("POST", "/v1/chat/completions", partial(_generate, ChatParameters)),
    ApiRoute("POST", "/v1/responses", partial(_generate, ResponsesParameters)),
    ApiRoute("POST", "/v1/completions", partial(_generate, CompletionParameters)),
    ApiRoute(
        "POST", "/v1/audio/transcriptions", partial(_transcribe, "transcribe"), MAX_AUDIO_BYTES
    ),
    ApiRoute("POST", "/v1/audio/translations", partial(_transcribe, "translate"), MAX_AUDIO_BYTES),
    ApiRoute("GET", "/v1/models", _models),
    ApiRoute("GET", "/v1/models/{name:path}", _model),
]
OPENAI = Api(_ROUTES, error_body)
