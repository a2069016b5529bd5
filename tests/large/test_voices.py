"""Known voices, with a real voice model."""

import json

from support.running import HARBOUR, ROOT, THANKS, refusal, run

INTERVIEW = ROOT / "examples/interview.ogg"
VOICE_MODEL = ("--voice-model", ROOT / ".cache/large/campplus.onnx")


def test_a_voice_is_named_in_another_recording(tmp_path, monkeypatch):
    monkeypatch.setenv("STREAMGEN_DATA_DIR", str(tmp_path))

    def speakers(audio, *flags):
        done = run(
            "transcribe", "-m", "tiny", "--speakers", "-f", "json", *VOICE_MODEL, *flags, audio
        )
        return list(dict.fromkeys(each["speaker"] for each in json.loads(done.out)["segments"]))

    assert "has 2 voices" in refusal("voices", "add", "Ann", INTERVIEW, *VOICE_MODEL)
    assert "It takes 4 s" in refusal("voices", "add", "Ann", THANKS, *VOICE_MODEL)
    run("voices", "add", "Ann", HARBOUR, *VOICE_MODEL)
    assert speakers(INTERVIEW) == ["Ann", "Speaker 2"]
    run("voices", "add", "Tom", INTERVIEW, "--speaker", "Speaker 2", *VOICE_MODEL)
    assert speakers(INTERVIEW, "--rename", "Speaker 1=Di") == ["Di", "Tom"]
