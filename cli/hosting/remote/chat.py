"""The `ChatBackend` for a model on a server, and the choice among that server's models."""

import logging
from collections.abc import Iterator
from contextlib import closing
from dataclasses import asdict
from importlib.util import find_spec
from urllib.parse import urlsplit

from streamers import GenerationRequest, Interrupt, Interrupted, StreamersError
from streamers.events import Error, Event, FinishReason, Start
from streamers.protocols import BackendLost, ChatInfo

from ..local import ChatSpec, ModelSpec
from ..options import MAX_CONTEXT, is_exposed
from .answers import RemoteAnswer, estimated_tokens
from .server import Json, Server, Unreachable, read_key
from .wording import RemoteModel, body_of

_MOST_LISTED = 8
_CONTEXT_KEYS = ("n_ctx", "max_model_len", "context_length", "context_window")

log = logging.getLogger("streamers")


def find_remote_model(
    url: str, name: str | None, ctx_size: int | None, request: GenerationRequest
) -> ChatSpec:
    """Without a `name`, it is the server's only model. `request` is the first that it gets."""
    if not (find_spec("openai") and find_spec("jsonschema")):
        raise StreamersError('--remote needs its extra. In the clone, run: pip install ".[remote]"')
    address = urlsplit(url)
    if read_key() and address.scheme == "http" and is_exposed(f"tcp://{address.hostname}:0"):
        log.warning("%s has no TLS, so anyone on its network can read your key", url)
    with closing(Server(url)) as server:
        card = _card_of(server, name)
    facts = card | card["meta"] if isinstance(card.get("meta"), dict) else card
    sizes = [ctx_size, *map(facts.get, _CONTEXT_KEYS)]
    context = min((size for size in sizes if isinstance(size, int) and size > 0), default=None)
    model = RemoteModel(url, card["id"], str(card.get("owned_by")), context)
    body_of(request, model)  # or every row would fail, each on its own
    return ChatSpec(ModelSpec("remote", model.name, url, asdict(model)))


def _card_of(server: Server, name: str | None) -> Json:
    try:
        cards = server.models()
    except (BackendLost, StreamersError) as error:
        if name is None or isinstance(error, Unreachable):
            raise
        cards = []  # a server need not list its models
    for card in cards:
        if card["id"] == name:
            return card
    owner = cards[0].get("owned_by") if cards else None
    listed = server.quoted(", ".join(card["id"] for card in cards[:_MOST_LISTED])) or "none"
    if name is None:
        if len(cards) == 1 or owner == "streamgen":  # which lists its default first
            return cards[0]
        raise StreamersError(f"choose one of the models at {server.url} with -m. It has: {listed}")
    if owner == "llamacpp":  # it would answer under any name
        meant = [card for card in cards if name.lower() in card["id"].lower()]
        if len(meant) != 1:
            raise StreamersError(f"{server.url} has no model {name!r}. It has: {listed}")
        return meant[0]
    return {"id": name, "owned_by": owner}  # it may know more names than it lists


class RemoteChat:
    """Sends each request to the server. A context of unknown size is left for it to judge."""

    def __init__(self, spec: ModelSpec) -> None:
        self._model = RemoteModel(**spec.settings)
        self._server = Server(self._model.url)
        context = self._model.context or MAX_CONTEXT
        self.info = ChatInfo(self._model.name, context, context)

    def events(self, request: GenerationRequest, interrupt: Interrupt) -> Iterator[Event]:
        """A lost server raises if the request is one of many, so that their job can stop."""
        request = request.as_guided()
        answer = RemoteAnswer(request)
        reason: FinishReason
        try:
            try:
                yield from self._follow(request, answer, interrupt)
            finally:
                answer.flush()
            reason = answer.finish()
        except Interrupted:
            reason = "interrupted"
        except StreamersError as error:
            answer.events.add(Error, self._server.without_key(str(error)), error.code or None)
            reason = "error"
        except BackendLost as error:
            if request.index is not None:
                raise
            answer.events.add(Error, str(error))
            reason = "error"
        yield from answer.end(reason)

    def count(self, request: GenerationRequest) -> int:
        return estimated_tokens(request.as_guided())

    def close(self, wait: bool = True) -> None:
        self._server.close()

    def _follow(
        self, request: GenerationRequest, answer: RemoteAnswer, interrupt: Interrupt
    ) -> Iterator[Event]:
        url = self._model.url
        body = body_of(request, self._model)
        path = "/completions" if request.raw else "/chat/completions"
        yield Start(self.info.name, device=urlsplit(url).netloc, index=request.index)
        with closing(self._server.stream(path, body, interrupt)) as chunks:
            for chunk in chunks:
                try:
                    answer.take(chunk)
                except (AttributeError, TypeError):
                    raise BackendLost(f"{url} does not answer as OpenAI's API does.") from None
                yield from answer.events.take()
                if answer.has_met_stop_string:
                    break
        if answer.finish_reason is None:
            raise Unreachable(f"{url} broke off before the answer was whole. Try again.")
