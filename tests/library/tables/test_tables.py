"""A Python program reads a table's records, and has a model answer each."""

import threading
from typing import get_args

import pytest
from support.running import wait_for

from streamers import Generator
from streamers.tables import FORMATS, TableInput, answer_records, open_records
from streamgen.records.options import BatchOptions

SAMPLES = {
    "a.txt": "soup\ntea\n",
    "a.CSV": "text\nsoup\ntea\n",
    "a.tsv": "text\r\nsoup\r\ntea",
    "a.jsonl": '{"text": "soup"}\n{"text": "tea"}\n',
    "a.json": '[{"text": "soup"}, {"text": "tea"}]',
    "a.srt": "1\n00:00:01,000 --> 00:00:02,000\nsoup\n\n2\n00:00:03,000 --> 00:00:04,000\ntea\n",
    "a.vtt": "WEBVTT\n\n00:01.000 --> 00:02.000\nsoup\n\n00:03.000 --> 00:04.000\ntea\n",
}


@pytest.fixture
def model(toy):
    with Generator(toy, cache=False) as generator:
        yield generator


@pytest.mark.parametrize("name", SAMPLES)
def test_each_format_is_known_by_its_suffix(name, tmp_path):
    (tmp_path / name).write_text(SAMPLES[name])
    with open_records(tmp_path / name) as records:
        assert [record.fields for record in records] == [{"text": "soup"}, {"text": "tea"}]


def test_the_command_offers_every_format():
    choices = get_args(get_args(BatchOptions.__annotations__["records"])[0])
    assert {*choices, "txt"} == set(FORMATS)


def test_a_wrong_format_or_field_is_a_value_error(tmp_path):
    (tmp_path / "a.dat").write_text("id;text\n1;a\n")
    with pytest.raises(ValueError, match="name the format"):
        open_records(tmp_path / "a.dat")
    with pytest.raises(ValueError, match=r"The records have: \{id\}, \{text\}"):
        open_records(tmp_path / "a.dat", "{review}", format="csv")


def test_a_generator_answers_each_record_in_order(model, tmp_path):
    path = tmp_path / "a.csv"
    path.write_bytes("id;text\n1;soup\n2;\n3;café\n".encode("cp1252"))
    with open_records(path, "Good? {text}") as records:
        first, blank, failed = answer_records(model, records, choices=["yes", "no"])
    assert first.fields == {"id": "1", "text": "soup"} and first.error is None
    assert first.text == model.generate("Good? soup", choices=["yes", "no"]).text
    assert (blank.text, blank.error, failed.text) == ("", None, "")
    assert "not UTF-8" in failed.error and "--" not in failed.error
    with open_records(TableInput(path, "cp1252"), "Good? {text}") as records:
        *_, last = answer_records(model, records, choices=["yes", "no"])
    assert (last.fields["text"], last.error) == ("café", None)


def test_a_program_that_leaves_early_leaves_no_thread(model, tmp_path):
    (tmp_path / "a.txt").write_text("soup\n" * 500)
    model.generate("Hi", max_tokens=1)
    before = set(threading.enumerate())
    with open_records(tmp_path / "a.txt", "Good?") as records:
        answers = answer_records(model, records, parallel=2, max_tokens=1)
        next(answers)
        answers.close()
    wait_for(lambda: set(threading.enumerate()) <= before)
