"""Listening to the page of `-f html` and quoting it, in a real browser."""

import shutil
import subprocess

import pytest
from selenium.webdriver import Keys
from selenium.webdriver.support.select import Select
from support.pages import MARKUP, TALK, long_talk, on
from support.running import program, run
from support.sound import noise, silence, write
from support.speaking import said, written

LEAST_CONTRAST = """
const colours = (text) => text.match(/[\\d.]+/g).map(Number);
const light = ([red, green, blue]) => {
  const linear = (value) => ((value / 255 + 0.055) / 1.055) ** 2.4;
  return 0.2126 * linear(red) + 0.7152 * linear(green) + 0.0722 * linear(blue) + 0.05;
};
const behind = (element) => {
  const colour = colours(getComputedStyle(element).backgroundColor);
  return colour[3] === 0 ? behind(element.parentElement) : colour;
};
return Math.min(...[...document.body.querySelectorAll("*")].map((element) => {
  if (!element.textContent) return Infinity;
  const ratio = light(colours(getComputedStyle(element).color)) / light(behind(element));
  return Math.max(ratio, 1 / ratio);
}));
"""
SMALL_CONTROLS = """
const all = document.querySelectorAll(arguments[0] + " :is(button, select, input, b[role])");
return [...all].map((each) => each.closest("label") ?? each).filter((each) => {
  const { width, height, right } = each.getBoundingClientRect();
  return width && (Math.round(Math.min(width, height)) < 44 || right > innerWidth);
}).map((each) => each.outerHTML);
"""


def pasted(reader):
    """What the selection gives, if it is copied and pasted as plain text."""
    reader.control("c")
    reader.run("document.body.appendChild(document.createElement('textarea')).focus()")
    reader.control("v")
    text = reader.find("textarea").get_property("value")
    reader.run("document.querySelector('textarea').remove()")
    return text


def choose(reader, path):
    reader.find("#picker").send_keys(str(path))


def test_a_click_plays_from_the_word_and_the_mark_follows_the_sound(reader):
    reader.open().click(reader.word("three."))
    assert not reader.player("paused")
    reader.wait(lambda: (reader.marked() or "").startswith("[speech not transcribed"))
    assert reader.player("played.start(0)") == pytest.approx(1.6, abs=0.05)
    reader.click("#play")
    assert reader.player("paused")
    reader.player("currentTime = 25")
    reader.wait(lambda: reader.marked() is None)


def test_keys_and_buttons_lead_to_words_paragraphs_and_doubts(reader):
    reader.open().press(Keys.RIGHT, Keys.RIGHT, Keys.RIGHT, Keys.LEFT)
    assert reader.marked() == "two"
    reader.press("nnn")
    assert (reader.player("currentTime"), reader.marked()) == (pytest.approx(10.3), "five")
    reader.press("jjk")
    assert reader.marked() == "Nine"
    reader.press("p")
    assert reader.marked() == "five"
    reader.click("#next-doubt")
    assert reader.marked() == "three."
    reader.click("#previous-doubt", "#back")
    reader.press("b")
    assert reader.player("currentTime") == pytest.approx(4.3)


def test_speeds_go_from_a_half_to_double(reader):
    reader.open().press("+" * 6)
    assert reader.player("playbackRate") == 2
    reader.press("-" * 9)
    assert reader.player("playbackRate") == 0.5
    Select(reader.find("#speed")).select_by_visible_text("1.5×")
    assert reader.player("playbackRate") == 1.5


@on("desktop", "firefox")
def test_the_keys_are_shown_and_work_after_a_click_on_any_control(reader):
    assert "back 3 s" in reader.open().find("#bar").text
    for control in ("#slider", "#back", "#play", "main button"):
        reader.click(control)
        was_paused = reader.player("paused")
        reader.press(" ")
        assert reader.player("paused") != was_paused, control
    reader.press("?")
    assert "Previous or next doubt" in reader.find("#help").text


@on("desktop", "firefox")
def test_shift_and_an_arrow_selects_and_does_not_seek(reader):
    reader.open().select("two")
    reader.press(Keys.RIGHT, Keys.RIGHT, holding=Keys.SHIFT)
    assert reader.run("return getSelection().toString()") == "two t"
    assert reader.player("currentTime") == 0


@on("desktop", "firefox")
def test_the_keys_move_through_the_text_without_a_recording(reader):
    reader.open(seconds=0).press("nnn", Keys.RIGHT)
    assert reader.marked() == "six."


@on("desktop")
def test_tab_and_enter_play_from_a_paragraph(reader):
    reader.open()
    for _ in range(20):
        if reader.browser.switch_to.active_element.text == "00:10":
            break
        reader.press(Keys.TAB)
    reader.press(Keys.ENTER)
    assert not reader.player("paused") and reader.player("currentTime") >= 10


def test_a_passage_is_copied_with_its_speaker_and_time(reader):
    reader.open().select("Seven", "eight.")
    assert pasted(reader) == "Bob [00:10] Seven eight."
    reader.select("ten.", "Eleven")
    assert pasted(reader) == "Bob [00:15] ten.\n\nAnna [00:20] Eleven"
    reader.select("five")
    assert pasted(reader) == "five"


def test_doubts_are_shaded_and_explained_and_markup_is_only_text(reader):
    reader.open([*TALK, said(MARKUP, 25, MARKUP)])
    sure, doubtful = (
        reader.word(text).value_of_css_property("background-color") for text in ("Four", "five")
    )
    assert sure != doubtful
    assert "may have been misheard" in reader.find("header").text
    assert reader.find("main h2").text == "The light"
    assert reader.paragraphs()[-1] == f"{MARKUP} 00:25 {MARKUP}"
    assert not reader.run("return document.images.length")


def test_a_video_shows_its_picture_clear_of_the_text(reader):
    picture = ["-f", "lavfi", "-i", "color=size=160x90:rate=1:duration=30"]
    sound = ["-i", write(reader.folder / "sound.wav", silence(30)), "-c:a", "libvorbis"]
    video = reader.folder / "talk.webm"
    subprocess.run([program("ffmpeg"), "-v", "error", *picture, *sound, video], check=True)
    (reader.folder / "talk.html").write_text(written("html", *TALK, name="talk.webm"))
    reader.visit(reader.folder / "talk.html")
    reader.wait(reader.find("video").is_displayed)
    assert reader.find("video").size["height"] > 100 and reader.can_see(reader.word("One"))
    if reader.device == "desktop":
        reader.resize(1400, 800)
        beside = reader.find("video").rect
        assert beside["x"] + beside["width"] < reader.find("main button").rect["x"]


def test_a_wrong_recording_gets_a_warning_and_can_be_chosen_again(reader):
    warning = reader.open(seconds=0).find("#warning")
    reader.wait(lambda: "was not found" in warning.text)
    for name, seconds, length in (("short.wav", 5, "00:05"), ("long.wav", 200, "03:20")):
        choose(reader, write(reader.folder / name, silence(seconds)))
        reader.wait(lambda name=name, length=length: f"{name} lasts {length}" in warning.text)
        assert reader.find("#choose").is_displayed()
    choose(reader, reader.folder / "talk.html")
    reader.wait(lambda: "can't play talk.html" in warning.text)
    choose(reader, write(reader.folder / "right.wav", silence(30)))
    reader.wait(lambda: not warning.is_displayed())
    assert reader.player("duration") == 30 and reader.find("#choose-again").is_displayed()


@on("desktop")
def test_a_chosen_mp3_that_seeks_inexactly_gets_a_warning(reader):
    sound, mp3 = write(reader.folder / "sound.wav", noise(30)), reader.folder / "sound.mp3"
    subprocess.run([program("ffmpeg"), "-v", "error", "-i", sound, "-q:a", "5", mp3], check=True)
    choose(reader.open(seconds=0), mp3)
    reader.wait(lambda: "variable bit rate" in reader.find("#warning").text)


@on("desktop", "firefox")
def test_a_page_finds_its_recording_from_another_folder_or_beside_itself(reader):
    tapes, elsewhere = reader.folder / "tapes", reader.folder / "elsewhere"
    tapes.mkdir()
    write(tapes / "tálk #1?.wav", silence(30))
    (tapes / "tálk #1?.json").write_text(written("json", *TALK, words=True))
    run("transcribe", "tapes/tálk #1?.json", "--output-file", "a/b/page.html", cwd=reader.folder)
    reader.visit(reader.folder / "a/b/page.html")
    reader.wait(lambda: reader.player("duration") == 30)

    shutil.copy(reader.folder / "a/b/page.html", tapes.rename(elsewhere))
    reader.visit(elsewhere / "page.html")
    reader.wait(lambda: reader.player("duration") == 30)
    assert not reader.find("#warning").is_displayed()


def test_there_is_a_way_back_after_scrolling_and_a_reload_keeps_the_place(reader):
    reader.open(long_talk(100), seconds=400).press("j" * 12, "+")
    seconds, back = reader.player("currentTime"), reader.find("#return")
    reader.wait(lambda: reader.can_see(reader.find("[aria-current]")))
    assert not back.is_displayed()
    reader.wait(lambda: reader.run("scrollTo(0, 0)") or back.is_displayed())
    reader.click(back)
    reader.wait(lambda: reader.can_see(reader.find("[aria-current]")) and not back.is_displayed())

    reader.reload()
    reader.wait(lambda: reader.marked() and reader.can_see(reader.find("[aria-current]")))
    assert (reader.player("currentTime"), reader.player("playbackRate")) == (seconds, 1.25)


@on("desktop", "firefox")
def test_a_reload_keeps_the_place_of_somebody_who_only_reads(reader):
    reader.open(long_talk(100), seconds=0).run(
        """arguments[0].scrollIntoView();
        return new Promise(done => addEventListener("scrollend", () => setTimeout(done, 300)))""",
        reader.word("63."),
    )
    reader.reload()
    reader.wait(lambda: reader.can_see(reader.word("63.")))


@on("phone")
def test_it_follows_the_speech_also_after_the_phone_is_turned(reader):
    reader.open(long_talk(100), seconds=400).press("j" * 12)
    reader.click("#play")
    for screen in ((700, 360), (360, 700)):
        reader.resize(*screen)
        reader.player("currentTime += 60")
        reader.wait(lambda: reader.marked() and reader.can_see(reader.find("[aria-current]")))
    assert not reader.find("#return").is_displayed()


@on("phone")
def test_every_control_is_big_enough_for_a_finger(reader):
    reader.open(seconds=0).click("#correct")
    reader.caret_before("two")
    reader.press("x")
    assert reader.run(SMALL_CONTROLS, "body") == []
    for opener in ("main b", "#save", "#state button", "header button"):
        reader.click(opener)
        assert reader.run(SMALL_CONTROLS, "dialog[open]") == []
        reader.click("dialog[open] .close")
    assert reader.run("return document.documentElement.scrollWidth") == 360


@on("desktop")
@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_all_text_has_enough_contrast(reader, scheme):
    reader.open([*TALK, *(said("Yes.", 22 + at, name) for at, name in enumerate("CDEF"))])
    features = [{"name": "prefers-color-scheme", "value": scheme}]
    reader.command("Emulation.setEmulatedMedia", features=features)
    reader.press(Keys.RIGHT)
    listening = reader.run(LEAST_CONTRAST)
    reader.press("ex")
    correcting = reader.run(LEAST_CONTRAST)
    reader.command("Emulation.setEmulatedMedia", features=[])
    assert min(listening, correcting) >= 4.5


@on("desktop", "firefox")
def test_paper_has_the_text_once_a_name_on_each_paragraph_and_no_controls(reader):
    (sheet,) = reader.open().printed_sheets()
    assert sheet.count("One two three.") == 1 and "00:10" in sheet and "The light" in sheet
    assert sheet.count("Bob") == 2 and "may have been misheard" in sheet
    assert "Correct" not in sheet
    reader.press(Keys.RIGHT)
    assert reader.marked() == "One"


@on("desktop")
def test_it_can_be_read_without_its_script(reader):
    (reader.folder / "talk.html").write_text(written("html", *TALK))
    reader.command("Emulation.setScriptExecutionDisabled", value=True)
    reader.browser.get((reader.folder / "talk.html").as_uri())
    reader.command("Emulation.setScriptExecutionDisabled", value=False)
    assert "Nine ten." in reader.find("main").text and reader.find("[controls]").is_displayed()
    assert not reader.find("#correct").is_displayed()


@on("desktop")
def test_three_hours_are_laid_out_only_near_the_window_and_print_whole(reader):
    last = reader.open(long_talk(2700), seconds=0).word("2699.")
    is_laid_out = "return arguments[0].checkVisibility({contentVisibilityAuto: true})"
    assert not reader.run(is_laid_out, last)
    reader.press(Keys.LEFT)
    assert reader.marked() == "2699."
    reader.wait(lambda: reader.can_see(last))
    assert "2699." in reader.printed_sheets()[-1]
