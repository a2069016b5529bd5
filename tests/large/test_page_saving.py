"""What becomes of corrections on the page of `-f html`: in the browser's storage, and in files."""

import json
from pathlib import Path

from selenium.common import WebDriverException
from selenium.webdriver import Keys
from support.pages import MARKUP, TALK, on
from support.speaking import said, written

from streamers.events import Heading
from streamers.transcripts import read_transcript

KEPT = "Not saved. Kept in this browser."
STORED_SAMPLE = Path(__file__).parents[1] / "data/page-corrections-1.json"
WITH_TABLE = """
const done = (request) => new Promise((give) => request.onsuccess = () => give(request.result));
return done(indexedDB.open("streamgen")).then(async (database) => {
  const table = database.transaction("transcripts", "readwrite").objectStore("transcripts");
  database.close();
  for (const [key, value] of arguments[0]) table.put(value, key);
  const [keys, values] = [await done(table.getAllKeys()), await done(table.getAll())];
  return keys.map((key, at) => [key, values[at]]);
});
"""


def stored(reader, adding=()):
    """Each key and value that the browser holds."""
    return reader.run(WITH_TABLE, adding)


def correct(reader, word="two", text="too"):
    if reader.find("#correct").text == "Correct":
        reader.click("#correct")
    reader.select(word)
    reader.press(text)


def correct_in_every_way(reader):
    correct(reader, "two", "to  be")
    reader.click(".gap .speech")
    reader.press("Go on. ")
    reader.caret_before("Seven")
    reader.press(Keys.ENTER, Keys.ENTER)
    reader.click("main b")
    reader.find("#new-name").send_keys(" *B*", Keys.ENTER)
    reader.click("#correct")


def test_corrections_survive_a_reload_and_can_be_cleared(reader):
    opened = reader.open().paragraphs()
    assert reader.status() == ""
    correct_in_every_way(reader)
    corrected, times = reader.paragraphs(), reader.times("be")
    reader.reload()
    assert (reader.paragraphs(), reader.times("be"), reader.status()) == (corrected, times, KEPT)
    correct(reader, "be", "")
    reader.click("#correct", "#state button", "#clear")
    assert (reader.paragraphs(), reader.status(), stored(reader)) == (opened, "", [])
    reader.reload()
    assert reader.paragraphs() == opened


@on("desktop")
def test_corrections_survive_a_crash(reader):
    browser, first = reader.browser, reader.browser.current_window_handle
    browser.switch_to.new_window("tab")
    correct(reader.open())
    reader.wait(lambda: "too" in json.dumps(stored(reader)))
    try:
        reader.command("Page.crash")
    except WebDriverException as error:
        assert "crash" in error.msg
    browser.close()
    browser.switch_to.window(first)
    reader.visit(reader.folder / "talk.html")
    assert reader.paragraphs()[0] == "Anna 00:01 One too three."


@on("desktop", "firefox")
def test_corrections_never_land_on_another_transcript_in_the_same_file(reader):
    correct(reader.open())
    reader.open([*TALK[:-1], said("Eleven twelve!", 20, "Anna")])
    assert (reader.paragraphs()[0], reader.status()) == ("Anna 00:01 One two three.", "")
    correct(reader, "One", "Won")
    assert reader.open().paragraphs()[0] == "Anna 00:01 One too three."
    reader.click("#state button", "#clear-all")
    reader.browser.switch_to.alert.accept()
    reader.wait(lambda: stored(reader) == [])


@on("desktop")
def test_a_tab_takes_over_what_another_has_corrected(reader):
    browser, first = reader.open().browser, reader.browser.current_window_handle
    browser.switch_to.new_window("tab")
    reader.visit(reader.folder / "talk.html")
    correct(reader)
    reader.wait(lambda: "too" in json.dumps(stored(reader)))
    browser.close()
    browser.switch_to.window(first)
    reader.run("dispatchEvent(new Event('focus'))")  # a headless window never loses it
    reader.wait(lambda: reader.paragraphs()[0] == "Anna 00:01 One too three.")


def test_storing_can_be_turned_off_and_then_leaving_asks_first(reader):
    asks = "return !dispatchEvent(new Event('beforeunload', {cancelable: true}))"
    correct(reader.open())
    reader.wait(lambda: not reader.run(asks))
    reader.click("#state button", "#may-store", "#storage .close")
    correct(reader, "One", "Won")
    assert reader.status() == "Not saved, and not kept." and reader.run(asks)
    assert stored(reader) == [[["off"], True]]


@on("desktop")
def test_a_full_storage_is_told(reader):
    reader.open().run("IDBObjectStore.prototype.put = function () { this.transaction.abort(); }")
    correct(reader)
    reader.wait(lambda: reader.status() == "Not saved, and not kept.")


@on("desktop")
def test_stored_version_1_is_read_and_a_later_one_is_left_alone(reader):
    reader.open().press(Keys.RIGHT)
    [[(fingerprint, _), _]] = stored(reader)
    sample = [[[fingerprint, key], value] for key, value in json.loads(STORED_SAMPLE.read_text())]
    stored(reader, adding=sample)
    reader.reload()
    assert reader.paragraphs()[:2] == ["Ann 00:01 One too", "Ann 00:01 three."]
    assert reader.player("playbackRate") == 1.5

    later = stored(reader, adding=[[[fingerprint, "order"], {"version": 2}]])
    reader.reload()
    correct(reader, "two", "to")
    assert reader.status() == "Not saved, and not kept." and stored(reader) == later


def test_the_saved_page_and_markdown_are_what_streamgen_reads_and_writes(reader):
    reader.open([*TALK, Heading(24, f"{MARKUP} #", 3), said(MARKUP, 25, MARKUP)])
    correct_in_every_way(reader)
    corrected = reader.paragraphs()
    page = reader.save("#save-page", "talk.corrected.html")
    assert reader.status() == "Saved. Also kept in this browser."
    markdown = reader.save("#save-markdown", "talk.corrected.md")
    assert markdown.read_text().startswith(
        "## The light\n\n**Anna \\*B\\*** [00:01] One to be three.\n\n[00:03] Go on.\n\n"
        "**Bob** [00:10] Four five six.\n\n[00:10] Seven eight.\n\n[00:15] Nine ten.\n\n"
    )
    assert read_transcript(page).format("md") == markdown.read_text()
    assert read_transcript(markdown).format("md") == markdown.read_text()
    words = {word.word: word for chunk in read_transcript(page).chunks for word in chunk.words}
    assert (words[" be"].start, words[" be"].end) == reader.times("be")
    assert words[" five"].probability == 0.2

    reader.visit(page)
    assert reader.paragraphs() == [" ".join(each.split()) for each in corrected]
    assert reader.status() == "" and not reader.run("return document.images.length")
    reader.wait(lambda: reader.player("duration") == 30)
    first_saved = page.read_text()
    assert reader.save("#save-page", "talk.corrected.html").read_text() == first_saved


@on("desktop")
def test_a_page_saved_unchanged_has_the_markup_that_streamgen_writes(reader):
    saved = reader.open().save("#save-page", "talk.corrected.html").read_text()
    assert saved.rpartition("<main ")[2] == written("html", *TALK).rpartition("<main ")[2]


@on("desktop")
def test_a_saved_page_plays_from_the_downloads_though_it_holds_no_path(reader):
    correct(reader.open())
    page = reader.save("#save-page", "talk.corrected.html")
    assert str(reader.folder) not in page.read_text()
    (reader.folder / "downloads").mkdir()
    reader.visit(page.rename(reader.folder / "downloads" / page.name))
    reader.wait(lambda: reader.player("duration") == 30)
    assert not reader.find("#warning").is_displayed()


@on("desktop")
def test_a_copy_that_the_browser_saved_in_mid_correction_opens_and_can_be_corrected(reader):
    correct(reader.open())
    reader.caret_after("ten.")
    reader.press(Keys.ENTER)
    copy = reader.folder / "copy.html"
    copy.write_text(f"<!DOCTYPE html>{reader.browser.page_source}", encoding="utf-8")
    reader.click("#correct")
    corrected = reader.paragraphs()
    reader.visit(copy)
    assert reader.paragraphs() == corrected
    correct(reader, "One", "Won")
    assert reader.paragraphs()[0] == "Anna 00:01 Won too three."
