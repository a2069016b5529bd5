"""Times the page of `-f html` with three hours of text, in Chromium: python benchmarks/page.py

The figures are the CPU time of the page's own thread, and the wall clock where they say so.
"""

import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from selenium.webdriver import ActionChains, Keys
from support.browser import chromium
from support.speaking import said, written

SENTENCE = "Every morning the keeper climbs the stairs and cleans the glass."
TYPED = "and then he trims the wick and winds up the clock "
STEPS = 50
UNTIL_READY = """
return new Promise(function check(done) {
  if (document.getElementById("correct").disabled) return setTimeout(check, 5, done);
  requestAnimationFrame(() => setTimeout(() => done(performance.now())));
});
"""
UNTIL_DRAWN = "return new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"


def cpu_seconds(browser):
    metrics = browser.execute_cdp_cmd("Performance.getMetrics", {})["metrics"]
    return next(each["value"] for each in metrics if each["name"] == "TaskDuration")


def time_keys(browser, name, keys):
    """The page is drawn after each key, as it is for a person."""
    before = cpu_seconds(browser)
    for key in keys:
        ActionChains(browser).send_keys(key).perform()
        browser.execute_script(UNTIL_DRAWN)
    print(f"{name:22}{(cpu_seconds(browser) - before) / len(keys) * 1000:.0f} ms")


def main():
    chunks = [said(SENTENCE, at * 4, "AB"[at // 9 % 2]) for at in range(2700)]
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        page = Path(folder, "talk.html")
        page.write_text(written("html", *chunks), encoding="utf-8")
        print(f"{sum(len(each.words) for each in chunks)} words, {page.stat().st_size} bytes")
        browser.execute_cdp_cmd("Performance.enable", {"timeDomain": "threadTicks"})
        browser.get(page.as_uri())
        ready = browser.execute_script(UNTIL_READY) / 1000
        print(f"{'opening':22}{cpu_seconds(browser):.2f} s, and {ready:.2f} s by the wall clock")
        time_keys(browser, "the next word", Keys.LEFT * STEPS)
        time_keys(browser, "starting to correct", "e")
        time_keys(browser, "typing a letter", TYPED)
        time_keys(browser, "splitting a paragraph", Keys.ENTER)
        started = time.perf_counter()
        browser.execute_cdp_cmd("Page.printToPDF", {})
        print(f"{'printing':22}{time.perf_counter() - started:.1f} s by the wall clock")


if __name__ == "__main__":
    main()
