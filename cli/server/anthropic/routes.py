"""Lists Anthropic's routes, and joins each one's parameters, model and reply format."""

from collections.abc import Iterator
from dataclasses import replace

from starlette.requests import Request
from starlette.responses import Response

from streamers import Interrupt
from streamers.events import End, Event
from streamers.filters.markers import StopStrings
from streamers.protocols import ChatBackend

from ..endings import until
from ..loaded import ServedModel
from ..parameters import ModelChoice, json_body, note_request
from ..replies import ApiError, JobResponse
from ..served import Api, ApiRoute, Served, answer_all
from .parameters import MessagesParameters
from .shapes import CountFormat, MessageFormat, error_body, with_anthropics_errors


async def _messages(served: Served, http: Request) -> Response:
    model, parameters = await _read(served, http)
    request = parameters.request()
    stops = StopStrings(parameters.stops)

    def answer(backend: ChatBackend, interrupt: Interrupt) -> Iterator[Event]:
        return with_anthropics_errors(until(stops, answer_all(backend, [request], interrupt)))

    format = MessageFormat(model.name, stops, parameters.thinks)
    return JobResponse(served.job(model, answer), format, parameters.stream, served.stopping)


async def _count_tokens(served: Served, http: Request) -> Response:
    model, parameters = await _read(served, http)
    request = parameters.request()

    def count(backend: ChatBackend, interrupt: Interrupt) -> Iterator[Event]:
        yield replace(End.empty(), input_tokens=backend.count(request))

    return JobResponse(served.job(model, count), CountFormat(), False, served.stopping)


async def _read(
    served: Served, http: Request
) -> tuple[ServedModel[ChatBackend], MessagesParameters]:
    body = await json_body(http)
    model = await _find_model(ModelChoice.parse(body).model, served)
    parameters = MessagesParameters.parse(body)
    note_request(http, model.name, parameters.ignored(body))
    return model, parameters


async def _find_model(name: str, served: Served) -> ServedModel[ChatBackend]:
    """Anthropic's own names mean the default, since clients choose among them unasked."""
    try:
        return await served.find_chat(name)
    except ApiError:
        if name.startswith("claude-") and (started := served.chats.started()):
            return started[0]
        raise


_ROUTES = [
    ApiRoute("POST", "/v1/messages", _messages),
    ApiRoute("POST", "/v1/messages/count_tokens", _count_tokens),
]
ANTHROPIC = Api(_ROUTES, error_body)
