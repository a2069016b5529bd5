import json
import resource
import shutil
import signal

import pytest
from support.checkpoints import write_llama
from support.running import GARDEN, refusal, run, start

from streamers import StreamersError
from streamers.backends.hardware import usable_cores
from streamers.backends.models import locate
from streamers.backends.models.names import ModelName, pick_gguf

ASK = ("generate", "-m", "acme/tiny", "-n", "3", "Hi")


@pytest.fixture
def checkpoint(hub):
    return write_llama(hub.root / "acme/tiny")


def test_a_first_run_says_what_it_fetches_and_later_ones_use_no_network(hub, checkpoint):
    first = run(*ASK)
    assert "downloading acme/tiny (" in first.err and "smaller" in first.err
    hub.requests.clear()
    assert run(*ASK).err == run(*ASK, "--offline").err == ""
    assert run("decode-tokens", "-m", "acme/tiny", "1").out == "<s>"
    assert hub.requests == []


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
    assert "streamgen models pull acme/tiny" in refusal(*ASK, "--offline")
    assert run("models", "list").out.startswith("unfinished\t")
    hub.stalled = False
    run(*ASK)
    assert [line.split("\t")[:2] for line in run("models", "list").out.splitlines()] == [
        ["acme/tiny", "chat"]
    ]


def test_a_full_disk_stores_nothing(cache, tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))

    folder = write_llama(tmp_path / "model")
    assert "Free some space" in refusal("models", "pull", folder, preexec_fn=limit)
    assert run("models", "list").out == ""


def test_ready_made_repos_load_as_they_are(hub, whisper_folder, tmp_path):
    model = locate.chat_model(write_llama(tmp_path / "model"))
    (hub.root / "acme/ggufs").mkdir(parents=True)
    for name in ("m-Q8_0.gguf", "m-Q4_K_M.gguf", "mmproj-Q8_0.gguf"):
        shutil.copy(model, hub.root / "acme/ggufs" / name)
    shutil.copytree(whisper_folder, hub.root / "acme/ct2")
    assert run("decode-tokens", "-m", "acme/ggufs", "1", "2").out == "<s></s>"
    hub.requests.clear()
    run("generate", "-m", "acme/ggufs:q8_0", "-n", "1", "Hi")
    assert hub.downloads() == ["m-Q8_0.gguf"]
    run("models", "pull", "acme/ct2")
    assert "garden" in run("transcribe", "-m", "acme/ct2", "--offline", GARDEN).out


def test_decoding_fetches_only_the_tokenizer(hub, checkpoint):
    run("decode-tokens", "-m", "acme/tiny", "1")
    assert hub.downloads() == ["tokenizer.json"]


def test_the_wrong_architecture_is_refused_before_its_weights(hub):
    write_llama(hub.root / "acme/tiny", model_type="qwen2")
    assert "Use a GGUF" in refusal(*ASK)
    assert hub.downloads() == ["config.json"]


def test_missing_models(hub):
    assert "'acme/tiny'" in refusal(*ASK)
    assert "no such file" in refusal("generate", "-m", "models/gone.gguf", "Hi")
    assert "streamgen models pull base" in refusal("transcribe", "-m", "base", "--offline", GARDEN)


def test_remove_deletes_only_what_was_stored(cache, tmp_path):
    folder = write_llama(tmp_path / "model")
    run("models", "pull", folder)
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


def test_picking_among_gguf_files():
    files = [
        "a.Q4_K_M.gguf",
        "a-IQ4_XS.gguf",
        "f/a-bf16-00001-of-00002.gguf",
        "f/a-bf16-00002-of-00002.gguf",
    ]
    assert pick_gguf(ModelName("", "a/b"), files) == (files[:1], "Q4_K_M")
    assert pick_gguf(ModelName("", "a/b", "BF16"), files) == (files[2:], "BF16")
    with pytest.raises(StreamersError, match="BF16, IQ4_XS, Q4_K_M"):
        pick_gguf(ModelName("a/b:F16", "a/b", "F16"), files)


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, 8),
        ({"cpu.max": "max 100000"}, 8),
        ({"cpu.max": "50000 100000"}, 1),
        ({"a/cpu.max": "350000 100000", "a/b/cpu.max": "max 100000"}, 3),
        ({"cpu/cpu.cfs_quota_us": "200000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 2),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 8),
    ],
)
def test_threads_fit_the_affinity_and_the_quota(tmp_path, monkeypatch, files, cores):
    monkeypatch.setattr("os.sched_getaffinity", lambda pid: range(8), raising=False)
    named = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (named | {"proc/self/cgroup": "0::/a/b\n"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert usable_cores(tmp_path) == cores
