"""A corrected text takes its word times from the transcript that it was made of."""

import json
import random

import pytest
from support.running import HARBOUR, refusal, run
from support.transcripts import events_of, exported, of_type, save_json, segment, word_times

from streamers import StreamersError

SEGMENTS = [
    segment(1.5, "The old light house stands at the end of the island.", "Anna"),
    segment(8, "The keeper climbs the stairs and cleans the glass every day.", "Anna"),
    segment(16, "The boats follow the light when the weather turns bad.", "Anna"),
    segment(40, "In winter the children bring him bread and apples.", "Bob"),
]


@pytest.fixture
def talk(tmp_path):
    return save_json(tmp_path / "talk.json", SEGMENTS, gaps=[{"start": 25.2, "end": 31.5}])


def corrected(talk, *changes, format="md"):
    text = exported(talk, format)
    for old, new in changes:
        assert old in text
        text = text.replace(old, new, 1)
    path = talk.with_name(f"corrected.{format}")
    path.write_text(text)
    return events_of(path, times_from=talk)


def difference(talk, events):
    """The timed words that are new, and those that are gone."""
    old, new = word_times(events_of(talk)), word_times(events)
    times = [time for word in new for time in word[1:]]
    assert times == sorted(times)
    return [word for word in new if word not in old], [word[0] for word in old if word not in new]


@pytest.mark.parametrize("format", ["md", "srt", "vtt"])
def test_an_unchanged_text_gives_the_first_transcript(talk, format):
    path = talk.with_suffix(f".{format}")
    path.write_text(exported(talk, format))
    for output in ("srt", "json", "md"):
        assert exported(path, output, times_from=talk) == exported(talk, output)


@pytest.mark.parametrize(
    ("change", "new", "gone"),
    [
        (("keeper", "KEEPER,"), [("KEEPER,", 8.4, 8.7)], ["keeper"]),
        (("keeper", "warden"), [("warden", 8.4, 8.7)], ["keeper"]),
        (("light house", "lighthouse"), [("lighthouse", 2.3, 3)], ["light", "house"]),
        (("stairs", "old way"), [("old", 9.6, 9.75), ("way", 9.75, 9.9)], ["stairs"]),
        (("the glass", "the big glass"), [("big", 11.1, 11.2)], []),
        (("In winter", "So in winter"), [("So", 39.8, 40), ("in", 40, 40.3)], ["In"]),
        (("The boats", "And the boats"), [("And", 15.73, 16), ("the", 16, 16.3)], ["The"]),
        (("apples.", "apples too."), [("apples", 43.2, 43.5), ("too.", 43.5, 43.83)], ["apples."]),
    ],
)
def test_only_what_was_changed_gets_other_times(talk, change, new, gone):
    assert difference(talk, corrected(talk, change)) == (new, gone)


def test_a_cut_sentence_lends_no_times_to_the_next_that_starts_alike(talk):
    cut = SEGMENTS[1]["text"].strip()
    assert difference(talk, corrected(talk, (cut, ""))) == ([], cut.split())
    new, _ = difference(talk, corrected(talk, (cut, ""), ("The boats", "Our ships")))
    assert new == [("Our", 16, 16.3), ("ships", 16.4, 16.7)]


def test_words_that_are_typed_into_a_gap_take_its_time(talk):
    typed = "Nobody could hear this part at all, since a ferry was just going by outside."
    events = corrected(talk, ("*[speech not transcribed, 00:25 to 00:32]*", typed))
    new, gone = difference(talk, events)
    assert (len(new), gone, of_type(events, "gap")) == (len(typed.split()), [], [])
    assert (new[0][1], new[-1][2]) == (25.2, 31.5)


def test_the_speakers_and_paragraphs_are_the_corrected_ones(talk):
    events = corrected(talk, (" and cleans", "\n\n**Cy** and cleans"))
    chunks = of_type(events, "chunk_end")
    assert (chunks[2].start, chunks[2].speaker, chunks[2].language) == (10, "Cy", "en")
    assert {word.speaker for word in chunks[2].words} == {"Cy"}
    assert of_type(events, "chunk_start")[2].opens_paragraph


def test_a_moved_passage_gets_a_warning(talk):
    moved = SEGMENTS[3]["text"]
    events = corrected(talk, (moved, ""), (" stands", f" stands{moved}"))
    (warning,) = of_type(events, "warning")
    assert "9 words" in warning.message and "moved" in warning.message


def test_a_script_without_spaces_is_aligned_by_character(tmp_path):
    words = [("今天", 0, 1), ("天汽", 2, 3), ("很好。", 5, 6)]
    timed = [dict(zip(("word", "start", "end"), word, strict=True)) for word in words]
    talk = save_json(
        tmp_path / "a.json", [{"start": 0, "end": 6, "text": "今天天汽很好。", "words": timed}]
    )
    assert word_times(corrected(talk, ("汽", "气")))[2:5] == [
        ("天", 2, 2.5),
        ("气", 2.5, 3),
        ("很", 5, 5.33),
    ]


def test_text_that_repeats_itself_stays_in_step_through_many_corrections(tmp_path):
    sentence = SEGMENTS[1]["text"].strip()
    talk = save_json(tmp_path / "a.json", [segment(5 * at, sentence) for at in range(300)])
    chance = random.Random(0)
    words = [
        "other" if word.isalpha() and chance.random() < 0.1 else word
        for word in exported(talk, "md").split(" ")
    ]
    (tmp_path / "a.md").write_text(" ".join(words))
    times = word_times(events_of(tmp_path / "a.md", times_from=talk))
    assert [word[1:] for word in times] == [word[1:] for word in word_times(events_of(talk))]


def test_another_recordings_times_are_refused(talk):
    other = talk.with_name("other.md")
    other.write_text("[00:00] My sister grows yellow flowers in the garden behind her kitchen.")
    with pytest.raises(StreamersError, match="of the 11 words of"):
        events_of(other, times_from=talk)


def test_the_command_corrects_renames_and_times_at_once(talk):
    text, glossary = talk.with_suffix(".md"), talk.with_name("glossary.txt")
    text.write_text(exported(talk, "md").replace("keeper", "warden"))
    glossary.write_text("light house => lighthouse\n")
    options = ("--times-from", talk, "--replace", glossary, "--rename", "Bob=Anna")
    done = run("transcribe", "-f", "json", "--word-timestamps", *options, text)
    segments = json.loads(done.out)["segments"]
    assert (done.err, {each["speaker"] for each in segments}) == ("", {"Anna"})
    words = {word["word"]: word["start"] for each in segments for word in each["words"]}
    assert (words[" lighthouse"], words[" warden"]) == (2.3, 8.4)
    assert "for a corrected transcript" in refusal("transcribe", "--times-from", talk, HARBOUR)
