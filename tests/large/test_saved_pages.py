"""A page that the browser itself has saved, as its script left it, is still a transcript."""

import pytest
from support.browser import chromium
from support.running import run, wait_for
from support.sound import silence, write
from support.speaking import said, written

from streamers.events import Gap, Heading
from streamers.transcripts import read_transcript

EVENTS = (
    said("It is öld & <grey>.", 1, "Anna"),
    Gap(3.25, 8.5),
    Heading(10, "Part 2"),
    said("Nobody says this.", 10),
)


@pytest.fixture(scope="module")
def browser():
    with chromium() as opened:
        yield opened


def as_complete_page(browser):
    return "<!DOCTYPE html>\n" + browser.execute_script("return document.documentElement.outerHTML")


def as_single_file(browser):
    return browser.execute_cdp_cmd("Page.captureSnapshot", {})["data"]


@pytest.mark.parametrize("corrects", [False, True])
@pytest.mark.parametrize(
    ("name", "save"), [("a.htm", as_complete_page), ("a.mhtml", as_single_file)]
)
def test_it_is_read_back(browser, tmp_path, name, save, corrects):
    recording = write(tmp_path / "talk.wav", silence(12))
    events = said(name, 0), *EVENTS  # the browser would bring back another test's corrections
    (tmp_path / "talk.html").write_text(written("html", *events))
    browser.get((tmp_path / "talk.html").as_uri())
    expected = written("md", *events)
    if corrects:
        button = browser.find_element("id", "correct")
        wait_for(button.is_enabled)
        button.click()
        browser.find_element("xpath", "//span[.='this.']").click()
        browser.switch_to.active_element.send_keys("\ue010 Truly.")  # after the End key
        expected = expected.replace("this.", "this. Truly.")
    (tmp_path / name).write_bytes(save(browser).encode())

    assert run("transcribe", tmp_path / name, "-f", "md").out == expected
    saved = read_transcript(tmp_path / name)
    assert saved.chunks[1].words == read_transcript(tmp_path / "talk.html").chunks[1].words
    gap = Gap(3, 9) if corrects else Gap(3.25, 8.5)  # its note has whole seconds
    assert (saved.gaps, saved.start.title) == ([gap], "talk")
    assert recording.samefile(saved.start.file)
