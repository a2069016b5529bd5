"""Cues and sentences by the rules of each language, and the options for labels and highlights."""

import re
from dataclasses import replace
from itertools import pairwise

import pytest
import srt
from hypothesis import given
from hypothesis import strategies as st
from support.speaking import said, written

from streamers.events import ChunkEnd
from streamers.subtitles import CueRules, ends_sentence, wrap_lines
from streamers.subtitles.breaks import columns


def cues_of(*chunks, language="en", **rules):
    return list(srt.parse(written("srt", *chunks, language=language, rules=CueRules(**rules))))


def lines_at_every_width(*chunks, language):
    for width in range(16, 43):
        for cue in cues_of(*chunks, language=language, width=width):
            yield from cue.content.split("\n")


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("en", "She works in the U.K.| Then there is the U.S. Army, at 9 a.m. on Mondays."),
        ("en", "We need a plan C.| Nobody likes vitamin D.| It's bitter, said John F. Kennedy."),
        ("en", "Ask J. A. Smith or Dr. No.| So did I.| Peter was 15.| Mary said no.| Tom left."),
        ("en", '"Why?" he asked.| "Go home."| Well... maybe not.| it works in lower case.| yes'),
        ("de", "Am 3. Oktober zog er in den 12. Stock.| Das war 1990.| Paul kam zum 100. Mal."),
        ("de", "Er wurde 18.| Dann kaufte er z. B. Äpfel bzw. Birnen usw.| Das reichte."),
        ("fr", "M. Dupont a un plan B.| Personne ne le sait.| Il a 15.| Marie aussi."),
        ("es", "Vino el Sr. García.| ¿Y tú?| Bien."),
        ("tr", "Bu 2. Dünya Savaşı idi.| Bitti."),
        (None, "Es war am 15. Dezember.| He was 15.| The end came in the U.K.| It rained."),
    ],
)
def test_where_sentences_end(language, text):
    for word, following in pairwise(text.split()):
        found = ends_sentence(word.rstrip("|"), following.rstrip("|"), language=language)
        assert found == word.endswith("|"), word


def test_a_pause_settles_what_the_words_leave_open():
    assert not ends_sentence("D.", "Doctors", 0.1, "en")
    assert ends_sentence("D.", "Doctors", 0.8, "en")
    assert not ends_sentence("Mr.", "Crow", 0.8, "en")


def test_a_cue_ends_with_a_sentence_that_ends_in_an_abbreviation():
    text = "They flew to the U.S. Then the snow began and it did not stop for the whole of January."
    assert cues_of(said(text))[0].content == "They flew to the U.S."


def test_french_marks_stay_with_their_words():
    quote = said("Elle a dit : « Les prix ont monté de 20 % et de 10 000 € cette année.")
    rest = said("» Vraiment ? Quelle surprise\u202f! Merci M.\u00a0Martin\u00a0!", quote.end)
    lines = list(lines_at_every_width(quote, rest, language="fr"))
    assert not [line for line in lines if re.search(r"^([»%€?!:]|000)|(«|M\.)$", line)]
    text = " ".join(cue.content for cue in cues_of(quote, rest, language="fr"))
    assert text.replace("\n", " ") == (quote.text + rest.text).strip()


def test_a_german_date_stays_together_across_chunks_too():
    first = said("Die Schule wird nach dem Umbau am 21.")
    second = said("August zum 100. Geburtstag der Stadt wieder eröffnet.", first.end)
    lines = lines_at_every_width(first, second, language="de")
    assert not [line for line in lines if re.search(r"\d\.$", line)]


@given(st.text("ab1.«»%? \u00a0\n語", max_size=80), st.integers(2, 20))
def test_wrapping_keeps_every_character_and_the_width(text, width):
    lines = wrap_lines(text, width)
    assert "".join("".join(lines).split()) == "".join(text.split())
    assert all(0 < columns(line) <= width for line in lines)


def test_text_without_times_is_wrapped_evenly_at_any_length():
    text = "one two three four five six seven"
    assert wrap_lines(text, 32, "Al: ") == ("Al: one two three", "four five six seven")
    assert wrap_lines("one two", 5, "Anna: ") == ("Anna: one", "two")
    assert wrap_lines("word " * 2000, 4) == ("word",) * 2000


@pytest.mark.parametrize(
    ("labels", "names"),
    [("always", "Al Al Bo Al"), ("changes", "Al - Bo Al"), ("never", "- - - -")],
)
def test_which_cues_name_their_speaker(labels, names):
    speakers = ["Al", "Al", "Bo", "Al"]
    chunks = [said("Good day.", 5 * at, who) for at, who in enumerate(speakers)]
    for format, pattern in (("srt", r"(?:(\w+): )?Good"), ("vtt", r"(?:<v (\w+)>)?Good")):
        text = written(format, *chunks, rules=CueRules(speaker_labels=labels))
        assert [name or "-" for name in re.findall(pattern, text)] == names.split()


def test_only_a_cue_with_a_label_gives_up_room_for_it():
    chunk = said("Yes, we did. It took us all day.", speaker="Alexandra")
    cues = cues_of(chunk, width=23, lines=1, speaker_labels="changes")
    assert [cue.content for cue in cues] == ["Alexandra: Yes, we did.", "It took us all day."]


def test_each_word_is_underlined_while_it_is_spoken():
    chunks = said("Al <b>", 1, "Al"), said("won.", 2, "Al")
    text = written("vtt", *chunks, rules=CueRules(highlight_words=True))
    assert text.split("\n\n")[1:-1] == [
        "00:01.000 --> 00:01.300\n<v Al><u>Al</u> &lt;b&gt; won.",
        "00:01.300 --> 00:01.600\n<v Al>Al <u>&lt;b&gt;</u> won.",
        "00:01.600 --> 00:02.000\n<v Al>Al &lt;b&gt; won.",
        "00:02.000 --> 00:02.300\n<v Al>Al &lt;b&gt; <u>won.</u>",
    ]
    assert cues_of(*chunks, highlight_words=True)[0].content.startswith("Al: <u>Al</u> <\u2060b>")


@pytest.mark.parametrize("pace", [0, 0.01, 0.3])
def test_highlights_fill_the_plain_cues_and_miss_no_word(pace):
    text = "When the weather turns bad, the fishing boats follow the light, and come home safely."
    chunks = said(text, 1, "Al", pace), said("Do they really?", 1.1, "Bo", pace)
    cues = cues_of(*chunks, highlight_words=True)
    underlined = re.findall("<u>(.*)</u>", "\n".join(cue.content for cue in cues))
    assert underlined == f"{text} Do they really?".split()
    assert all(a.start < a.end <= b.start for a, b in pairwise(cues))
    for plain in cues_of(*chunks):
        copies = [cue for cue in cues if re.sub("</?u>", "", cue.content) == plain.content]
        assert (copies[0].start, copies[-1].end) == (plain.start, plain.end)


def test_a_cue_that_was_read_keeps_its_times_and_if_it_can_its_lines():
    chunk = ChunkEnd(1, 12, " One two three four", lines=("One", "two three four"))
    assert written("srt", chunk) == "1\n00:00:01,000 --> 00:00:12,000\nOne\ntwo three four\n\n"
    assert cues_of(replace(chunk, text=" One and more"))[0].content == "One and more"
    first, second = cues_of(chunk, width=10, lines=1)
    assert (first.content, second.content) == ("One two", "three four")
    assert (first.start.seconds, first.end, second.end.seconds) == (1, second.start, 12)
