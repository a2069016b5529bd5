"""`/v1/embeddings`, through OpenAI's client, on a toy."""

import shutil

import numpy as np
import openai
import pytest
from support.embedding import WIDTH, write_bert
from support.serving import error_of, serve_here

from streamers import Embedder
from streamers.backends.models import DEFAULT_EMBEDDING_MODEL as DEFAULT
from streamers.backends.models import embedding_model, remove, store
from streamgen.server import embedders as embedders_module
from streamgen.server.embedders import Embedders
from streamgen.server.replies import ApiError

PATH = "/v1/embeddings"
TEXTS = ["a cat", "two dogs"]


def keep(name, file):
    def build(workspace):
        shutil.copy(file, workspace.out / "model.gguf")
        return store.Built("model.gguf")

    store.obtain(name, "embedding", build)


@pytest.fixture
def model(cache, tmp_path):
    file = embedding_model(write_bert(tmp_path / "bert"))
    keep(DEFAULT, file)
    return file


@pytest.fixture
def client(model):
    with serve_here() as served:
        yield served


def vectors_of(reply):
    return np.array([each.embedding for each in reply.data])


def test_strings_lists_and_both_encodings_give_the_librarys_vectors(client, model):
    expected = Embedder(model, threads=1).embed(TEXTS)
    create = client.sdk().embeddings.create
    reply = create(model="text-embedding-3-small", input=TEXTS, encoding_format="float")
    assert vectors_of(reply) == pytest.approx(expected, abs=0.002)
    assert (reply.model, [each.index for each in reply.data]) == (DEFAULT, [0, 1])
    assert (reply.usage.prompt_tokens, reply.usage.total_tokens) == (15, 15)
    with openai.OpenAI(
        base_url=client.url, api_key="key", http_client=openai.DefaultHttpxClient(trust_env=False)
    ) as plain:  # which asks for base64, and decodes it
        reply = plain.embeddings.create(model="all-MiniLM-L6-v2", input=TEXTS[1])
    assert vectors_of(reply) == pytest.approx(expected[1:], abs=0.002)
    assert DEFAULT in [each.id for each in client.sdk().models.list()]
    assert "cat" not in "".join(client.log)


def test_fewer_dimensions_are_the_first_ones_at_the_length_1(client, model):
    start = Embedder(model, threads=1).embed("a cat")[:8]
    create = client.sdk().embeddings.create
    reply = create(model=DEFAULT, input="a cat", dimensions=8, encoding_format="float")
    assert reply.data[0].embedding == pytest.approx(start / np.linalg.norm(start), abs=0.002)


def test_bad_requests_name_their_parameter(client):
    with pytest.raises(openai.BadRequestError, match="text 1 has 72 tokens") as raised:
        client.sdk().embeddings.create(model=DEFAULT, input=["a", "z" * 70])
    assert raised.value.code == "context_length_exceeded"
    for body, parameter, words in [
        ({"input": None}, "input", "missing"),
        ({"input": []}, "input", "empty"),
        ({"input": ["a", ""]}, "input", "text 1 of input is empty"),
        ({"input": [[1, 2]]}, "input", "token ids"),
        ({"input": ["a"] * 2049}, "input", "up to 2,048"),
        ({"dimensions": 0}, "dimensions", "1"),
        ({"dimensions": WIDTH + 1}, "dimensions", f"up to {WIDTH}"),
        ({"encoding_format": "hex"}, "encoding_format", "float or base64"),
    ]:
        status, named, message = error_of(client.ask({"input": "a"} | body, PATH))
        assert (status, named) == (400, parameter) and words in message


def test_a_request_names_no_path_and_starts_no_download(hub, client, model):
    write_bert(hub.root / "me/bert")
    for name in (str(model), str(model.parents[3] / "bert"), "me/bert"):
        status, _, message = error_of(client.ask({"input": "a", "model": name}, PATH))
        assert status == 404 and f"This route has: {DEFAULT}." in message
    keep("me/other", model)
    remove(DEFAULT)
    status, _, message = error_of(client.ask({"input": "a"}, PATH))
    assert status == 404 and f"streamgen models pull {DEFAULT}" in message
    assert client.ask({"input": "a", "model": "other"}, PATH)[0] == 200
    assert not hub.requests


def test_a_model_named_at_the_start_is_the_default_and_tells_no_path(model):
    embedders = Embedders(1, (str(model), model))
    assert list(embedders.files()) == ["model.gguf", DEFAULT]
    for found in (embedders.find(""), embedders.find("model.gguf"), *embedders.started()):
        assert (found.name, found.path) == ("model.gguf", model)
    with pytest.raises(ApiError):
        embedders.find(str(model))


def test_a_short_name_is_looked_up_once_and_not_listed_beside_the_whole(model, monkeypatch):
    embedders = Embedders(1)
    found = embedders.find("MiniLM")
    monkeypatch.delattr(embedders_module, "model_on_disk")
    assert embedders.find("MiniLM").path == found.path
    assert list(Embedders(1, ("MiniLM", found.path)).files()) == ["MiniLM"]
