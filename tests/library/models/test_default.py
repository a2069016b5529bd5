"""The default chat model, with toys in its place on a hub, and what a checkpoint becomes."""

import hashlib
import shutil

import pytest
from huggingface_hub import constants
from support.checkpoints import write_llama
from support.ggufs import write_gguf

from streamers import Generator, StreamersError
from streamers.backends import models
from streamers.backends.llama import native
from streamers.backends.models import DEFAULT_CHAT_MODEL as DEFAULT
from streamers.backends.models import builder
from streamers.backends.models.names import READY_DEFAULT

CHECKPOINT = "HuggingFaceTB/SmolLM3-3B"
WIDE = {"hidden_size": 256, "intermediate_size": 256}


@pytest.fixture
def ready(hub, monkeypatch):
    hub.commit = hub.listed = READY_DEFAULT.revision
    (hub.root / READY_DEFAULT.place).mkdir(parents=True)
    file = write_gguf(hub.root / READY_DEFAULT.place / READY_DEFAULT.file)
    sha256 = hashlib.sha256(file.read_bytes()).hexdigest()
    monkeypatch.setattr(builder, "READY_DEFAULT_SHA256", sha256)
    return file


@pytest.fixture
def checkpoint(hub):
    return write_llama(hub.root / CHECKPOINT, **WIDE)


def error_of(name, find=models.chat_model, **options):
    with pytest.raises(StreamersError) as caught:
        find(name, **options)
    return str(caught.value)


def types_in(path):
    return {tensor.type for tensor in native.tensors_of(path)} - {"f32"}


def assert_found_without_the_hub(hub, path):
    hub.requests.clear()
    for name in (DEFAULT, CHECKPOINT, "SmolLM3"):
        assert models.chat_model(name) == path
    assert models.pull(DEFAULT) == path
    assert models.tokenizer(DEFAULT) is not None
    assert hub.requests == []


@pytest.mark.parametrize("fetch", [models.chat_model, models.pull])
def test_the_ready_file_is_all_that_is_fetched(hub, ready, checkpoint, fetch):
    path = fetch(DEFAULT)
    assert path.read_bytes() == ready.read_bytes() and hub.downloads() == [ready.name]
    assert_found_without_the_hub(hub, path)
    with Generator() as generator:
        assert generator.generate("Hi", max_tokens=1).generated_tokens == 1
    models.remove(DEFAULT)
    assert models.stored() == []


@pytest.mark.parametrize("states_hashes", [True, False])
def test_another_file_in_its_place_is_refused(hub, ready, checkpoint, states_hashes):
    hub.states_hashes = states_hashes
    write_gguf(ready, allowed=range(48, 58))
    assert "without the hash that it should have" in error_of(DEFAULT)
    assert models.stored() == []


@pytest.mark.parametrize(
    ("request_", "status"), [("GET .*ggml-org", 403), ("GET .*ggml-org", 401), ("HEAD .*gguf", 404)]
)
def test_the_checkpoint_is_converted_where_that_repo_is_refused(
    hub, ready, checkpoint, caplog, request_, status
):
    said = []

    class Progress(models.ModelProgress):
        def on_download(self, name, size):
            said.append((name, size, hub.weight_bytes_sent))

    hub.refuses, hub.refusals = request_, [(status, {})]
    path = models.chat_model(DEFAULT, progress=Progress())
    assert said == [(CHECKPOINT, (checkpoint / "model.safetensors").stat().st_size, 0)]
    assert f"refuses {READY_DEFAULT.place}" in caplog.text
    assert types_in(path) == {"q4_K", "q6_K"}
    assert_found_without_the_hub(hub, path)


def test_a_fault_that_may_pass_starts_no_larger_download(hub, ready, checkpoint):
    hub.refuses, hub.refusals = "GET .*ggml-org", [(503, {})] * 3
    assert "run this again" in error_of(DEFAULT)
    assert hub.downloads() == []


def test_the_hubs_cache_serves_offline(hub, ready, tmp_path):
    repo = tmp_path / "hf/hub/models--ggml-org--SmolLM3-3B-GGUF"
    snapshot = shutil.copytree(ready.parent, repo / "snapshots" / READY_DEFAULT.revision)
    assert models.chat_model(DEFAULT, offline=True) == snapshot / ready.name
    assert hub.requests == []


@pytest.mark.parametrize(("megabytes", "named"), [(2000, "360M"), (500, "135M"), (100, None)])
def test_too_little_memory_names_a_model_that_fits(hub, ready, monkeypatch, megabytes, named):
    monkeypatch.setenv("STREAMGEN_MEMORY_MB", str(megabytes))
    message = error_of(DEFAULT)
    assert "GB of memory" in message and hub.requests == []
    assert f"-m HuggingFaceTB/SmolLM2-{named}-Instruct" in message if named else "-m" not in message


@pytest.mark.parametrize("by_variable", [False, True])
def test_offline_the_stored_models_that_would_do_are_named(
    hub, whisper_folder, cache, tmp_path, monkeypatch, by_variable
):
    write_llama(hub.root / "acme/tiny")
    for name in ("acme/tiny", write_llama(tmp_path / "gone")):
        models.chat_model(name)
    shutil.rmtree(tmp_path / "gone")
    shutil.copytree(whisper_folder, cache / "models" / whisper_folder.name)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", by_variable)
    message = error_of(DEFAULT, offline=not by_variable)
    assert f"with -m acme/tiny. Or fetch it: streamgen models pull {DEFAULT}" in message
    assert "with -m tiny. " in error_of("parakeet", models.speech_model, offline=not by_variable)


@pytest.mark.parametrize(
    ("widths", "expected"),
    [(WIDE, "q6_K"), (WIDE | {"intermediate_size": 384}, "q8_0"), ({}, "q8_0")],
)
def test_a_checkpoint_becomes_a_k_quant_if_its_widths_allow(cache, tmp_path, widths, expected):
    assert types_in(models.chat_model(write_llama(tmp_path / "model", **widths))) == {expected}


@pytest.mark.parametrize("is_local", [True, False])
@pytest.mark.parametrize("quant", ["Q8_0", "Q6_K"])
def test_what_is_stored_is_not_converted_again(hub, checkpoint, is_local, quant):
    name = str(checkpoint) if is_local else CHECKPOINT
    path = models.chat_model(f"{name}:{quant}")
    assert models.chat_model(name) == path
    models.remove(name)
    assert models.stored() == []


@pytest.mark.parametrize("is_local", [True, False])
def test_a_quantization_that_is_named_is_the_one_given(hub, checkpoint, is_local):
    name = str(checkpoint) if is_local else CHECKPOINT
    path = models.chat_model(name)
    assert models.chat_model(f"{name}:Q6_K") == path
    assert types_in(models.chat_model(f"{name}:Q8_0")) == {"q8_0"}
    assert models.chat_model(name) == path
