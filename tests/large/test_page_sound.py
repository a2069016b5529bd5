"""A click on a word plays that word. The sound is judged, since a player's clock can be wrong."""

import pytest
from support.browser import chromium
from support.running import run, wait_for
from support.tones import STEP_SECONDS, ffmpeg, time_in, write_tones
from support.transcripts import save_json, segment

HOUR = 3600
TOLERANCE_SECONDS = STEP_SECONDS / 2 + 0.15  # half a step, and an encoder's delay
PICTURE = "-f lavfi -i color=s=64x48:r=2:d=120 -c:v libx264"

# Keeps the spectrum of the first sound that comes after each click, once it fills the analyser.
LISTEN = """
const context = new AudioContext({ sampleRate: 16000 });
const analyser = new AnalyserNode(context, { fftSize: 1024, smoothingTimeConstant: 0 });
const player = document.querySelector("audio, video");
context.createMediaElementSource(player).connect(analyser).connect(context.destination);
window.heard = null;
player.addEventListener("seeked", () => {
  const from = player.currentTime;
  const timer = setInterval(() => {
    const elapsed = player.currentTime - from;
    if (elapsed < 0.3) return;
    const spectrum = new Float32Array(analyser.frequencyBinCount);
    analyser.getFloatFrequencyData(spectrum);
    window.heard = { elapsed, spectrum: [...spectrum].map((level) => Math.max(level, -200)) };
    clearInterval(timer);
  }, 5);
});
"""


@pytest.fixture(scope="module")
def browser():
    # Web Audio hears only silence from another file, and only after a click, unless told.
    arguments = "--allow-file-access-from-files", "--autoplay-policy=no-user-gesture-required"
    with chromium(*arguments) as opened:
        yield opened


@pytest.fixture(scope="module")
def tones(tmp_path_factory):
    return write_tones(tmp_path_factory.mktemp("tones") / "tones.wav", 120)


def errors(browser, recording, times, *arguments):
    """How far the sound is from each word that is clicked, in a page made for these `times`."""
    segments = [segment(time, f"word{time}.") for time in times]
    transcript = save_json(recording.with_suffix(".json"), segments)
    run("transcribe", transcript, "-f", "html", "--beside", "--overwrite", *arguments)
    browser.get(recording.with_suffix(".html").as_uri())
    wait_for(lambda: browser.find_element("css selector", "audio, video").get_property("duration"))
    browser.execute_script(LISTEN)
    found = []
    for time in times:
        browser.execute_script("window.heard = null")
        browser.find_element("xpath", f"//span[@data-start][.='word{time}.']").click()
        wait_for(lambda: browser.execute_script("return window.heard !== null"))
        heard = browser.execute_script("return window.heard")
        found.append(abs(time_in(heard["spectrum"]) - heard["elapsed"] - time))
    return found


def test_an_hour_of_mp3_with_a_variable_bit_rate(browser, tmp_path):
    recording = tmp_path / "talk.mp3"
    tones = write_tones(tmp_path / "tones.wav", HOUR)
    ffmpeg("-i", tones, "-c:a", "libmp3lame", "-q:a", 5, "-compression_level", 9, recording)
    tones.unlink()
    times = [700, 1750, 2950, 3555]
    assert max(errors(browser, recording, times, "--no-copy")) > 2  # so the test can hear a fault
    assert max(errors(browser, recording, times)) < TOLERANCE_SECONDS


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("constant.mp3", "-b:a 48k"),
        ("bare.aac", "-aac_coder fast"),
        ("late.ogg", "-output_ts_offset 5"),
        ("voice.wma", ""),
        ("broadcast.ts", f"{PICTURE} -c:a aac -aac_coder fast"),
    ],
)
def test_other_recordings(browser, tones, tmp_path, name, arguments):
    ffmpeg("-i", tones, *arguments.split(), tmp_path / name)
    assert max(errors(browser, tmp_path / name, [41, 115])) < TOLERANCE_SECONDS
    width = browser.execute_script("return document.querySelector('video')?.videoWidth")
    assert width == (64 if PICTURE in arguments else None)
