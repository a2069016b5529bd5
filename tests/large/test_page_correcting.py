"""Correcting the page of `-f html` in a real browser."""

import pytest
from selenium.webdriver import Keys
from support.pages import MARKUP, on
from support.speaking import said

PASTE = """
const data = new DataTransfer();
data.setData("text/plain", arguments[0]);
data.setData("text/html", "<b>bold</b><img src=x>");
addEventListener("copy", (event) => {
  for (const type of data.types) event.clipboardData.setData(type, data.getData(type));
  event.preventDefault();
}, { once: true });
"""


@pytest.fixture
def editor(reader):
    reader.open().click("#correct")
    return reader


def compose(editor, *steps):
    """As an input method or a phone's keyboard does. The last step is the text that stays."""
    for text in steps[:-1]:
        caret = {"selectionStart": len(text), "selectionEnd": len(text)}
        editor.command("Input.imeSetComposition", text=text, **caret)
    editor.command("Input.insertText", text=steps[-1])


def test_words_are_changed_while_it_plays_and_keep_their_times(editor):
    editor.click("#play")
    editor.select("five")
    editor.press("nine by nine")  # these are also the page's keys
    assert editor.paragraphs()[2] == "Bob 00:10 Four nine by nine six. Seven eight."
    assert not editor.player("paused")
    assert [editor.times(text) for text in ("Four", "by", "six.")] == [
        (10, 10.3),
        (10.42, 10.48),
        (10.6, 10.9),
    ]
    assert not editor.word("by").get_attribute("class")


@on("desktop", "firefox")
def test_keys_steer_the_player_and_find_doubts_while_typing(editor):
    editor.press(Keys.F8, "tree", Keys.F8, Keys.F8, "hive", Keys.F4)
    assert editor.paragraphs()[0] == "Anna 00:01 One two tree."
    assert "Four hive six." in editor.paragraphs()[2]
    assert editor.player("playbackRate") == 1.25
    editor.press(Keys.F1)
    assert editor.player("currentTime") == pytest.approx(7.3)
    editor.caret_before("Eleven")
    editor.control(Keys.ENTER)
    assert not editor.player("paused") and editor.player("currentTime") >= 20
    editor.press(Keys.ESCAPE)
    assert editor.player("paused")
    editor.control("e")
    assert not editor.browser.find_elements("css selector", "[contenteditable]")


def test_words_typed_into_a_gap_take_its_time_and_it_returns_without_them(editor):
    editor.click(".gap .speech")
    editor.press("Go on.")
    assert editor.paragraphs()[1] == "Anna 00:03 Go on."
    assert (editor.times("Go"), editor.times("on.")) == ((3, 3.6), (3.6, 4.4))
    editor.press(Keys.BACKSPACE * 6)
    editor.click("#correct")
    assert editor.paragraphs()[1] == "00:03 [speech not transcribed, 00:03 to 00:08]"


def test_paragraphs_are_split_and_joined_and_each_step_is_undone_and_redone(editor):
    states = [editor.paragraphs()]
    editor.caret_before("Seven")
    editor.press(Keys.ENTER)
    states.append(editor.paragraphs())
    assert states[-1][2:4] == ["Bob 00:10 Four five six.", "Bob 00:10 Seven eight."]
    editor.caret_before("Nine")
    editor.press(Keys.BACKSPACE)
    states.append(editor.paragraphs())
    editor.press("And ")
    states.append(editor.paragraphs())
    editor.caret_after("ten.")
    editor.press(Keys.DELETE)
    states.append(editor.paragraphs())
    assert states[-1][3:] == ["Bob 00:10 Seven eight. And Nine ten. Eleven twelve."]
    assert (editor.times("And")[1], editor.times("Eleven")) == (15, (20, 20.3))

    for state in reversed(states[:-1]):
        editor.click("#undo")
        assert editor.paragraphs() == state
    assert editor.status() == ""
    for state in states[1:]:
        editor.control("y")
        assert editor.paragraphs() == state
    editor.control("z")
    editor.press("!")
    assert editor.paragraphs()[3].endswith("ten.!") and not editor.find("#redo").is_enabled()


def test_a_turn_that_was_missed_is_typed_into_a_new_paragraph(editor):
    editor.caret_after("ten.")
    editor.press(Keys.ENTER, "Really?", Keys.ENTER, Keys.ENTER, Keys.DOWN, "So ")
    editor.click("#correct")
    assert editor.paragraphs()[3:] == [
        "Bob 00:15 Nine ten.",
        "Bob 00:15 Really?",
        "Anna 00:19 So Eleven twelve.",
    ]


def test_a_paragraph_goes_to_another_speaker_and_a_speaker_is_renamed_everywhere(editor):
    def speakers():
        return [each.split(" 00:")[0] for each in editor.paragraphs() if " 00:" in each]

    editor.click("b.continued", "#known-speakers button")
    assert speakers() == ["Anna", "Bob", "Anna", "Anna"]
    editor.click("b.continued", "#new-speaker")
    editor.press("Cleo", Keys.ENTER)
    editor.click("main b")
    editor.find("#new-name").clear()
    editor.find("#new-name").send_keys(MARKUP, Keys.ENTER)
    assert speakers() == [MARKUP, "Bob", MARKUP, "Cleo"]
    editor.click("#undo")
    assert speakers() == ["Anna", "Bob", "Anna", "Cleo"]


@on("desktop")
def test_a_transcript_without_speakers_can_be_given_some(reader):
    reader.open([said("One two.", 1), said("Three.", 9)]).click(
        "#correct", "main b", "#new-speaker"
    )
    reader.press("Anna", Keys.ENTER)
    reader.click("#correct")
    assert reader.paragraphs() == ["Anna 00:01 One two.", "00:09 Three."]


def test_what_is_pasted_is_plain_text_and_nothing_can_be_made_bold(editor):
    editor.select("two")
    editor.run(PASTE, f"a\n\tb {MARKUP}")
    editor.control("c")
    editor.control("v")
    editor.press("!")
    assert editor.paragraphs()[0] == f"Anna 00:01 One a b {MARKUP}! three."
    editor.select("One")
    editor.control("b")
    assert not editor.browser.find_elements("css selector", ".speech :not([data-start])")


@on("desktop", "phone")
def test_an_input_method_composes_undisturbed_while_it_plays(editor):
    editor.click("#play")
    editor.select("two")
    compose(editor, "t", "と", "とう", "とうだい", "灯台")
    compose(editor, " ", " w", " wo", " word")
    compose(editor, "ㅎ", "하", "한", "한")
    assert editor.paragraphs()[0] == "Anna 00:01 One 灯台 word한 three."
    editor.wait(lambda: editor.browser.find_elements("xpath", "//span[.='灯']"))
    assert (editor.times("灯")[0], editor.times("word한")[1]) == (1.3, 1.6)


@on("phone")
def test_a_word_that_is_still_being_composed_is_kept_and_can_be_undone(editor):
    editor.click(".gap .speech")
    for text in ("H", "He", "Hel"):
        editor.command("Input.imeSetComposition", text=text, selectionStart=9, selectionEnd=9)
    assert editor.paragraphs()[1] == "Anna 00:03 Hel" and "Not saved" in editor.status()
    editor.click("#undo")
    assert editor.paragraphs()[1] == "00:03" and editor.status() == ""
    compose(editor, "N", "No", "No.")
    assert editor.paragraphs()[1] == "Anna 00:03 No."
