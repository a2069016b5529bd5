import json
import resource
import shutil
import signal
from pathlib import Path

import pytest
from support.checkpoints import write_llama
from support.ggufs import write_gguf
from support.hub import REVISION
from support.running import GARDEN, refusal, run, start

from streamers import StreamersError, StreamingDecoder
from streamers.backends.llama import Generator
from streamers.backends.models import catalog, locate
from streamers.backends.models.names import GGUF_SETTINGS_BYTES
from streamers.backends.whisper import Transcriber

ASK = ("generate", "-m", "acme/tiny", "-n", "3", "Hi")


@pytest.fixture
def checkpoint(hub):
    return write_llama(hub.root / "acme/tiny")


def listed():
    return [(each.name, each.kind) for each in catalog.stored()]


def answers(model, **options):
    with Generator(model, **options) as generator:
        return generator.generate("Hi", max_tokens=1, temperature=0).generated_tokens == 1


def hears_garden(model, **options):
    with Transcriber(model, **options) as transcriber:
        return "garden" in transcriber.transcribe(GARDEN, language="en").text


def decoded(model, *ids):
    decoder = StreamingDecoder(locate.tokenizer(model), skip_special_tokens=False)
    return decoder.add_tokens(ids) + decoder.flush()


def test_a_first_run_says_what_it_fetches_and_later_ones_use_no_network(hub, checkpoint):
    first = run(*ASK)
    assert "downloading acme/tiny (" in first.err and "smaller" in first.err
    hub.requests.clear()
    assert run(*ASK).err == run(*ASK, "--offline").err == ""
    assert run("decode-tokens", "-m", "acme/tiny", "1").out == "<s>"
    assert hub.requests == []


def test_files_come_from_one_commit_though_a_mirror_lists_another(hub, checkpoint):
    hub.listed = "1" * 40
    locate.chat_model("acme/tiny")
    fetched = [path for verb, path in hub.requests if verb == "GET" and "/resolve/" in path]
    assert len(fetched) > 1 and {path.split("/")[4] for path in fetched} == {REVISION}


def test_two_first_runs_at_once_share_one_download(hub, checkpoint):
    both = [start(*ASK, "--no-stdin") for _ in range(2)]
    for process in both:
        process.communicate(timeout=120)
    assert [process.returncode for process in both] == [0, 0]
    assert hub.downloads().count("model.safetensors") == 1


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_download_is_not_taken_for_a_model(hub, checkpoint, number):
    hub.stalled = True
    with start(*ASK, "--no-stdin") as process:
        assert hub.halfway.wait(60)
        process.send_signal(number)
        assert process.wait(10) == -number
    with pytest.raises(StreamersError, match="streamgen models pull acme/tiny"):
        locate.chat_model("acme/tiny", offline=True)
    assert listed() == [("unfinished", "cache")]
    hub.stalled = False
    assert answers("acme/tiny")
    assert listed() == [("acme/tiny", "chat")]


def test_a_full_disk_stores_nothing(cache, tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))

    folder = write_llama(tmp_path / "model")
    assert "Free some space" in refusal("models", "pull", folder, preexec_fn=limit)
    assert listed() == []


def test_ready_made_repos_load_as_they_are(hub, whisper_folder, tmp_path):
    model = locate.chat_model(write_llama(tmp_path / "model"))
    (hub.root / "acme/ggufs").mkdir(parents=True)
    for name in ("m-Q8_0.gguf", "m-Q4_K_M.gguf", "mmproj-Q8_0.gguf"):
        shutil.copy(model, hub.root / "acme/ggufs" / name)
    shutil.copytree(whisper_folder, hub.root / "acme/ct2")
    assert decoded("acme/ggufs", 1, 2) == "<s></s>"
    hub.requests.clear()
    assert answers("acme/ggufs:q8_0")
    assert hub.downloads() == ["m-Q8_0.gguf", "mmproj-Q8_0.gguf"]
    locate.pull("acme/ct2")
    assert hears_garden("acme/ct2", offline=True)


def test_decoding_fetches_only_the_tokenizer(hub, checkpoint):
    run("decode-tokens", "-m", "acme/tiny", "1")
    assert hub.downloads() == ["tokenizer.json"]


def test_the_wrong_architecture_is_refused_before_its_weights(hub):
    write_llama(hub.root / "acme/tiny", model_type="gemma3")
    with pytest.raises(StreamersError, match='"tiny GGUF"'):
        locate.chat_model("acme/tiny")
    assert hub.downloads() == ["config.json"]


def test_missing_models(hub):
    assert "'acme/tiny'" in refusal(*ASK)
    assert "no such file" in refusal("generate", "-m", "models/gone.gguf", "Hi")
    assert "streamgen models pull base" in refusal("transcribe", "-m", "base", "--offline", GARDEN)


def test_remove_deletes_only_what_was_stored(cache, tmp_path):
    folder = write_llama(tmp_path / "model")
    locate.pull(folder)
    (cache / "models/mine").mkdir()
    assert "nothing is stored" in refusal("models", "remove", "mine")
    run("models", "remove", folder)
    assert run("models", "list").out == ""
    assert (folder / "model.safetensors").exists() and (cache / "models/mine").exists()


def test_format_1_opens_and_a_later_one_is_refused(cache):
    folder = cache / "models/chat-acme-tiny-ab741b84be92"
    folder.mkdir(parents=True)
    (folder / "model.gguf").touch()
    manifest = {
        "format": 1,
        "name": "acme/tiny",
        "kind": "chat",
        "file": "model.gguf",
        "quant": "Q8_0",
    }
    (folder / "streamgen.json").write_text(json.dumps(manifest))
    assert locate.chat_model("acme/tiny", offline=True) == folder / "model.gguf"
    (folder / "streamgen.json").write_text(json.dumps(manifest | {"format": 2}))
    with pytest.raises(StreamersError, match="format 2"):
        locate.chat_model("acme/tiny", offline=True)


def test_a_network_error_keeps_the_finished_shards(hub):
    write_llama(hub.root / "acme/tiny", shards=3)
    hub.broken = "model-2.safetensors"
    with pytest.raises(StreamersError, match="are kept"):
        locate.chat_model("acme/tiny")
    hub.broken = None
    assert answers("acme/tiny")
    assert [hub.downloads().count(f"model-{n}.safetensors") for n in range(3)] == [1, 1, 1]
    assert listed() == [("acme/tiny", "chat")]


def in_hubs_cache(tmp_path, repo):
    folder = tmp_path / "hf/hub" / f"models--{repo.replace('/', '--')}"
    (folder / "refs").mkdir(parents=True)
    (folder / "refs/main").write_text(REVISION)
    return folder / "snapshots" / REVISION


def test_what_the_hubs_cache_has_is_used_offline_and_not_stored_again(
    hub, whisper_folder, tmp_path
):
    (ggufs := in_hubs_cache(tmp_path, "acme/ggufs")).mkdir(parents=True)
    write_gguf(ggufs / "m-UD-Q4_K_XL.gguf")
    shutil.copytree(whisper_folder, in_hubs_cache(tmp_path, "acme/ct2"))
    write_llama(in_hubs_cache(tmp_path, "acme/tiny"), shards=2)
    for name in ("acme/ggufs", "hf.co/acme/ggufs:ud-q4_k_xl", "acme/tiny"):
        assert answers(name, offline=True)
        assert decoded(name, 1) == "<s>"
    assert hears_garden("acme/ct2")
    assert (run("models", "list", "--names").out, hub.requests) == ("acme/tiny\n", [])


def test_only_the_shards_that_the_hubs_cache_lacks_are_fetched(hub, tmp_path):
    cached = shutil.copytree(
        write_llama(hub.root / "acme/tiny", shards=2), in_hubs_cache(tmp_path, "acme/tiny")
    )
    (cached / "model-1.safetensors").unlink()
    before = sorted(cached.iterdir())
    assert answers("acme/tiny")
    catalog.remove("acme/tiny")
    assert (hub.downloads(), sorted(cached.iterdir())) == (["model-1.safetensors"], before)


def test_one_file_under_many_names_is_stored_once(hub):
    (hub.root / "acme/ggufs").mkdir(parents=True)
    write_gguf(hub.root / "acme/ggufs/m-Q4_K_M.gguf")
    url = "https://huggingface.co/acme/ggufs/resolve/main/m-Q4_K_M.gguf?download=true"
    paths = run("models", "pull", url, "acme/ggufs", "acme/ggufs:q4_k_m").out.splitlines()
    # Its settings are read first, to tell what kind of model it is.
    assert (len(set(paths)), hub.downloads()) == (1, ["m-Q4_K_M.gguf"] * 2)
    assert hub.weight_bytes_sent == GGUF_SETTINGS_BYTES + Path(paths[0]).stat().st_size
    catalog.remove(url)
    locate.pull(f"acme/ggufs@{REVISION}")
    assert ("GET", f"/api/models/acme/ggufs/revision/{REVISION}") in hub.requests


def test_the_advice_names_a_smaller_model_than_the_one_fetched(hub):
    for size, advice in (("360M", "-m HuggingFaceTB/SmolLM2-135M-Instruct\n"), ("135M", "once.\n")):
        name = f"HuggingFaceTB/SmolLM2-{size}-Instruct"
        (hub.root / name).mkdir(parents=True)
        write_gguf(hub.root / name / "model.gguf")
        assert run("generate", "-m", name, "-n", 1, "Hi").err.endswith(advice)


def test_a_damaged_model_is_listed_fetched_again_and_removed(hub, checkpoint, cache):
    locate.pull("acme/tiny")
    (weights,) = cache.glob("models/*/*.gguf")
    weights.write_bytes((whole := weights.read_bytes())[:-999])
    locate.pull("acme/tiny")
    assert weights.read_bytes() == whole
    (manifest,) = weights.parent.glob("streamgen.json")
    manifest.write_text("{")
    ((name, kind),) = listed()
    assert kind == "damaged"
    catalog.remove(name)
    assert not weights.parent.exists()
