"""The tests of the transcript page share one Chromium and one Firefox."""

import shutil

import pytest
from support.browser import chromium, firefox
from support.pages import Reader


@pytest.fixture(scope="session")
def downloads(tmp_path_factory):
    return tmp_path_factory.mktemp("downloads")


@pytest.fixture(scope="session")
def shared_chromium(downloads):
    with chromium() as browser:
        behaviour = {"behavior": "allow", "downloadPath": str(downloads)}
        browser.execute_cdp_cmd("Browser.setDownloadBehavior", behaviour)
        yield browser


@pytest.fixture(scope="session")
def shared_firefox(downloads):
    with firefox(downloads) as browser:
        browser.set_window_size(900, 700)
        yield browser


@pytest.fixture(params=["desktop", "phone", "firefox"])
def reader(request, tmp_path, downloads):
    browser = "shared_firefox" if request.param == "firefox" else "shared_chromium"
    reader = Reader(request.getfixturevalue(browser), request.param, tmp_path, downloads)
    yield reader
    errors = reader.leave()
    for file in downloads.iterdir():
        shutil.move(file, tmp_path)
    assert not errors
