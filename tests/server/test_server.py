"""The real command on real models, used through OpenAI's SDK and plain HTTP."""

import json
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

import numpy as np
import openai
import pydantic
import pytest
import srt
from openai.types import Completion
from openai.types.audio import TranscriptionVerbose
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from support.ggufs import TEMPLATE, write_gguf
from support.running import CHAT, GARDEN, HARBOUR, MARKET, THANKS, refusal
from support.serving import serve, upload
from support.sound import samples_of, write

FRANCE = [{"role": "user", "content": [{"type": "text", "text": "What is the capital of France?"}]}]
ASK = {"model": CHAT, "messages": FRANCE, "temperature": 0, "max_tokens": 7}
pytestmark = pytest.mark.filterwarnings("ignore:deprecated")  # the SDK on its older routes


@pytest.fixture(scope="module")
def server(gguf, whisper_folder, tmp_path_factory):
    """It runs in a folder that has a recording, private.ogg."""
    folder = tmp_path_factory.mktemp("server")
    shutil.copy(THANKS, folder / "private.ogg")
    thinker = write_gguf(folder / "thinker.gguf", template=TEMPLATE + "<think>")
    flags = ("-m", CHAT, "-m", thinker, "--whisper-model", "tiny", "--parallel", 2)
    with serve(*flags, cwd=folder) as started:
        yield started


@pytest.fixture
def sdk(server):
    with server.sdk() as client:
        yield client


def test_a_chat_whole_and_streamed_is_valid_by_the_sdks_types(sdk, server):
    asked = ASK | {"logprobs": True, "top_logprobs": 2, "user": "x", "n": 1}
    (whole,) = ChatCompletion.model_validate_json(server.ask(asked)[1]).choices
    assert whole.message.content == "The capital of France is Paris."
    scored = whole.logprobs.content
    assert [len(each.top_logprobs) for each in scored] == [2] * 7
    assert bytes(scored[1].bytes) == b" capital"
    assert scored[1].logprob == scored[1].top_logprobs[0].logprob

    _, stream = server.ask(asked | {"stream": True, "stream_options": {"include_usage": True}})
    *lines, done = stream.split("data: ")[1:]
    *parts, last = map(ChatCompletionChunk.model_validate_json, lines)
    assert "".join(part.choices[0].delta.content or "" for part in parts) == whole.message.content
    assert (done, parts[-1].choices[0].finish_reason) == ("[DONE]\n\n", "length")
    assert (last.usage.total_tokens, last.usage.prompt_tokens_details.cached_tokens) == (44, 36)
    assert len(list(sdk.chat.completions.create(**ASK, stream=True))) == 9


def test_stops_seeds_schemas_and_plain_completions(sdk):
    def said(**options):
        return sdk.chat.completions.create(**ASK | options).choices[0].message.content

    assert said(stop=" is") == "The capital of France"
    assert said(seed=4, temperature=1.5) == said(seed=4, temperature=1.5)
    schema = {"name": "n", "schema": {"enum": ["Oslo"]}}
    assert said(response_format={"type": "json_schema", "json_schema": schema}) == '"Oslo"'
    made = sdk.completions.create(
        model=CHAT, prompt="1, 2, 3,", max_tokens=3, temperature=0, logprobs=1
    )
    choice = Completion.model_validate(made.model_dump()).choices[0]
    assert (choice.text, choice.logprobs.tokens) == (" 4,", [" ", "4", ","])


def test_reasoning_is_apart_and_counted(sdk):
    asked = ASK | {"model": "thinker.gguf"}
    made = sdk.chat.completions.create(**asked)
    message = made.choices[0].message
    assert (message.content, len(message.reasoning_content)) == ("", 7)
    assert made.usage.completion_tokens_details.reasoning_tokens == 7
    off = sdk.chat.completions.create(**asked, reasoning_effort="none")
    assert len(off.choices[0].message.content) == 7


def test_models_are_listed_without_their_paths(sdk):
    contexts = {each.id: each.context_length for each in sdk.models.list()}
    first, second, *stored, last = contexts  # other tests add to the store
    assert (first, second, last, contexts[CHAT]) == (CHAT, "thinker.gguf", "tiny", 8192)
    assert not any(name.startswith("/") for name in stored)
    assert sdk.models.retrieve("thinker.gguf").id == "thinker.gguf"


def test_a_prompt_that_is_too_long_gets_a_status_in_place_of_a_stream(server):
    messages = [{"role": "user", "content": "a " * 9000}]
    status, body = server.ask(ASK | {"messages": messages, "stream": True})
    error = json.loads(body)["error"]
    assert (status, error["code"]) == (400, "context_length_exceeded")
    assert error["message"].startswith("This model's maximum context length is 8192 tokens")


def test_a_list_of_prompts_is_answered_in_order(sdk):
    prompts = ["1, 2, 3,", "a, b, c,", "5, 6, 7,"]
    made = sdk.completions.create(model=CHAT, prompt=prompts, max_tokens=2, temperature=0)
    assert [choice.text for choice in made.choices] == [" 4", " d,", " 8"]
    assert made.usage.completion_tokens == 6


def test_a_response_whole_streamed_and_typed(sdk):
    class Capital(pydantic.BaseModel):
        city: Literal["Paris"]

    asked = {"model": CHAT, "input": "What is the capital of France?", "temperature": 0}
    whole = sdk.responses.create(**asked, max_output_tokens=7)
    assert (whole.output_text, whole.status) == ("The capital of France is Paris.", "incomplete")
    assert (whole.usage.input_tokens, whole.usage.output_tokens) == (37, 7)
    with sdk.responses.stream(**asked, text_format=Capital) as stream:
        assert stream.get_final_response().output_parsed == Capital(city="Paris")


def test_speakers_are_told_apart(sdk, tmp_path):
    write(tmp_path / "two.wav", np.concatenate([samples_of(HARBOUR), samples_of(MARKET)]))
    asked = {"model": "gpt-4o-transcribe-diarize", "response_format": "diarized_json"}
    asked |= {"file": tmp_path / "two.wav", "language": "en"}
    whole = sdk.audio.transcriptions.create(**asked)
    assert (whole.segments[0].speaker, whole.segments[-1].speaker) == ("A", "B")
    assert " ".join(segment.text for segment in whole.segments) == whole.text
    events = sdk.audio.transcriptions.create(**asked | {"file": THANKS}, stream=True)
    assert [each.speaker for each in events if each.type == "transcript.text.segment"] == ["A"]


def test_audio(sdk):
    def hear(**options):
        transcriptions = sdk.audio.transcriptions
        return transcriptions.create(model="whisper-1", file=GARDEN, language="en", **options)

    text = hear().text
    assert "garden" in text and hear(response_format="text") == text + "\n"
    assert "sister" in next(srt.parse(hear(response_format="srt"))).content
    assert hear(response_format="vtt").startswith("WEBVTT")
    verbose = hear(response_format="verbose_json", timestamp_granularities=["word", "segment"])
    verbose = TranscriptionVerbose.model_validate(verbose.model_dump())
    assert (" ".join(each.word for each in verbose.words), verbose.language) == (text, "english")
    *deltas, done = hear(stream=True)
    assert "".join(each.delta for each in deltas) == done.text == text
    assert "garden" in sdk.audio.translations.create(model="tiny", file=GARDEN).text
    with pytest.raises(openai.BadRequestError, match=r"a\.wav as audio"):
        sdk.audio.transcriptions.create(model="tiny", file=("a.wav", b"no audio"))


@pytest.mark.parametrize("name", ["playlist.mp3", "playlist.ffconcat"])
def test_an_uploaded_playlist_cannot_name_the_servers_files(server, name):
    status, body = server.ask(*upload(b"ffconcat version 1.0\nfile private.ogg\n", name))
    assert (status, name in json.loads(body)["error"]["message"]) == (400, True)


def test_clients_that_leave_or_do_not_read_hold_up_nobody(server):
    endless = {"prompt": "1, 2, 3,", "max_tokens": 8000, "temperature": 0}
    with server.send(ASK | {"stream": True}), ThreadPoolExecutor(4) as threads:
        for stream in (True, False, True):  # more than there are slots
            with server.send(endless | {"stream": stream}, "/v1/completions") as leaving:
                if stream:
                    assert leaving.getresponse().read(9)
        replies = list(threads.map(lambda _: server.ask(ASK)[1], range(4)))
    assert all("is Paris." in reply for reply in replies)


def test_another_address_needs_a_key_and_a_port_in_use_is_said():
    assert "--api-key" in refusal("serve", "--host", "0.0.0.0", status=2)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "in use" in refusal("serve", "--port", taken.getsockname()[1])
