"""Each format's layout, and the rules by which cues are cut."""

import html
import json
from dataclasses import replace
from itertools import pairwise

import pytest
import srt
import webvtt
from hypothesis import given
from hypothesis import strategies as st
from support.running import events

from streamers import WhisperTextStreamer, Word
from streamers.events import ChunkEnd, ChunkStart, End, EventListener, Progress, Start, Text
from streamers.formats import Layout
from streamers.subtitles import CueRules, Cues, subtitles
from streamers.subtitles.breaks import columns

SENTENCE = (
    " When the weather turns bad, the fishing boats follow the light, and they come home safely"
    " before the storm reaches the village, where the children wait with bread and apples."
)


def chunk_of(texts, start=0.0, pace=0.3):
    words = [
        Word(text, start + i * pace, start + (i + 1) * pace, 1) for i, text in enumerate(texts)
    ]
    return ChunkEnd(start, words[-1].end, "".join(texts), tuple(words), (1, 2))


def spaced(text):
    return [f" {word}" for word in text.split()]


def cues_of(*chunks, **rules):
    maker = Cues(CueRules(**rules))
    return [cue for chunk in chunks for cue in maker.feed(chunk)] + maker.finish()


def written(format, *chunks):
    start = Start("tiny", file="a.wav", language="en")
    return Layout(words=True).render(format, [start, *chunks, End.empty()])


def test_the_layouts_are_whispers():
    chunk = chunk_of([" Hi", "\tcafé."], 3599.9996, 0.5)
    assert written("srt", chunk) == "1\n01:00:00,000 --> 01:00:01,000\nHi café.\n\n"
    assert written("vtt", chunk_of([" Hi"], 61)) == "WEBVTT\n\n01:01.000 --> 01:01.834\nHi\n\n"
    assert written("tsv", chunk) == "start\tend\ttext\n3600000\t3601000\tHi café.\n"
    whole = json.loads(written("json", chunk, chunk).encode("ascii"))
    assert (whole["text"], whole["language"], whole["segments"][1]["id"]) == (
        chunk.text * 2,
        "en",
        1,
    )
    keys = "id seek start end text tokens temperature avg_logprob compression_ratio no_speech_prob"
    assert list(whole["segments"][0]) == [*keys.split(), "words"]
    assert list(whole["segments"][0]["words"][0]) == ["word", "start", "end", "probability"]


def test_no_speech_gives_headers_only():
    assert [written(name) for name in ("text", "srt", "vtt", "tsv")] == [
        "",
        "",
        "WEBVTT\n\n",
        "start\tend\ttext\n",
    ]
    assert json.loads(written("json"))["segments"] == []


def test_a_long_sentence_breaks_at_commas_into_balanced_lines():
    cues = cues_of(chunk_of(spaced(SENTENCE)))
    assert [cue.lines[-1][-1] for cue in cues] == [",", ",", "."]
    assert all(
        len(cue.lines) == 2 and abs(len(cue.lines[0]) - len(cue.lines[1])) < 12 for cue in cues
    )


def test_japanese_breaks_at_its_punctuation():
    texts = [*"天気が悪くなると漁船は灯台の光を頼りにして嵐が来る前に港へ戻り", "ます。"] * 4
    cues = cues_of(chunk_of(texts, pace=0.15))
    assert ["".join(cue.lines) for cue in cues] == ["".join(texts[:32])] * 4
    assert {cue.lines[0][-1] for cue in cues} <= {*"のをはとて"} and max(
        map(columns, cues[0].lines)
    ) <= 42


@given(
    st.lists(
        st.tuples(st.text("ab.,語 \n", max_size=12) | st.just("x" * 99), st.floats(0, 9)),
        min_size=1,
        max_size=25,
    ),
    st.integers(2, 42),
    st.integers(1, 3),
)
def test_cues_keep_their_limits_and_every_character(parts, width, count):
    words, time = [], 0.0
    for text, seconds in parts:
        words.append(Word(text, time, time := time + seconds, 1))
    chunk = ChunkEnd(0, time, "".join(w.word for w in words), tuple(words))
    cues = cues_of(chunk, chunk, width=width, lines=count)
    assert (
        "".join("".join(cue.lines) for cue in cues).replace(" ", "")
        == "".join(chunk.text.split()) * 2
    )
    assert all(0 < cue.end - cue.start <= 7 and 0 < len(cue.lines) <= count for cue in cues)
    assert all(0 < columns(line) <= width for cue in cues for line in cue.lines)
    assert all(before.end <= after.start for before, after in pairwise(cues))


@pytest.mark.parametrize("text", ["a --> b", "<b>R&D</b> &amp;", "{\\an8} 1\n\n2"])
def test_markup_stays_text(text):
    plain, chunk = " ".join(text.split()), ChunkEnd(0, 1, text)
    (cue,) = srt.parse(written("srt", chunk))
    assert cue.content.replace("\u2060", "") == plain
    assert not any(markup in cue.content for markup in ("-->", "<b", "</", "{\\", "&amp"))
    (caption,) = webvtt.from_string(written("vtt", chunk))
    assert html.unescape(caption.text) == plain


def test_split_and_broken_characters_give_valid_lines(whisper_tokenizer):
    output = EventListener()
    streamer = WhisperTextStreamer(whisper_tokenizer, echo=False, listener=output)
    split = whisper_tokenizer.encode("鬱\u2028", add_special_tokens=False).ids
    for token_id in [50364, *split, whisper_tokenizer.token_to_id("Ã"), 50400]:
        streamer.put([token_id])
    streamer.end()
    parts = [event.to_json() + "\n" for event in output.take()]
    assert (
        "".join(e["text"] for e in events("".join(parts).encode().decode(), "text"))
        == "鬱\u2028\ufffd"
    )


def test_a_title_stays_with_its_name_and_no_word_is_left_alone():
    words = spaced("It was late when the old farmer came to speak with Mr. J. Crow. He flew away.")
    for width in range(14, 43):
        chunks = chunk_of(words[:12]), chunk_of(words[12:14], 3.6), chunk_of(words[14:], 4.2)
        cues = cues_of(*chunks, width=width)
        assert not [line for cue in cues for line in cue.lines if line.endswith(("Mr.", "J."))]
        assert min(len(" ".join(cue.lines).split()) for cue in cues) > 1


def test_a_cue_stays_long_enough_where_the_silence_allows():
    fast = chunk_of(spaced("Sixty characters of speech, said very quickly indeed, twice."), 10, 0.1)
    first, second, third = cues_of(chunk_of([" Yes."], 1), fast, chunk_of(spaced("And so on."), 20))
    assert first.end - first.start >= 5 / 6 and second.end - second.start >= 3
    hurried = cues_of(fast, chunk_of(spaced(SENTENCE), 11))
    assert hurried[0].end == hurried[1].start == 11 and third.start == 20


def test_a_cue_is_written_once_nothing_can_change_it():
    parts = []
    output = Layout().output("srt", parts.append)
    for event, count in ((chunk_of([" Hi."]), 0), (Progress(1, None), 0), (Progress(9, None), 1)):
        output(event)
        assert "".join(parts).count("-->") == count


def test_numbers_and_words_without_spaces_stay_whole():
    text = "関係者によると2024年には1,500人が参加しました"
    for width in (12, 16, 20):
        lines = [
            line for cue in cues_of(chunk_of([*text], pace=0.1), width=width) for line in cue.lines
        ]
        assert all(any(word in line for line in lines) for word in ("関係者", "2024年", "1,500人"))


def test_speakers_in_each_format():
    turns = [(" One.", "A&B"), (" Two.", "A&B"), (" =3", "Bo")]
    chunks = [
        replace(chunk_of([text], 2 * at), speaker=who) for at, (text, who) in enumerate(turns)
    ]
    assert [cue.content for cue in srt.parse(subtitles(chunks))][::2] == ["A&B: One.", "Bo: =3"]
    assert "<v A&amp;B>One.\n" in subtitles(chunks, "vtt")
    parts = []
    for output in (Layout(speakers=True).output(name, parts.append) for name in ("text", "tsv")):
        output(Start("tiny", file="a.wav"))
        for chunk in chunks:
            for event in (ChunkStart(chunk.start, chunk.speaker), Text(chunk.text), chunk):
                output(event)
    assert "".join(parts).startswith("A&B: One. Two.\n\nBo: =3start\tend\tspeaker\ttext\n")
    assert parts[-1] == "4000\t4300\tBo\t'=3\n"
    assert written("tsv", chunk_of([' "Hi']))[-8:] == '\t"""Hi"\n'
