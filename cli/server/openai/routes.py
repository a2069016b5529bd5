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
from streamers.protocols import ChatBackend

from ..catalog import context_length, public_name
from ..guard import MAX_AUDIO_BYTES
from ..loaded import ServedModel
from ..parameters import ModelChoice, json_body, note_request
from ..replies import JobResponse, JsonObject, JsonResponse
from ..served import Api, ApiRoute, Served, answer_all, on_a_thread
from .audio import AudioParameters, Task, TranscriptFormat, form_values, uploaded_file
from .completions import ChatParameters, CompletionParameters
from .embeddings import embeddings
from .generation import GenerationParameters
from .responses import ResponsesParameters
from .shapes import error_body, with_openai_errors

_MAX_FORM_FIELDS = 200
_LONGEST_ALIAS = 100
_OPENAI_SPEECH_MODEL = re.compile(r"whisper-1|gpt-([\w.-]+-)?transcribe(-[\w-]+)?")


async def _generate(kind: type[GenerationParameters], served: Served, http: Request) -> Response:
    body = await json_body(http)
    model = await served.find_chat(ModelChoice.parse(body).model)
    parameters = kind.parse(body)
    requests = parameters.requests()

    def answer(backend: ChatBackend, interrupt: Interrupt) -> Iterator[Event]:
        events = answer_all(backend, requests, interrupt)
        return with_openai_errors(events, backend.info.context_limit)

    note_request(http, model.name, parameters.ignored(body))
    format = parameters.reply_format(model.name)
    return JobResponse(served.job(model, answer), format, parameters.stream, served.stopping)


async def _transcribe(task: Task, served: Served, http: Request) -> Response:
    form = await http.form(max_files=1, max_fields=_MAX_FORM_FIELDS)
    with ExitStack() as close_if_refused:
        for _, value in form.multi_items():
            if isinstance(value, UploadFile):
                close_if_refused.enter_context(value.file)
        file = uploaded_file(form)
        values = form_values(form)
        name = ModelChoice.parse(values).model
        backend = served.find_speech("" if _is_speech_alias(name, served) else name)
        parameters = AudioParameters.parse(values)
        request = parameters.request(file, task)
        close_after_job = close_if_refused.pop_all()

    def job(interrupt: Interrupt) -> Iterator[Event]:
        with close_after_job, served.transcription_turns.take(interrupt):
            yield from backend.events(request, interrupt)

    note_request(http, public_name(backend.info.name), parameters.ignored(values))
    return JobResponse(job, TranscriptFormat(parameters, task), parameters.stream, served.stopping)


async def _models(served: Served, http: Request) -> Response:
    def cards() -> list[JsonObject]:
        chats = [_chat_card(model, served) for model in served.chats.all()]
        return [*chats, *_other_cards(served).values()]

    return JsonResponse({"object": "list", "data": await on_a_thread(cards)})


async def _model(served: Served, http: Request) -> Response:
    name = http.path_params["name"]

    def card() -> JsonObject:
        if _is_speech_alias(name, served):
            return _card(name, served)
        return _other_cards(served).get(name) or _chat_card(served.chats.find(name), served)

    return JsonResponse(await on_a_thread(card))


def _card(name: str, served: Served, context: int | None = None) -> JsonObject:
    """OpenAI has no field for the context, so clients look for OpenRouter's or vLLM's."""
    card = {"id": name, "object": "model", "created": served.started, "owned_by": "streamgen"}
    return card | {"context_length": context, "max_model_len": context}


def _chat_card(model: ServedModel[ChatBackend], served: Served) -> JsonObject:
    return _card(model.name, served, context_length(model.path, served.ctx_size))


def _other_cards(served: Served) -> dict[str, JsonObject]:
    """Return those of the embedding and speech models, by name."""
    files = served.embedders.files()
    cards = {name: _card(name, served, context_length(path)) for name, path in files.items()}
    for backend in served.speech:
        name = public_name(backend.info.name)
        cards[name] = _card(name, served)
    return cards


def _is_speech_alias(name: str, served: Served) -> bool:
    """OpenAI's names for their speech models mean ours, if there is one."""
    if not served.speech or len(name) > _LONGEST_ALIAS:
        return False
    return bool(_OPENAI_SPEECH_MODEL.fullmatch(name))


_ROUTES = [
    ApiRoute("POST", "/v1/chat/completions", partial(_generate, ChatParameters)),
    ApiRoute("POST", "/v1/responses", partial(_generate, ResponsesParameters)),
    ApiRoute("POST", "/v1/completions", partial(_generate, CompletionParameters)),
    ApiRoute("POST", "/v1/embeddings", embeddings),
    ApiRoute(
        "POST", "/v1/audio/transcriptions", partial(_transcribe, "transcribe"), MAX_AUDIO_BYTES
    ),
    ApiRoute("POST", "/v1/audio/translations", partial(_transcribe, "translate"), MAX_AUDIO_BYTES),
    ApiRoute("GET", "/v1/models", _models),
    ApiRoute("GET", "/v1/models/{name:path}", _model),
]
OPENAI = Api(_ROUTES, error_body)
