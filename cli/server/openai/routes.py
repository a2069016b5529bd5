"""Says which routes there are, and joins each one's parameters, model and reply format."""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial

from starlette.applications import Starlette
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from streamers import Interrupt
from streamers.events import Event
from streamers.protocols import ChatBackend, SpeechBackend

from ..errors import ApiError, JsonResponse, note
from ..replies import JobResponse, JsonObject
from ..served import (
    ModelChoice,
    Turns,
    answer_all,
    find_model,
    find_speech_model,
    is_openai_speech_model,
    public_name,
)
from .audio import AudioParameters, Task, TranscriptFormat, form_values, uploaded_file
from .completions import ChatParameters, CompletionParameters
from .generation import GenerationParameters
from .responses import ResponsesParameters

_TRANSCRIPTIONS_AT_ONCE = 2  # each holds batches of audio in memory
_MAX_FORM_FIELDS = 200
_MAX_LOGGED_CHARACTERS = 100


def application(
    chats: Sequence[ChatBackend], speech: Sequence[SpeechBackend], stopping: Interrupt
) -> Starlette:
    api = Api(chats, speech, stopping)
    routes = [
        Route("/v1/chat/completions", api.chat_completions, methods=["POST"]),
        Route("/v1/responses", api.responses, methods=["POST"]),
        Route("/v1/completions", api.completions, methods=["POST"]),
        Route("/v1/audio/transcriptions", api.transcriptions, methods=["POST"]),
        Route("/v1/audio/translations", api.translations, methods=["POST"]),
        Route("/v1/models", api.models),
        Route("/v1/models/{name:path}", api.model),
        Route("/health", api.health),
    ]
    handlers = dict.fromkeys(
        (ApiError, HTTPException, ClientDisconnect, Exception), _error_response
    )
    return Starlette(routes=routes, exception_handlers=handlers)


class Api:
    """This holds the served models, and has a method for each route."""

    def __init__(
        self, chats: Sequence[ChatBackend], speech: Sequence[SpeechBackend], stopping: Interrupt
    ) -> None:
        self._stopping = stopping
        self._chats = chats
        self._speech = speech
        self._all: list[ChatBackend | SpeechBackend] = [*chats, *speech]
        self._started = int(time.time())
        self._transcription_turns = Turns(_TRANSCRIPTIONS_AT_ONCE)

    async def chat_completions(self, http: Request) -> Response:
        return await self._generate(http, ChatParameters)

    async def responses(self, http: Request) -> Response:
        return await self._generate(http, ResponsesParameters)

    async def completions(self, http: Request) -> Response:
        return await self._generate(http, CompletionParameters)

    async def transcriptions(self, http: Request) -> Response:
        return await self._transcribe(http, "transcribe")

    async def translations(self, http: Request) -> Response:
        return await self._transcribe(http, "translate")

    async def models(self, http: Request) -> Response:
        names = dict.fromkeys(map(public_name, self._all))
        return JsonResponse({"object": "list", "data": [self._model_card(name) for name in names]})

    async def model(self, http: Request) -> Response:
        name = http.path_params["name"]
        if not (self._speech and is_openai_speech_model(name)):
            name = public_name(find_model(name, self._all))
        return JsonResponse(self._model_card(name))

    async def health(self, http: Request) -> Response:
        return JsonResponse({"status": "ok"})

    def _model_card(self, name: str) -> JsonObject:
        return {"id": name, "object": "model", "created": self._started, "owned_by": "streamgen"}

    async def _generate(
        self, http: Request, parameters_class: type[GenerationParameters]
    ) -> Response:
        try:
            body = await http.json()
        except (ValueError, RecursionError) as error:
            raise ApiError(f"the body is not JSON: {error}.") from None
        backend = find_model(ModelChoice.parse(body).model, self._chats)
        parameters = parameters_class.parse(body)
        job = partial(answer_all, backend, parameters.requests())
        _note_request(http, public_name(backend), parameters.ignored(body))
        format = parameters.reply_format(public_name(backend))
        return JobResponse(job, format, parameters.stream, self._stopping)

    async def _transcribe(self, http: Request, task: Task) -> Response:
        form = await http.form(max_files=1, max_fields=_MAX_FORM_FIELDS)
        with ExitStack() as close_if_refused:
            for _, value in form.multi_items():
                if isinstance(value, UploadFile):
                    close_if_refused.enter_context(value.file)
            file = uploaded_file(form)
            values = form_values(form)
            backend = find_speech_model(ModelChoice.parse(values).model, self._speech)
            parameters = AudioParameters.parse(values)
            request = parameters.request(file, task)
            close_after_job = close_if_refused.pop_all()

        def job(interrupt: Interrupt) -> Iterator[Event]:
            with close_after_job, self._transcription_turns.take(interrupt):
                yield from backend.events(request, interrupt)

        _note_request(http, public_name(backend), parameters.ignored(values))
        format = TranscriptFormat(parameters, task)
        return JobResponse(job, format, parameters.streams, self._stopping)


def _note_request(http: Request, model: str, ignored: list[str]) -> None:
    note(http.scope, model)
    if ignored:
        names = " ".join(name if name.isidentifier() else "?" for name in ignored)
        note(http.scope, f"ignored {names:.{_MAX_LOGGED_CHARACTERS}}")


async def _error_response(http: Request, error: Exception) -> Response:
    if isinstance(error, ApiError):
        return error.response()
    if isinstance(error, HTTPException):
        message = f"{http.method} {http.url.path}: {error.detail}"
        return ApiError(message, status=error.status_code).response()
    if isinstance(error, ClientDisconnect):
        return ApiError.client_left().response()
    return ApiError.from_exception(error).response()
