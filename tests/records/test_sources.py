"""No output of `--output-file` may be a file that the run reads, under any of its names."""

from pathlib import Path

import pytest

JOB = ("--each-line", "--overwrite", "--output-file")


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize("name", ["out", "out.partial", "out.progress", "out.failures"])
@pytest.mark.parametrize(
    ("flag", "text"),
    [
        ("-i", "a\n"),
        ("--file", "Some notes."),
        ("--messages", '[{"role": "system", "content": "Be brief."}]'),
        ("--json-schema", '{"type": "string"}'),
        ("--grammar-file", 'root ::= "a"'),
        ("--tools", '[{"type": "function", "function": {"name": "look"}}]'),
        ("-m", "weights"),
    ],
)
def test_no_file_that_an_option_names_is_replaced(generate, name, flag, text):
    Path("in").write_text("a\n")
    Path(name).write_text(text)
    before = files()
    assert f"{name} is an input" in generate(*JOB, "out", flag, name, status=2).err
    assert files() == before


@pytest.mark.parametrize(
    "flags", [["--file", "folder"], ["--file", "folder/*.json"], ["-m", "folder:Q8_0"]]
)
def test_nor_is_a_file_in_a_folder(generate, flags):
    Path("folder").mkdir()
    Path("folder/config.json").write_text("{}")
    done = generate(*JOB, "folder/config.json", *flags, given="a\n", status=2)
    assert "is an input" in done.err and Path("folder/config.json").read_text() == "{}"


def test_nor_are_the_settings_or_a_file_with_two_names(generate, monkeypatch):
    Path("settings").write_text("# mine\n")
    monkeypatch.setenv("STREAMGEN_CONFIG", "settings")
    assert "is an input" in generate(*JOB, "settings", given="a\n", status=2).err
    Path("out.partial").hardlink_to("in")
    assert "in is an input" in generate(*JOB, "out", status=2).err
    assert Path("in").read_text() == "a\n"
