"""Pictures and scans in `generate` and `chat`: where they stand, who sees them, what is kept."""

import io
import json
import os
import shutil
from contextlib import closing, nullcontext
from pathlib import Path
from types import SimpleNamespace

import pytest
from PIL import ExifTags, Image
from support.documents import PICTURE, text_at, write_pdf
from support.scripted import ScriptedModel
from support.seeing import noise, write_seer

from streamers import Message, Picture, StreamersError, read_picture
from streamers.backends import models
from streamers.chat import Conversation
from streamers.documents import pdf
from streamgen import app
from streamgen.chat import session as sessions
from streamgen.chat.command import take
from streamgen.commands import load_command
from streamgen.generate import command as generate
from streamgen.generate import history, prompt
from streamgen.generate.answer import AnswerOptions
from streamgen.hosting.options import ChatModelOptions, RuntimeOptions
from streamgen.options.config_file import keys_of
from streamgen.records import run as records
from streamgen.terminal import streams

DEFAULT = models.DEFAULT_CHAT_MODEL
PAGE = text_at(50, 800, "Words")
SAMPLE = Path(__file__).parents[1] / "data" / "conversations-2" / "talk.jsonl"


class Model(ScriptedModel):
    """Notes the name under which it was opened. A picture is 100 tokens."""

    @property
    def seen(self):
        """The last request's messages."""
        return [message.printable for message in self.requests[-1].messages]

    def count(self, request):
        return super().count(request) + sum(100 * len(each.pictures) for each in request.messages)


@pytest.fixture
def model(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("STREAMGEN_CACHE_DIR", str(tmp_path / "store"))
    monkeypatch.setattr(pdf, "_SCAN_PIXELS", 128)
    for seed, name in enumerate(["a.png", "b.png"]):
        Path(name).write_bytes(noise(seed, (8, 8)).to_bytes())
    Path("c.txt").write_text("Notes\n")
    for name in ("sees/own.gguf", "sees/mmproj.gguf", "blind/own.gguf"):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).touch()
    scripted = Model("Fine.")

    def find(options, name, *_):
        scripted.name = name
        return SimpleNamespace(name=name, path="http://127.0.0.1:1/v1")

    monkeypatch.setattr(models, "default_vision_model", lambda *_: "seer")
    monkeypatch.setattr(models, "chat_model", lambda name, *_: Path(name, "own.gguf"))
    for module in (generate, sessions, records):
        monkeypatch.setattr(module, "find_chat_model", find)
        monkeypatch.setattr(module, "open_backend", lambda *_: nullcontext(scripted))
    return scripted


@pytest.fixture
def pipe(monkeypatch, capfd):
    def run(name, *arguments, status=0):
        with Path(name).open("rb") as file:
            monkeypatch.setattr(prompt, "stdin_has_data", lambda: True)
            monkeypatch.setattr(streams, "open_stdin", lambda: file)
            assert app._run(["generate", *arguments]) == status
        return capfd.readouterr().err

    return run


def files(*names):
    return [f"--file={name}" for name in names]


def test_pictures_stand_in_their_place_among_the_files(model, command, pipe):
    command("generate", *files("a.png"), "What?")
    (request,) = model.requests
    assert request.messages == [Message("user", "What?", pictures=(read_picture("a.png"),))]
    assert (model.name, request.reusable) == ("seer", 0)
    command("generate", *files("a.png", "c.txt", "b.png"), "What?")
    assert model.seen == [
        "File: a.png\n\n[picture]\nFile: c.txt\n\nNotes\n\nFile: b.png\n\n[picture]\nWhat?"
    ]
    pipe("b.png", *files("c.txt"), "Summarise this.")
    assert (model.name, model.seen) == (
        "seer",
        ["File: c.txt\n\nNotes\n\n[picture]\nSummarise this."],
    )
    pipe("b.png")
    assert model.seen == ["[picture]\n"]


def test_a_picture_may_come_through_a_named_pipe(model, command):
    reading, writing = os.pipe()
    os.write(writing, Path("a.png").read_bytes())
    os.close(writing)
    command("generate", *files(f"/dev/fd/{reading}"), "What?")
    os.close(reading)
    assert model.seen == ["[picture]\nWhat?"]


def test_only_a_model_that_was_not_named_and_cannot_see_gives_way(model, command, monkeypatch):
    asking = ("generate", *files("a.png"), "What?")
    command(*asking, "-m", "blind")
    assert model.name == "blind"
    command(*asking, "--remote", "http://127.0.0.1:1")
    assert model.name == DEFAULT
    for default, chosen in [("blind", "seer"), ("sees", "sees")]:
        monkeypatch.setenv("STREAMGEN_GENERATE_MODEL", default)
        command(*asking)
        assert model.name == chosen


@pytest.mark.parametrize("flag", ["--raw", "--split", "--merge", "--search"])
def test_what_takes_only_text_refuses_a_picture(model, command, pipe, flag):
    write_pdf(Path("scan.pdf"), PICTURE)
    for name in ("a.png", "scan.pdf"):
        assert flag in command("generate", flag, *files("c.txt", name), "What?", status=1).err
    assert f"{flag} takes only text" in pipe("a.png", flag, *files("c.txt"), "What?", status=1)
    assert not model.requests


def test_each_line_is_asked_about_the_picture(model, command):
    command("generate", "--each-line", "--input", "c.txt", *files("a.png"), "Is this there?")
    assert (model.name, model.seen) == ("seer", ["[picture]\nIs this there?\n\nNotes"])


def test_a_folder_gives_its_pictures_only_if_it_has_no_documents(model, command):
    assert "a.png, b.png" in command("generate", *files("*.*"), "What?").err
    assert (model.name, model.seen) == (DEFAULT, ["File: c.txt\n\nNotes\n\nWhat?"])
    assert not command("generate", *files("*.png"), "What?").err
    assert model.seen == ["File: a.png\n\n[picture]\nFile: b.png\n\n[picture]\nWhat?"]
    for number in range(19):
        shutil.copy("a.png", f"{number}.png")
    assert "21 pictures" in command("generate", *files("*.png"), "What?", status=1).err
    assert "may have 20" in command("generate", *files(*["a.png"] * 21), "What?", status=1).err


def test_scanned_pages_are_pictures_in_their_place(model, command):
    white = PICTURE.replace("80>", "FF>")
    write_pdf(Path("scan.pdf"), PICTURE, PAGE, white, PICTURE)
    assert not command("generate", *files("scan.pdf"), "What?").err
    assert model.name == "seer" and model.seen == [
        "File: scan.pdf\n\n[page 1]\n\n[picture]\nWords\n\n[page 4]\n\n[picture]\nWhat?"
    ]
    write_pdf(Path("scan.pdf"), *[PICTURE] * 21)
    assert "21 scanned pages" in command("generate", *files("scan.pdf"), "What?", status=1).err


def test_a_scan_with_a_stamp_is_still_a_scan(model, command):
    scan = PICTURE.replace("99 0 0 99", "595 0 0 842") + "\n"
    prose = "".join(text_at(50, 800 - 15 * line, "Words") for line in range(3))
    write_pdf(Path("scan.pdf"), scan + PAGE, f"{PICTURE}\n{PAGE}", scan + prose, scan + PAGE)
    assert not command("generate", *files("scan.pdf"), "What?").err
    assert model.name == "seer" and model.seen[0].count("[picture]") == 2
    assert "[page 4]\n\n[picture]\nWords" in model.seen[0]
    for flags in (["--split"], ["--search"], ["-m", "blind"]):
        notes = command("generate", *files("scan.pdf"), *flags, "Words?").err
        assert "their pictures are left out: 1, 4" in notes
    assert model.seen[0].count("Words") == 7


def test_a_pdf_with_text_does_without_the_scans_that_cannot_be_seen(model, command, monkeypatch):
    def leaves_them_out(name, *options):
        notes = command("generate", *files(name), *options, "What?").err
        return "left out: 1" in notes and "[picture]" not in model.seen[0]

    write_pdf(Path("cover.pdf"), PICTURE, PAGE, PAGE)
    write_pdf(Path("half.pdf"), PICTURE, PAGE)
    write_pdf(Path("many.pdf"), *[PICTURE] * 21, PAGE)
    assert leaves_them_out("cover.pdf") and model.name == DEFAULT
    assert leaves_them_out("many.pdf") and model.name == DEFAULT
    assert leaves_them_out("half.pdf", "-m", "blind")
    assert leaves_them_out("half.pdf", "--merge")
    assert leaves_them_out("half.pdf", "--remote", "http://127.0.0.1:1")
    command("generate", *files("cover.pdf"), "-m", "sees", "What?")
    assert "[page 1]\n\n[picture]\nWords" in model.seen[0]

    def offline(*_):
        raise StreamersError("it is not stored")

    monkeypatch.setattr(models, "default_vision_model", offline)
    assert leaves_them_out("half.pdf") and model.name == DEFAULT


def test_a_conversation_file_keeps_its_pictures(model, command):
    command("generate", "--conversation", "talk.jsonl", *files("a.png"), "What?")
    command("generate", "--conversation", "talk.jsonl", "And?")
    assert (model.name, model.seen) == ("seer", ["[picture]\nWhat?", "Fine.", "And?"])
    assert model.requests[1].messages[0] == model.requests[0].messages[0]
    lines = map(json.loads, Path("talk.jsonl").read_text().splitlines())
    assert [line.get("format") for line in lines] == [2, None, None, None]


def test_a_conversation_file_of_format_2_opens(tmp_path):
    asked, answer = Conversation(shutil.copy(SAMPLE, tmp_path)).messages
    assert asked.printable == "File: dot.png\n\n[picture]\nWhat colour is it?"
    assert Image.open(io.BytesIO(asked.pictures[0].to_bytes())).getpixel((0, 0)) == (255, 0, 0)
    assert not asked.extra and answer == Message("assistant", "Red.")


def test_the_history_keeps_pictures_and_shows_a_mark(model, command, pipe, monkeypatch, capfd):
    monkeypatch.setattr(history, "_keeps_this_run", lambda: True)
    command("generate", "Hello")
    assert "going on with seer" in pipe("a.png", "--continue", "What?")
    assert not command("generate", "--continue", "And?").err
    assert (model.name, model.seen[2]) == ("seer", "[picture]\nWhat?")
    for arguments in (["show"], ["search", "What"]):
        assert app._run(["history", *arguments]) == 0
        shown = capfd.readouterr().out
        assert "[picture]" in shown and "base64" not in shown


def test_other_programs_messages_lose_a_photos_place_and_fetch_nothing(model, command):
    exif = Image.Exif()
    exif[ExifTags.IFD.GPSInfo] = {ExifTags.GPS.GPSMapDatum: "Harbour Street"}
    Image.new("RGB", (8, 8)).save(photo := io.BytesIO(), "JPEG", exif=exif)
    padded = Picture.from_bytes(photo.getvalue() + bytes(7_000_000))  # past the limit for a text
    for url, status in [(padded.url, 0), ("a.png", 1)]:
        parts = [
            {"type": "text", "text": "What?"},
            {"type": "image_url", "image_url": {"url": url}},
        ]
        Path("m.json").write_text(json.dumps([{"role": "user", "content": parts}]))
        said = command("generate", "--messages", "m.json", status=status).err
    assert "no path is opened" in said
    assert (model.name, model.seen) == ("seer", ["What?[picture]\n"])
    assert b"Harbour" not in model.requests[0].messages[0].pictures[0].to_bytes()


def test_a_text_part_of_null_is_not_read_as_a_word():
    parts = [noise(1, (8, 8)).to_dict(), {"type": "text", "text": None}]
    with pytest.raises(ValueError, match="may hold text and pictures"):
        Message.from_dict({"role": "user", "content": parts})


def test_old_pictures_count_when_a_conversation_outgrows_the_context():
    model, talk = Model("Fine.", limit=400), Conversation()
    for number in range(4):
        talk.ask(model, f"Number {number}?", pictures=[noise(number, (8, 8))])
        assert model.count(model.requests[-1]) <= 300
    assert len(talk.messages) == 8 and model.seen[-1] == "[picture]\nNumber 3?"


def test_chat_has_a_model_that_sees_while_it_has_pictures(model, capfd):
    groups = ChatModelOptions(), AnswerOptions(), RuntimeOptions()
    keys = keys_of(load_command("chat"))
    with closing(sessions.Session(history.KeptConversation(DEFAULT), *groups, keys)) as session:

        def model_after(*lines):
            for line in lines:
                take(session, line)
            return model.name

        session.start()
        assert model_after("Hello") == DEFAULT
        assert model_after("/file a.png", "/file c.txt", "What?", "/retry") == "seer"
        assert model.seen == ["Hello", "Fine.", "[picture]\nFile: c.txt\n\nNotes\n\nWhat?"]
        assert "going on with seer, which can see" in capfd.readouterr().err
        assert model_after("/set ctx-size 999", "And?") == "seer"
        assert model_after("/clear", "Hello") == DEFAULT
        assert model_after("/model blind", "/file a.png", "What?") == "blind"


def test_a_shown_prompt_has_no_pictures_data(tmp_path, command):
    seer = write_seer(tmp_path / "seer")
    (file := tmp_path / "a.png").write_bytes(noise(1).to_bytes())
    asking = ("generate", "-m", seer, *files(file), "-t", 1, "-n", 1, "--no-cache", "What?")
    shown = command(*asking, "--show-prompt").out
    assert "What?" in shown and "base64" not in shown and len(shown) < 500
