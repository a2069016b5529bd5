"""Pictures in the three protocols, shown to a toy model that sees."""

import base64
import io
import json
import socket
import struct

import pytest
from PIL import Image
from support.ggufs import write_gguf
from support.seeing import noise, write_seer
from support.serving import CHAT_PATH, MESSAGES_PATH, RESPONSES_PATH, Scripted, serve_here

from streamers.backends.llama import Generator
from streamers.chat.messages import Picture
from streamers.protocols import ChatInfo

PICTURE = noise(1)
every_route = pytest.mark.parametrize("path", [CHAT_PATH, RESPONSES_PATH, MESSAGES_PATH])


@pytest.fixture(scope="module")
def backend():
    return Scripted(ChatInfo("scripted", 100, 100))


@pytest.fixture(scope="module")
def client(backend, tmp_path_factory):
    toy = write_gguf(tmp_path_factory.mktemp("blind") / "toy.gguf")
    with (
        Generator(write_seer(tmp_path_factory.mktemp("seer")), threads=1, cache=False) as seer,
        Generator(toy, threads=1, cache=False) as blind,
    ):
        seer.name, blind.name = "seer", "blind"
        with serve_here([backend, seer, blind]) as started:
            yield started


def body_for(path, url, model="", in_result=False):
    """A request with some text and then a picture, from the user or from a tool."""
    if path == CHAT_PATH:
        parts = [{"type": "text", "text": "See"}, {"type": "image_url", "image_url": {"url": url}}]
        result = {"role": "tool", "tool_call_id": "a", "content": parts}
    elif path == RESPONSES_PATH:
        parts = [{"type": "input_text", "text": "See"}, {"type": "input_image", "image_url": url}]
        result = {"type": "function_call_output", "call_id": "a", "output": parts}
    else:
        source = {"type": "url", "url": url}
        if url.startswith("data:"):
            source = {"type": "base64", "media_type": "image/png", "data": url.partition(",")[2]}
        parts = [{"type": "text", "text": "See"}, {"type": "image", "source": source}]
        block = {"type": "tool_result", "tool_use_id": "a", "content": parts}
        result = {"role": "user", "content": [block]}
    turns = [result if in_result else {"role": "user", "content": parts}]
    if path == RESPONSES_PATH:
        return {"model": model, "input": turns, "max_output_tokens": 1}
    return {"model": model, "messages": turns, "max_tokens": 1}


def refusal_of(reply):
    status, body = reply
    assert status == 400, body
    return json.loads(body)["error"]["message"]


@every_route
@pytest.mark.parametrize("role", ["user", "tool"])
def test_a_picture_keeps_its_place_and_is_read(client, backend, path, role):
    assert client.ask(body_for(path, PICTURE.url, in_result=role == "tool"), path)[0] == 200
    (message,) = backend.requests[-1].messages
    words, picture = message.parts
    assert (message.role, words, picture.to_bytes()) == (role, "See", PICTURE.to_bytes())
    assert client.ask(body_for(path, PICTURE.url, "seer", role == "tool"), path)[0] == 200


def test_a_pictures_tokens_are_counted(client):
    asked = body_for(MESSAGES_PATH, PICTURE.url, "seer")
    counted = json.loads(client.ask(asked, f"{MESSAGES_PATH}/count_tokens")[1])["input_tokens"]
    usage = json.loads(client.ask(asked, MESSAGES_PATH)[1])["usage"]
    assert counted == usage["input_tokens"] + usage["cache_read_input_tokens"] > 30
    blind = client.ask(asked | {"model": "blind"}, f"{MESSAGES_PATH}/count_tokens")
    assert "can't see" in refusal_of(blind)


@every_route
def test_no_address_is_fetched_and_no_path_is_opened(client, path, tmp_path):
    file = tmp_path / "private.png"
    file.write_bytes(PICTURE.to_bytes())
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        for url in (
            f"http://127.0.0.1:{listener.getsockname()[1]}/a.png",
            file.as_uri(),
            str(file),
        ):
            for in_result in (False, True):
                reply = client.ask(body_for(path, url, "seer", in_result), path)
                assert "No address is fetched" in refusal_of(reply)
        with pytest.raises(BlockingIOError):
            listener.accept()


@pytest.fixture(scope="module")
def vast():
    """Only its header says so, which shows that no pixel is read."""
    data = io.BytesIO()
    Image.new("RGB", (1, 1)).save(data, "BMP")
    struct.pack_into("<ii", data.getbuffer(), 18, 12_000, 12_000)
    return Picture.from_bytes(data.getvalue())


@every_route
def test_a_picture_that_cannot_be_seen_is_refused(client, path, vast):
    def refusal(url, model="seer"):
        return refusal_of(client.ask(body_for(path, url, model) | {"stream": True}, path))

    assert "pixels" in refusal(vast.url)
    assert "picture" in refusal(f"data:image/png;base64,{base64.b64encode(b'text').decode()}")
    assert "base64" in refusal("data:image/png;base64,A")
    assert "can't see" in refusal(PICTURE.url, "blind")
