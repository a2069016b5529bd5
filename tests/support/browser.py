"""A headless Chromium or Firefox that reaches no network.

Browser and driver are both named, since Selenium would otherwise download its own.
"""

import os
import shutil
from pathlib import Path

import pytest
from selenium import webdriver

from .running import program

ARGUMENTS = (
    "--headless=new",
    "--disable-dev-shm-usage",
    "--disable-gpu",
    "--mute-audio",
    "--hide-scrollbars",
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND",
)
FIREFOX_PREFERENCES = {
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "security.fileuri.strict_origin_policy": True,  # as users have it, though the driver does not
    "browser.download.folderList": 2,
    "browser.download.alwaysOpenPanel": False,
    "ui.primaryPointerCapabilities": 6,  # a mouse, which a headless browser does not report
}
MOUSE = "--blink-settings=primaryHoverType=2,primaryPointerType=4"
GECKO_FOLDER = Path(__file__).parents[2] / ".cache/gecko/bin"  # where .ci/run installs it


def chromium(*arguments):
    browser, driver = shutil.which("chromium"), shutil.which("chromedriver")
    assert browser and driver, "chromium and chromedriver are not installed"
    options = webdriver.ChromeOptions()
    options.binary_location = browser
    for argument in (*ARGUMENTS, MOUSE, *arguments):
        options.add_argument(argument)
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")  # without which it refuses to run as root
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    return webdriver.Chrome(options, webdriver.ChromeService(driver))


def firefox(downloads):
    browser = shutil.which("firefox-esr") or program("firefox")
    driver = shutil.which("geckodriver") or shutil.which("geckodriver", path=GECKO_FOLDER)
    if not driver:
        pytest.skip("geckodriver is not installed")
    options = webdriver.FirefoxOptions()
    options.binary_location = browser
    options.add_argument("--headless")
    for name, value in {**FIREFOX_PREFERENCES, "browser.download.dir": str(downloads)}.items():
        options.set_preference(name, value)
    return webdriver.Firefox(options, webdriver.FirefoxService(driver))
