"""We never move, change or delete a file that we did not make."""

import errno
import fcntl
import os
import shutil
from contextlib import suppress

import pytest
from support.checkpoints import write_llama
from support.running import refusal, run

from streamers import StreamersError
from streamers.backends.llama import Generator
from streamers.backends.models import catalog, locate, store
from streamgen.output_files import OutputFile

NAMES = ["", "/", ":F16", "/model.safetensors", "/model.safetensors:Q8_0", "/config.json"]
NAMES += ["/mine-Q8_0.gguf", "/model.bin", "/tokenizer.json", "/model.safetensors.index.json"]


def snapshot(folder):
    return {
        path: (path.read_bytes(), path.stat().st_mtime_ns, path.stat().st_ino)
        for path in folder.rglob("*")
    }


@pytest.mark.parametrize("beside", [[], ["mine-Q8_0.gguf"], ["model.bin"]])
@pytest.mark.parametrize("kind", ["llama", "whisper"])
def test_every_way_of_naming_a_local_model(cache, tmp_path, monkeypatch, beside, kind):
    folder = write_llama(tmp_path / "mine", model_type=kind)
    for name in beside:
        (folder / name).write_bytes(b"the only copy")
    (tmp_path / "link").symlink_to(folder)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    before, found = snapshot(folder), 0
    for place in (folder, "./mine", "~/mine", "./link"):
        for name in NAMES:
            for find in (locate.chat_model, locate.whisper_model, locate.tokenizer_file):
                with suppress(StreamersError):
                    found += find(f"{place}{name}", offline=True).exists()
            with suppress(StreamersError):
                locate.pull(f"{place}{name}")
            catalog.remove(*{each.name for each in catalog.stored()})
            assert snapshot(folder) == before, (place, name)
    assert found > len(NAMES) and catalog.stored() == []


def test_a_named_checkpoint_is_converted_though_a_gguf_lies_beside_it(cache, tmp_path):
    weights = write_llama(tmp_path / "mine") / "model.safetensors"
    weights.with_name("other.gguf").write_bytes(b"the only copy")
    with Generator(weights) as generator:
        assert generator.generate("Hi", max_tokens=1, temperature=0).generated_tokens == 1
    catalog.remove(str(weights))
    assert weights.with_name("other.gguf").read_bytes() == b"the only copy"


def test_files_put_into_the_cache_folder_stay(cache, tmp_path):
    folder = write_llama(tmp_path / "model")
    model = locate.chat_model(folder)
    store.prompts_dir().mkdir(parents=True)
    mine = [model.with_name("notes.txt"), store.prompts_dir() / "notes.state"]
    for file in mine:
        file.write_text("mine")
        os.utime(file, (0, 0))
    model.unlink()  # so that the entry is built again
    run("generate", "-m", folder, "-n", 1, "word " * 200, env={"STREAMGEN_PROMPT_CACHE_MB": "0"})
    run("models", "remove", folder, "prompts", "unfinished")
    assert sorted(file for file in cache.rglob("[!.]*") if file.is_file()) == mine


def test_an_entry_of_a_later_format_is_listed_and_left(cache, tmp_path):
    model = locate.chat_model(write_llama(tmp_path / "model"))
    later = shutil.copytree(model.parent, cache / "models/later")
    (later / "streamgen.json").write_text('{"format": 2}')
    assert [line.split("\t")[1] for line in run("models", "list").out.splitlines()] == [
        "chat",
        "unknown",
    ]
    assert "format 2" in refusal("models", "remove", "later")
    run("models", "remove", tmp_path / "model")
    assert (later / "model.gguf").exists() and not model.exists()


@pytest.mark.parametrize("number", [errno.ENOLCK, errno.ENOTSUP])
def test_a_file_system_without_locks(cache, tmp_path, monkeypatch, number):
    def refuse(*arguments):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(fcntl, "flock", refuse)
    assert locate.chat_model(write_llama(tmp_path / "model")).exists()
    catalog.remove(str(tmp_path / "model"))
    file = OutputFile(tmp_path / "talk.srt", overwrite=False)
    file.write("text")
    file.publish()
    assert (catalog.stored(), (tmp_path / "talk.srt").read_text()) == ([], "text")
