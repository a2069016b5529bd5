"""Answers `/v1/embeddings` with a vector for each text."""

import asyncio
import base64
from contextlib import ExitStack
from http import HTTPStatus
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field, field_validator
from starlette.requests import Request
from starlette.responses import Response

from streamers import Interrupt, Interrupted, StreamersError, TextTooLongError
from streamers.errors import EngineError
from streamers.interrupt import in_background

from ..catalog import LONGEST_NAME
from ..log import note
from ..parameters import RouteParameters, json_body, note_request
from ..replies import ApiError, JsonObject, JsonResponse
from ..served import Served
from .shapes import CONTEXT_LENGTH_EXCEEDED

if TYPE_CHECKING:
    from streamers import Embedder

_MAX_TEXTS = 2048  # as at OpenAI


class EmbeddingParameters(RouteParameters):
    """These are the parameters of `/v1/embeddings`."""

    harmless = ("user",)

    model: str = Field("", max_length=LONGEST_NAME)
    input: list[str] = Field(min_length=1)
    encoding_format: Literal["float", "base64"] = "float"
    dimensions: int | None = Field(None, ge=1)

    @field_validator("input", mode="before")
    @classmethod
    def _as_texts(cls, given: Any) -> Any:
        """Clients that send token ids take them from OpenAI's vocabulary, which ours is not."""
        texts = given if isinstance(given, list) else [given]
        if not all(isinstance(text, str) for text in texts):
            raise ValueError(
                "input must be a string or a list of strings, and token ids are not taken. "
                "In LangChain, set check_embedding_ctx_length=False."
            )
        if "" in texts:
            raise ValueError(f"text {texts.index('')} of input is empty. Leave it out.")
        if len(texts) > _MAX_TEXTS:
            raise ValueError(f"input has {len(texts):,} texts. Send up to {_MAX_TEXTS:,} at once.")
        return texts


async def embeddings(served: Served, http: Request) -> Response:
    """The work is on a thread, which stops if the client leaves or the server does."""
    body = await json_body(http)
    parameters = EmbeddingParameters.parse(body)
    interrupt = Interrupt()

    def answer() -> Response:
        model = served.embedders.find(parameters.model)
        note_request(http, model.name, parameters.ignored(body))
        with ExitStack() as in_use:
            try:
                embedder = in_use.enter_context(served.loaded.use(model, interrupt))
            except StreamersError as error:
                message = str(error).replace(str(model.path), model.name)
                raise ApiError(message, "model", status=HTTPStatus.INTERNAL_SERVER_ERROR) from None
            reply = _reply(embedder, model.name, parameters, interrupt)
        note(http.scope, f"{reply['usage']['prompt_tokens']} tokens in")
        return JsonResponse(reply)

    leaving = asyncio.ensure_future(http.receive())  # after the body, all that can come is that
    leaving.add_done_callback(lambda _: interrupt.request())
    try:
        with served.stopping.waking(interrupt.request):
            return await asyncio.wrap_future(in_background(answer))
    except Interrupted:
        raise (ApiError.client_left() if leaving.done() else ApiError.server_stopped()) from None
    except TextTooLongError as error:
        raise ApiError(str(error), "input", code=CONTEXT_LENGTH_EXCEEDED) from None
    except EngineError as error:
        raise ApiError.from_exception(error) from None
    except StreamersError as error:
        raise ApiError(str(error), "input") from None
    finally:
        leaving.cancel()


def _reply(
    embedder: "Embedder", name: str, parameters: EmbeddingParameters, interrupt: Interrupt
) -> JsonObject:
    from streamers.backends.llama.embedder import normalised

    dimensions = parameters.dimensions or embedder.dimensions
    if dimensions > embedder.dimensions:
        message = f"dimensions is {dimensions}, and {name} gives up to {embedder.dimensions}."
        raise ApiError(message, "dimensions")
    sequences = embedder.tokenize(parameters.input)
    vectors = normalised(embedder.embed_tokens(sequences, interrupt)[:, :dimensions])
    if parameters.encoding_format == "base64":
        encoded = [base64.b64encode(row.astype("<f4").tobytes()).decode() for row in vectors]
    else:
        encoded = vectors.tolist()
    tokens = sum(map(len, sequences))
    return {
        "object": "list",
        "model": name,
        "data": [
            {"object": "embedding", "index": index, "embedding": vector}
            for index, vector in enumerate(encoded)
        ],
        "usage": {"prompt_tokens": tokens, "total_tokens": tokens},
    }
