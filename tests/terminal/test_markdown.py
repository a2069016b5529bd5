"""Markdown as it streams, seen through a terminal emulator."""

import cProfile
import pstats
import random
import re
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.running import ROOT

from streamgen.terminal.answers import AnswerPanel
from streamgen.terminal.markdown import Document
from streamgen.terminal.rows import width_of

EVERY_BLOCK = (ROOT / "tests/data/every_block.md").read_text()


def words(text):
    return re.findall(r"\S*\s|\S+", text)


def shown(source, width=60):
    document = Document()
    rows = document.feed(source, width) + document.finish(width)
    return "\n".join("".join(cell.character for cell in row).rstrip() for row in rows)


def test_every_kind_of_block(window):
    expected = (ROOT / "tests/data/every_block.txt").read_text()
    assert window(72).write(EVERY_BLOCK).close().lines == expected.splitlines()


@pytest.mark.parametrize(("columns", "rows"), [(13, 3), (31, 1), (40, 8), (80, 24)])
def test_any_split_ends_in_the_same_screen(window, columns, rows):
    whole = window(columns, rows).write(EVERY_BLOCK).close().cells
    cuts = sorted(random.Random(columns).sample(range(len(EVERY_BLOCK)), 150))
    pieces = [EVERY_BLOCK[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True)]
    streamed = window(columns, rows, view=AnswerPanel()).write(*pieces).close()
    assert streamed.cells == whole and not streamed.emulator.cursor.hidden


PARTS = [
    *("\n", "\n", "\n\n", "\r\n", " ", "  ", "    ", "\t", "# ", "- ", "1. ", "> ", "---", "==="),
    *("```", "```c\n", "~~~", "|", "|-|-|\n", "*", "**", "_", "`", "[", "](", ")", "![", "<", "\\"),
    *("word", "語", "。", "e\u0301", "\x1b[2J", "\x0c", "\xa0", "long words " * 16),
]


@settings(max_examples=150)
@given(st.lists(st.sampled_from(PARTS), max_size=30), st.sampled_from([2, 9, 50]))
def test_no_document_depends_on_its_split_or_loses_a_word(parts, width):
    whole, streamed = Document(), Document()
    expected = whole.feed("".join(parts), width) + whole.finish(width)
    rows = []
    for part in parts:
        rows += streamed.feed(part, width)
        assert all(width_of(row) <= width for row in streamed.preview(width))
    assert rows + streamed.finish(width) == expected
    text = "".join(cell.character for row in expected for cell in row)
    assert text.count("w") >= "".join(parts).count("w")  # a narrow table repeats its header
    assert not re.search("[\x00-\x08\x0a-\x1f]", text)


@pytest.mark.parametrize(
    "text",
    [
        "2 * 3 * 4 and 2*3*4",
        "x**2 + y**2 and (a+b)*(c+d)*e",
        "snake_case_name and __init__ and _private",
        "<tag> and </tag> and <!-- note -->",
        "*.py and *.txt and src/**/a and src/**/b",
        "https://example.com/_a_/*b*/",
        r"\(x\) and \[y\] and \\server\share",
        "&lt; and &#27;",
        "[1] and [a][b] and [unclosed](link",
        "**unclosed and `this too",
        "#hashtag",
        "a | b",
        "def f():\n    return 1",
    ],
)
def test_what_is_not_markup_stays(text):
    assert shown(text) == text


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("**S**mart, __bold__, **a**/**b**, **.env**", "Smart, bold, a/b, .env"),
        ("**重点：**内容", "重点：内容"),
        ("*over\ntwo lines*", "over\ntwo lines"),
        ("[a](http://b/é_c_) [http://d](http://d)", "a (http://b/é_c_) http://d"),
        ("# C#\r\ntext\r\n", "C#\ntext"),
        ("1. a\n  - b\n\n   more", "1. a\n   • b\n\n   more"),
        ("- a\n\t- b", "• a\n  • b"),
        ("- a\n---", "• a\n" + "─" * 40),
        ("1. ```\nif a:\n    b\n```\n2. c", "1.\nif a:\n    b\n\n2. c"),
        ("> ```\n> a\n>\n>   b\nafter", "a\n\n  b\n\nafter"),
        ("````\n```\n# a\n```\n````", "```\n# a\n```"),
        ("```py title=a.py\nx\n```", "py title=a.py\nx"),
        (
            "Sizes:\na|b\n-|-\n1|2|3\n4\\|5|\nEnd",
            "Sizes:\n\na   │ b\n────┼──────\n1   │ 2 | 3\n4|5 │\n\nEnd",
        ),
    ],
)
def test_markdown_as_models_write_it(source, expected):
    assert shown(source) == expected


def test_a_fence_may_open_at_the_end_of_a_line():
    source = "Run: ```sh\nrm *a* \\*\n```\nThat is *all*."
    assert shown(source) == "Run:\n\nrm *a* \\*\n\nThat is all."


def test_a_table_too_wide_for_columns_gives_each_cell_a_line():
    table = "|Animal|Habitat|Diet|\n|-|-|-|\n|Otter|Rivers|Fish|\n|Yak|Plateaus|Grass|"
    assert shown(table, 20) == (
        "Animal: Otter\nHabitat: Rivers\nDiet: Fish\n\nAnimal: Yak\nHabitat: Plateaus\nDiet: Grass"
    )


def test_a_stray_marker_does_not_spoil_the_markup_after_it():
    text = shown("a `stray " + "plain " * 160 + "**bold words " + "go on " * 20 + "here** end")
    assert "`stray" in text and "*" not in text


def test_styles(window):
    cell_of = window().write(EVERY_BLOCK).close().cell_of
    assert cell_of("Heading one").bold and cell_of("Underlined").bold and cell_of("Name").bold
    assert cell_of("emphasis").italics and cell_of("strong").bold and not cell_of("Some").bold
    assert cell_of("struck").strikethrough and cell_of("link").underscore
    assert cell_of("inline code").fg == "cyan"
    assert cell_of("def area").fg == cell_of("return").fg == "magenta"
    assert cell_of("for if").fg == "green"  # within a docstring


def test_a_comment_is_known_however_long_it_is(window):
    code = "```js\n/* start\n" + " * return this\n" * 200 + " */\nconst a = 1\n"
    cell_of = window().write(code).close().cell_of
    assert (cell_of("return").fg, cell_of("const").fg) == ("default", "magenta")


def test_colours_suit_any_background(window, monkeypatch):
    def codes():
        found = re.findall(r"\x1b\[([\d;]+)m", window().write(EVERY_BLOCK).close().raw)
        return {int(code) for each in found for code in each.split(";")}

    attributes = {0, 1, 2, 3, 4, 9}
    assert codes() - attributes == {32, 35, 36}
    monkeypatch.setenv("NO_COLOR", "1")
    assert codes() == attributes


@pytest.mark.parametrize(
    "form", ["{}", "# {}", "`{}`", "```c\n{}", "```{}", "    {}", "[a]({})", "|{}|\n|-|"]
)
def test_control_characters_are_inert(window, form):
    done = window().write(*form.format("a\x1b[2J\x07\x9b\u202eb")).close()
    assert "a␛[2J␇\\x9b\\u202eb" in "".join(done.lines)
    assert not re.search("\x1b\\[2J|[\x07\x9b\u202e]", done.raw)


@pytest.mark.parametrize("margin", ["", "   ", "> "])
def test_code_is_sent_with_no_margin_or_added_break(window, margin):
    code = ["if x:", "\t" + "print('語' * 99); " * 200 + "end", "  y  =  2"]
    source = "".join(f"{margin}{line}\n" for line in ["```python", *code, "```"])
    done = window(30, 5).write(*re.findall(r"(?s).{1,400}", "1. Run:\n" + source)).close()
    sent = re.sub(r"\x1b\[[\d;?]*\w|\r", "", done.raw)
    assert all(f"{line}\n" in sent for line in code)
    assert done.lines[2] == "if x:" and "".join(done.lines).count("print(") == 200


@pytest.mark.parametrize(
    "start", ["", "# ", "- ", "> ", "**", "`", "[", "```python\n", "|a|\n|-|\n|", "word " * 99]
)
def test_each_word_shows_as_it_comes(window, start):
    open_window = window(40, 6, view=AnswerPanel()).write(start)
    for word in ("alpha", "beta", "gamma"):
        assert word in " ".join(open_window.write(word + " ").lines)
    open_window.close()


def test_bold_text_shows_as_bold_before_it_is_closed(window):
    open_window = window().write("Some ", "**bold ", "words ")
    assert open_window.lines == ["Some bold words"] and open_window.cell_of("bold").bold
    assert open_window.close().lines == ["Some **bold words"]  # as after Ctrl-C


TALL = {
    "paragraph": ("", "w{} has **bold** and `code` "),
    "stray markers": ("", "w{} *a [b "),
    "no spaces": ("", "w{}語**語**語語"),
    "lines": ("", "w{} is a line\n"),
    "list": ("", "- w{}\n  - *nested*\n"),
    "quote": ("", "> w{} is quoted\n"),
    "table": ("|a|b|\n|-|-|\n", "| w{} | **b** |\n"),
    "code": ("```python\n", "w{} = f('a')  # b\n"),
    "string": ('```python\n"""\n', "w{} is in a string\n"),
}


@pytest.mark.parametrize("kind", TALL)
def test_a_block_taller_than_the_screen_shows_each_word_once(window, kind):
    start, unit = TALL[kind]
    done = window(24, 5).write(start, *(unit.format(n) for n in range(40))).close()
    text = "".join(done.lines) if kind == "no spaces" else " ".join(done.lines)
    assert re.findall(r"w(\d+)", text) == [str(n) for n in range(40)]


@pytest.mark.parametrize("kind", [*TALL, "one line of code"])
def test_the_cost_of_a_token_does_not_grow(kind):
    start, unit = TALL.get(kind, ("```js\n", "w{}=f(1);" * 3))
    document = Document()
    document.feed(start, 80)

    def calls_and_cells(skipped):
        """Both for 100 units that come after `skipped` more, with a frame at every tenth."""
        document.feed(unit.replace("{}", "0") * skipped, 80)
        drawn = 0
        with cProfile.Profile() as profile:
            for _ in range(10):
                rows = document.feed(unit.replace("{}", "0") * 10, 80) + document.preview(80)
                drawn += sum(len(row) for row in rows)
        return pstats.Stats(profile).total_calls, drawn

    early, late = calls_and_cells(100), calls_and_cells(700)
    assert late[0] < 1.25 * early[0] and late[1] < 1.25 * early[1]


def test_rows_after_a_resize_have_the_new_width(window):
    open_window = window(60, 40).write(*words("word " * 100))
    open_window.emulator.columns = 30  # as a terminal that does not rewrap old rows
    sent_before = len(open_window.raw)
    open_window.write(*words("more " * 50)).close()
    rows = re.sub(r"\x1b\[[\d;?]*\w", "", open_window.raw[sent_before:]).splitlines()
    assert max(len(row) for row in rows) == 29
    assert " ".join(open_window.lines).count("more") == 50


def test_the_first_word_loads_no_parser():
    code = """
import sys
from streamgen.terminal.screen import Flow
flow = Flow()
flow.feed("**Hello** ", "markdown", 80)
print(*flow.preview("", 80), *{"markdown_it", "pygments"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["Hello"]
