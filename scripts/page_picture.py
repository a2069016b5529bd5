"""Makes the picture of the web page from a real run: python scripts/page_picture.py"""

import runpy
import subprocess
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).parent.parent
chromium = runpy.run_path(ROOT / "tests/support/browser.py")["chromium"]
OPTIONS = ["-m", "base", "--speaker-names", "Anna,Bob", "-f", "html"]
VIEWPORT = {"width": 800, "height": 560, "deviceScaleFactor": 1, "mobile": False}
# A click would play on, past the word.
GO_TO_WORD = """
const word = document.querySelectorAll("[data-start]")[32];
document.getElementById("recording").currentTime = word.dataset.start;
"""

with tempfile.TemporaryDirectory() as folder, chromium() as browser:
    recording = ROOT / "examples/interview.ogg"
    subprocess.run(["streamgen", "transcribe", *OPTIONS, "-o", folder, recording], check=True)
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", VIEWPORT)
    browser.get(Path(folder, "interview.html").as_uri())
    browser.execute_script(GO_TO_WORD)
    time.sleep(2)  # for the player to get there
    browser.save_screenshot(ROOT / "docs/page.png")
