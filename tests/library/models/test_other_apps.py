"""Using the models that ollama and LM Studio have stored."""

import hashlib
import json

import pytest
from support.ggufs import write_gguf
from support.running import refusal, run

from streamers import Generator, StreamersError
from streamers.backends import models
from streamers.backends.models import apps, store
from streamers.backends.models.apps import ollama
from streamers.backends.models.on_disk import chat_model_on_disk, chat_models_on_disk

LIBRARY = "manifests/registry.ollama.ai/library"


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("STREAMGEN_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("OLLAMA_MODELS", str(tmp_path / "ollama"))
    monkeypatch.chdir(tmp_path)
    return tmp_path


def write(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data if isinstance(data, bytes) else json.dumps(data).encode())
    return path


def add_blob(folder, data):
    digest = hashlib.sha256(data).hexdigest()
    write(folder / f"blobs/sha256-{digest}", data)
    return f"sha256:{digest}"


def pull(folder, manifest, **layers):
    """Store a model as ollama does. Its weights are the manifest's name, unless they are given."""
    layers = {"model": manifest.encode()} | layers
    listed = [
        {"mediaType": f"application/vnd.ollama.image.{kind}", "digest": add_blob(folder, data)}
        for kind, data in layers.items()
        if data is not None
    ]
    return write(folder / manifest, {"schemaVersion": 2, "layers": listed})


def store_ours(name):
    def build(workspace):
        (workspace.out / "model.gguf").write_text("ours")
        return store.Built("model.gguf", "Q8_0")

    return store.obtain(name, "chat", build).path


def weights_of(name):
    path = models.chat_model(name, offline=True)
    assert chat_model_on_disk(name).path == path
    return path.read_text()


@pytest.mark.parametrize(
    ("manifest", "names"),
    [
        (f"{LIBRARY}/fox3.2/latest", "fox3.2:latest fox3.2 Fox3.2 library/fox3.2 ox3"),
        (f"{LIBRARY}/fox3.2/1b-q4_K_M", "fox3.2:1b-q4_K_M fox3.2:1b-q4_k_m fox3.2"),
        (
            "manifests/registry.ollama.ai/ann/fox/latest",
            "ann/fox:latest ann/fox ollama.com/ann/fox",
        ),
        ("manifests-v2/ollama.com/library/fox/8b", "fox:8b"),
        ("manifests/hf.co/ann/Fox-GGUF/Q5_K_M", "hf.co/ann/Fox-GGUF:Q5_K_M ann/Fox-GGUF:q5_k_m"),
        ("manifests/hf.co/ann/Fox/latest", "hf.co/ann/Fox:latest hf.co/ann/Fox"),
    ],
)
def test_ollamas_names(home, manifest, names):
    pull(home / "ollama", manifest)
    pull(home / "ollama", f"{LIBRARY}/owl/latest")
    write(home / "ollama" / LIBRARY / "broken/latest", b'{"layers": [1')
    assert names.split()[0] in [each.name for each in chat_models_on_disk()]
    assert {weights_of(name) for name in names.split()} == {manifest}


def test_ollamas_usual_folders_and_a_manifest_for_each_engine(home, monkeypatch):
    monkeypatch.delenv("OLLAMA_MODELS")
    monkeypatch.setattr(ollama, "SERVICE_FOLDERS", [home / "missing", home / "service"])
    pull(home / ".ollama/models", f"{LIBRARY}/fox/latest", model=b"mine")
    manifest = pull(home / "service", f"{LIBRARY}/owl/latest", model=b"the service's")
    variants = [
        {"format": "safetensors", "digest": "sha256:0"},
        {"format": "gguf", "digest": add_blob(home / "service", manifest.read_bytes())},
    ]
    write(manifest, {"manifests": variants})
    assert (weights_of("fox"), weights_of("owl")) == ("mine", "the service's")


@pytest.mark.parametrize(
    ("layers", "problem"),
    [({"adapter": b"a"}, "has an adapter"), ({"model": None}, "is not stored as one GGUF")],
)
def test_a_model_that_would_not_be_ollamas_is_refused(home, layers, problem):
    pull(home / "ollama", f"{LIBRARY}/fox/latest", **layers)
    with pytest.raises(StreamersError, match=f"ollama's fox:latest {problem}.*\n.*--remote"):
        models.chat_model("fox")
    assert chat_models_on_disk() == []


def test_a_system_prompt_that_is_left_out_is_mentioned(home, caplog):
    pull(home / "ollama", f"{LIBRARY}/fox/latest", model=b"..Be a fox...", system=b"Be a fox.")
    pull(home / "ollama", f"{LIBRARY}/chef/latest", model=b"..Be a fox...", system=b"Be a chef.")
    models.chat_model("fox")
    assert not caplog.messages
    assert chat_model_on_disk("fox").name == "fox:latest"
    models.chat_model("chef")
    assert "without the instructions that ollama gives it" in caplog.text


@pytest.mark.parametrize("place", ["usual", "former", "pointed to", "set"])
def test_lm_studios_names(home, place):
    app = home / {"former": ".cache/lm-studio", "pointed to": "disk"}.get(place, ".lmstudio")
    folder = home / "chosen" if place == "set" else app / "models"
    if place == "pointed to":
        write(home / ".lmstudio-home-pointer", f"{app}\n".encode())
    write(app / "settings.json", {"downloadsFolder": str(folder) if place == "set" else ""})
    base = {"purpose": "baseModel", "modelKeys": ["fans/fox-8b-gguf", "fans/fox-8b-mlx"]}
    write(app / "hub/models/acme/fox-8b/manifest.json", {"dependencies": [base]})
    write(folder / "fans/Fox-8B-GGUF/Fox-8B-Q4_K_M.gguf", b"four")
    write(folder / "fans/Fox-8B-GGUF/Fox-8B-Q6_K.gguf", b"six")
    write(folder / "fans/Fox-8B-GGUF/Fox-8B-F16-00001-of-00002.gguf", b"half")
    projector = write(folder / "fans/Fox-8B-GGUF/mmproj-F16.gguf", b"eyes")
    write(folder / "fans/Owl-GGUF/owl.Q3_K_S.gguf", b"owl")
    write(folder / "fans/Near-GGUF/near.Q8_0.gguf", b"bert.pooling_type")

    listed = ["acme/fox-8b@q4_k_m", "acme/fox-8b@q6_k", "owl@q3_k_s"]
    assert [each.name for each in chat_models_on_disk()] == listed
    for name in (listed[0], "acme/fox-8b", "fox-8b", "fans/Fox-8B-GGUF"):
        assert weights_of(name) == "four"
    for name in (listed[1], "fans/Fox-8B-GGUF:Q6_K", "fans/Fox-8B-GGUF/Fox-8B-Q6_K.gguf"):
        assert weights_of(name) == "six"
    assert apps.projector_of(models.chat_model("fox-8b")) == projector
    assert apps.projector_of(models.chat_model("owl")) is None
    with pytest.raises(StreamersError, match="part of 2 stored"):
        models.chat_model("fox")


def test_a_name_that_means_something_already_keeps_that_meaning(home):
    for name in ("library/fox", "library/owl", "library/tiny", "acme/Fox-1B"):
        pull(home / "ollama", f"manifests/registry.ollama.ai/{name}/latest")
    store_ours("acme/Fox-1B")
    write(home / "owl", b"a file")
    assert weights_of("fox") == weights_of("acme/Fox-1B") == "ours"
    assert weights_of("fox:latest").endswith("fox/latest")
    assert models.chat_model("owl") == home / "owl"
    assert chat_model_on_disk("owl").name == "owl:latest"
    with pytest.raises(StreamersError, match="not stored here"):
        models.tokenizer("tiny", offline=True)


def test_by_name_alone_no_path_is_taken(home):
    converted = store_ours(str(write(home / "checkpoint/config.json", {}).parent))
    own = write(home / "own/model.gguf", b"weights")
    for name in (own, "own/model.gguf", "own", "checkpoint", converted, "acme/absent", "", "\0"):
        with pytest.raises(StreamersError, match="no chat model is stored"):
            chat_model_on_disk(str(name))


def test_they_are_listed_and_used_but_never_changed(home):
    def snapshot():
        return {file: file.stat().st_mtime_ns for file in (home / "ollama").rglob("*")}

    weights = write_gguf(home / "toy.gguf").read_bytes()
    pull(home / "ollama", f"{LIBRARY}/fox/latest", model=weights, projector=b"eyes")
    store_ours("acme/Owl")
    before = snapshot()
    with Generator("fox", threads=1) as generator:
        assert len(generator.generate("Hi", max_tokens=2).tokens) == 2
    assert apps.projector_of(models.pull("fox")).read_bytes() == b"eyes"
    ours, theirs = (line.split("\t") for line in run("models", "list").out.splitlines())
    assert (ours[:2], len(ours)) == (["acme/Owl", "chat"], 3)
    assert (theirs[:2], theirs[3:]) == (["fox:latest", "chat"], ["", "ollama"])
    assert "fox:latest is ollama's" in refusal("models", "remove", "fox")
    assert snapshot() == before


def test_a_model_without_a_template_of_its_own_is_refused(home):
    weights = write_gguf(home / "toy.gguf", template="").read_bytes()
    pull(home / "ollama", f"{LIBRARY}/fox/latest", model=weights, template=b"{{ .Prompt }}")
    refused = pytest.raises(StreamersError, match=r"has no chat template.*\n.*--remote")
    with Generator("fox", threads=1) as generator, refused:
        generator.generate("Hi")
