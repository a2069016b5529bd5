"""Somebody who opens a transcript's page from disk, at a desktop or on a phone."""

import base64
from dataclasses import replace

import pypdfium2
import pytest
from selenium.webdriver import ActionChains, Keys

from streamers.events import Gap, Heading

from .running import wait_for
from .sound import silence, write
from .speaking import said, written

PATIENCE_SECONDS = 20
SCREENS = {"desktop": (900, 640), "phone": (360, 700)}
MARKUP = "<img src=x onerror=alert(1)> </script></main><b>&amp; *a* $x"
# A touch lands on what was last drawn, so it waits until the element has stopped moving.
STEADY_MIDDLE = """
const [element] = arguments;
const frame = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
const middle = () => {
  const box = element.getClientRects()[0];
  return [box.x + box.width / 2, box.y + box.height / 2];
};
return (async () => {
  let before;
  do {
    element.scrollIntoView({block: "nearest"});
    before = middle();
    await frame();
    await frame();
  } while (String(middle()) !== String(before));
  return before;
})();
"""


def on(*devices):
    """For a test that needs only these."""
    return pytest.mark.parametrize("reader", devices, indirect=True)


def with_doubt(chunk, text):
    words = [replace(w, probability=0.2) if w.word == f" {text}" else w for w in chunk.words]
    return replace(chunk, words=tuple(words))


TALK = (
    Heading(0, "The light"),
    with_doubt(said("One two three.", 1, "Anna"), "three."),
    Gap(3, 8),
    with_doubt(said("Four five six. Seven eight.", 10, "Bob"), "five"),
    said("Nine ten.", 15, "Bob"),
    said("Eleven twelve.", 20, "Anna"),
)


def long_talk(sentences):
    """Each takes four seconds, and ends with its number."""
    text = "Every morning the keeper climbs the stairs and cleans glass"
    return [said(f"{text} {at}.", at * 4, "AB"[at // 9 % 2]) for at in range(sentences)]


class Reader:
    def __init__(self, browser, device, folder, downloads):
        self.browser, self.device, self.folder, self.downloads = browser, device, folder, downloads
        if device != "firefox":
            self.resize(*SCREENS[device])

    def resize(self, width, height):
        is_phone = self.device == "phone"
        screen = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": is_phone}
        self.command("Emulation.setDeviceMetricsOverride", **screen)
        self.command("Emulation.setTouchEmulationEnabled", enabled=is_phone)

    def open(self, events=TALK, seconds=30):
        """Write a page, with a recording of this length beside it, and open it."""
        if seconds:
            write(self.folder / "talk.wav", silence(seconds))
        (self.folder / "talk.html").write_text(written("html", *events), encoding="utf-8")
        self.visit(self.folder / "talk.html")
        if seconds:
            self.wait(lambda: self.player("readyState") > 0)
        return self

    def visit(self, path):
        self.browser.get(path.as_uri())
        self._wait_until_ready()

    def reload(self):
        self.browser.refresh()
        self._wait_until_ready()

    def _wait_until_ready(self):
        self.wait(self.find("#correct").is_enabled)
        self.player("muted = true")  # or Firefox would need a sound card

    def leave(self):
        """Empty the browser's storage, and give the errors that scripts had."""
        self.browser.get("about:blank")
        if self.device == "firefox":  # each file has its own storage there, and there is no log
            return []
        self.command("Storage.clearDataForOrigin", origin="file://", storageTypes="indexeddb")
        return [each for each in self.browser.get_log("browser") if each["source"] == "javascript"]

    def command(self, name, **arguments):
        """One of Chromium's DevTools protocol."""
        return self.browser.execute_cdp_cmd(name, arguments)

    def run(self, script, *arguments):
        return self.browser.execute_script(script, *arguments)

    def wait(self, condition):
        wait_for(condition, PATIENCE_SECONDS)

    def find(self, selector):
        return self.browser.find_element("css selector", selector)

    def word(self, text):
        return self.browser.find_element("xpath", f"//span[@data-start][.='{text}']")

    def click(self, *targets):
        """Click or tap each element, or what each selector finds."""
        for target in targets:
            element = self.find(target) if isinstance(target, str) else target
            if self.device != "phone":
                element.click()
                continue
            x, y = self.run(STEADY_MIDDLE, element)
            self.run("window.tap = new Promise(done => addEventListener('click', done, true))")
            points = [{"x": x, "y": y}]
            self.command("Input.dispatchTouchEvent", type="touchStart", touchPoints=points)
            self.command("Input.dispatchTouchEvent", type="touchEnd", touchPoints=[])
            self.run("return tap.then(() => null)")

    def press(self, *keys, holding=None):
        actions = ActionChains(self.browser)
        if holding:
            actions.key_down(holding).send_keys(*keys).key_up(holding).perform()
        else:
            actions.send_keys(*keys).perform()

    def control(self, key):
        self.press(key, holding=Keys.CONTROL)

    def select(self, first, last=None):
        """Select from one word to another."""
        self.run(
            """const [first, last] = [...arguments].map((word) => word.firstChild);
            arguments[0].closest(".speech").focus();
            getSelection().setBaseAndExtent(first, 0, last, last.length);""",
            self.word(first),
            self.word(last or first),
        )

    def caret_before(self, word):
        self.select(word)
        self.run("getSelection().collapseToStart()")

    def caret_after(self, word):
        self.select(word)
        self.run("getSelection().collapseToEnd()")

    def player(self, expression):
        return self.run(f"return document.getElementById('recording').{expression}")

    def marked(self):
        return self.run("return document.querySelector('[aria-current]')?.textContent")

    def can_see(self, element):
        """Whether it is in the window, and nothing covers it."""
        return self.run(
            """const box = arguments[0].getClientRects()[0];
            return !!box && document.elementFromPoint(box.x + 2, box.y + 8) === arguments[0];""",
            element,
        )

    def paragraphs(self):
        """Each as `Anna 00:01 Her words.`"""
        return self.run(
            """return [...document.querySelectorAll("main p")].map(p =>
                [...p.children].map(part => part.textContent).join(" ").trim())"""
        )

    def times(self, text):
        return tuple(
            float(self.word(text).get_attribute(f"data-{end}")) for end in ("start", "end")
        )

    def status(self):
        return self.find("#status").text

    def save(self, choice, name):
        """The file that this choice downloads."""
        self.click("#save", choice)
        file = self.downloads / name
        self.wait(lambda: list(self.downloads.iterdir()) == [file] and file.stat().st_size)
        return file.rename(self.folder / name)

    def printed_sheets(self):
        pdf = base64.b64decode(self.browser.print_page())
        return [each.get_textpage().get_text_range() for each in pypdfium2.PdfDocument(pdf)]
