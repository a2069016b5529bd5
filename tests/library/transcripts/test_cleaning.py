"""--clean, which deletes fillers, stutters and repeated false starts."""

import json
import random
from dataclasses import fields

import pytest
from support.running import run
from support.transcripts import events_of, of_type, save_json, segment, word_times

from streamers.backends.call import Outcome
from streamers.backends.transcriber import Transcription
from streamers.events import ChunkEnd, ChunkStart, End, Partial, Progress, Start, Text
from streamers.formats import Layout
from streamers.transcripts import cleaned, read_transcript


def spoken(*chunks, language=None):
    """Each chunk is a text, or a text and its language."""
    yield Start("", file="talk", language=language)
    for at, chunk in enumerate(chunks):
        text, own = (chunk, None) if isinstance(chunk, str) else chunk
        yield ChunkStart(at)
        yield from (Text(" " + word) for word in text.split(" "))
        yield ChunkEnd(at, at + 1, " " + text, language=own)
    yield End.empty()


def text_of(events):
    return "".join(event.text for event in of_type(events, "text")).strip()


def warnings_of(events):
    return [event.message for event in of_type(events, "warning")]


CLEANED = {
    "en": """
        Um, we left. Uh so, um, we slept, er. Hmm. Mm, yes. | We left. So, we slept. Yes.
        To the, uh, market, um, but it was, um, um, shut. | To the market, but it was shut.
        Um my aunt moved to, uh, Los Angeles. | My aunt moved to Los Angeles.
        Pears, um, plums and, uh, figs. | Pears, plums and figs.
        I I think the the the pump, it it's old. | I think the pump, it's old.
        And, and I, I, I'm, um, I'm sure. We, uh, we went went on. | And I'm sure. We went on.
        I was, I was in the in the yard. | I was in the yard.
        I think we should, we should go. | I think we should go.
        Did you uh did you see it? It's... It's gone. | Did you see it? It's gone.
        I I was I was I was late. | I was late.
        W-w-what? B-but I-I di- didn't, r-r-really. | What? But I didn't, really.
        Then my br- my sister went to the p went to the shop. | Then my sister went to the shop.
        I went— I went home. I—um—I slept. | I went home. I slept.
        She said, "Um, the the gate is open." | She said, "The gate is open."
        We’re we’re off. It was— Um, it was fine. | We’re off. It was fine.
        So, so I need to, to, to go. He is is here. | So I need to go. He is here.
        Well, I I I— I I give up. | Well, I give up.
    """,
    "de": """
        Äh, wir treffen uns, ähm, um acht. | Wir treffen uns, um acht.
        Ich ich war in der, äh, Stadt und und er auch. | Ich war in der Stadt und er auch.
        Das ist, das ist ein ein Haus. | Das ist ein Haus.
    """,
    "fr": """
        Euh, je je pense que, euh, c'est c'est bien. | Je pense que c'est bien.
        Il dit : « Euh, oui. » | Il dit : « Oui. »
        Il y a, il y a un train, heu ? | Il y a un train ?
    """,
    "es": """
        Eh, yo yo creo que, eh, es de de Lima. | Yo creo que es de Lima.
        Em, ¿en el en el tren? | ¿En el tren?
    """,
}
UNCHANGED = {
    "en": """
        She had had enough, and knew that that was very very bad. No, no, no.
        What it is is odd. We came in in May. I gave her her hat. I do do that.
        So so good. The man he was was kind. He is, is he?
        I told you, you can't. If you can, you can go. If I could, could you?
        When I work, I work hard. It is the one I want, I want it now.
        Dial 5 5 5, five five, one two one two. It is a a r o n. Plan A, a good one.
        Uh-huh. Uh huh, yes. Mm-hmm. Uh-oh. Uh uh. Hmm?
        The ER has 5 mm of it, in cm, mm, and feet. To err is human. Get 'er done.
        Ask Dr. Um, or Um Kulthum at UM. I never say "um" on um.example.
        Thank you, thank you. I know, I know, but New York, New York is far.
        It ran on and on and on, day by day by day, over and over and over again.
        A copy of a copy of it. A friend of a friend of a friend came.
        So do I, I think. After World War I, I left. The man I spoke to to get it.
        Re-read the T-test, the so-so a- and b-sides, ha-ha-ha. I was. I was there.
    """,
    "de": """
        Um acht kommt er, um zu essen. Das ist eh klar.
        Leute, die die Zeitung lesen, wissen, dass das das Ende ist, weil sie sie kennen.
        Das weiß ich, ich war da. Die, die das wollen, nehmen den Ein- und Ausgang.
    """,
    "fr": """
        Nous nous levons, et vous vous couchez. Elle, elle sait. J'en ai un, un grand.
    """,
    "es": """
        No, no, este es muy muy bueno, ¿eh? Fui yo, yo lo hice. Es como como yo.
    """,
}
CASES = [
    (language, *(side.strip() for side in (line.split("|") * 2)[:2]))
    for table in (CLEANED, UNCHANGED)
    for language, lines in table.items()
    for line in lines.strip().splitlines()
]


@pytest.mark.parametrize(("language", "heard", "written"), CASES)
def test_only_slips_are_deleted(language, heard, written):
    assert text_of(cleaned(spoken(heard, language=language))) == written
    assert text_of(cleaned(spoken(written, language=language))) == written


def test_a_slip_is_found_across_chunks():
    events = list(cleaned(spoken("Um.", "We went to the,", "uh,", "the shop.", language="en")))
    assert [chunk.text for chunk in of_type(events, "chunk_end")] == [" We went to", " the shop."]
    assert [start.start for start in of_type(events, "chunk_start")] == [1, 3]


def test_each_chunk_has_the_rules_of_its_own_language():
    chunks = [("Um, go", "en"), ("um acht.", "de"), ("Um café.", "pt"), ("Um bolo.", "pt")]
    events = list(cleaned(spoken(*chunks, language="en")))
    assert text_of(events) == "Go um acht. Um café. Um bolo."
    assert warnings_of(events) == [
        "the transcript: Portuguese is left as said. "
        "Cleaning has rules for English, German, French and Spanish"
    ]


def test_words_that_belie_the_named_language_are_left():
    heard = "Wir treffen uns um acht."
    assert text_of(cleaned(spoken(heard, language="en"))) == heard


@pytest.mark.parametrize(
    ("heard", "written", "warning"),
    [
        (["Um, okay.", "I I think that is it."], "Okay. I think that is it.", None),
        (["Um acht.", "Äh, ich ich bin nicht da."], "Um acht. Ich bin nicht da.", None),
        (["Um, my name is Bo."], "My name is Bo.", None),
        (["Euh, nous nous voyons."], "Nous nous voyons.", None),
        (["Eh, yo yo tengo uno."], "Yo tengo uno.", None),
        (["Um dia.", "Eu tenho um carro."], None, "another language"),
        (["Er is een huis, maar er is geen tuin."], None, "another language"),
        (["Um Bo."], None, "name one with -l"),
        (["Czy to to samo?"], None, "name one with -l"),
        (
            ["Um, what did you say?", "Um momento.", "Ele é um amigo."],
            "What did you say? Um momento. Ele é um amigo.",
            "another language",
        ),
    ],
)
def test_a_transcript_that_names_no_language_is_told_by_its_words(heard, written, warning):
    events = list(cleaned(spoken(*heard)))
    assert text_of(events) == (written or " ".join(heard))
    assert [warning in each for each in warnings_of(events)] == ([True] if warning else [])


def test_it_only_deletes_and_every_word_keeps_its_time(tmp_path):
    chance = random.Random(0)
    words = ["I", "I,", "was", "was,", "the", "the", "um", "um,", "Um.", "uh,", "cat", "cat."]
    words += ["to", "and", "it's", "di-", "didn't"]
    said = [" ".join(chance.choices(words, k=chance.randint(1, 9))) for _ in range(400)]
    talk = save_json(tmp_path / "a.json", [segment(4 * at, text) for at, text in enumerate(said)])
    heard = events_of(talk)
    events = list(cleaned(heard))

    def bare(events):
        return [(word.strip(",.-").lower(), *times) for word, *times in word_times(events)]

    assert set(bare(events)) < set(bare(heard))
    assert bare(events) == sorted(bare(events), key=lambda word: word[1])
    assert {word for word, *_ in bare(events)}.isdisjoint({"um", "uh"})
    chunks = of_type(events, "chunk_end")
    assert len(chunks) == len(of_type(events, "chunk_start"))
    assert all(chunk.text == "".join(word.word for word in chunk.words) != "" for chunk in chunks)
    assert "".join(chunk.text for chunk in chunks).strip() == text_of(events)


def test_a_turn_of_only_fillers_is_gone_and_nothing_is_a_repeat_of_another_speaker(tmp_path):
    said = [("Um.", "Bo"), ("It is the", "Ann"), ("the end?", "Bo"), ("Uh.", "Ann"), ("No.", "Bo")]
    talk = save_json(tmp_path / "a.json", [segment(at, *each) for at, each in enumerate(said)])
    events = list(cleaned(events_of(talk)))
    assert Layout().render("text", events) == "Ann: It is the\n\nBo: the end? No.\n"
    assert len(json.loads(Layout().render("json", events))["segments"]) == 3


def test_a_sentence_is_written_before_the_next_is_heard():
    heard = spoken("Um, we left.", "We slept.", language="en")
    for event in cleaned(heard):
        if isinstance(event, ChunkEnd):
            break
    assert (event.text, next(heard)) == (" We left.", ChunkStart(1))


def test_live_words_show_as_partial_and_do_not_wait_for_ever():
    *given, _ = spoken("So I I um", language="en")
    silence = [Progress(seconds, None) for seconds in range(1, 7)]
    events = list(cleaned([*given, Partial(" uh went"), Partial(""), *silence], live=True))
    assert of_type(events, "partial")[0].text == " So I went"
    assert [chunk.text for chunk in of_type(events, "chunk_end")] == [" So I"]


def test_the_library_cleans_a_saved_transcript(tmp_path):
    (tmp_path / "a.md").write_text("**Ann** [00:01] Um Bo.\n")
    saved = read_transcript(tmp_path / "a.md")
    assert saved.corrected(clean=True, language="English").format("text") == "Ann: Bo.\n"
    assert "language is unclear" in saved.corrected(clean=True).doubts[0]
    assert saved.corrected().format("text") == "Ann: Um Bo.\n"


def test_the_command_cleans_subtitles_in_the_language_given(tmp_path):
    cue = "1\n00:00:01,000 --> 00:00:03,000\n{}\n\n"
    (tmp_path / "a.srt").write_text(cue.format("Um, cooper,\nuh, Bo."))
    (tmp_path / "terms.txt").write_text("cooper, Bo => Kubo")
    flags = ["--clean", "-l", "en", "--replace", tmp_path / "terms.txt", "-f", "srt"]
    done = run("transcribe", *flags, tmp_path / "a.srt")
    assert (done.out, done.err) == (cue.format("Kubo."), "")


def test_the_library_cleans_a_recordings_result():
    events = tuple(spoken("Um, we we left.", "Uh.", language="en"))
    outcome = {field.name: getattr(events[-1], field.name) for field in fields(Outcome)}
    result = Transcription(**outcome, text="", language="en", duration=2, _events=events).cleaned()
    assert (result.text, result.format("text")) == (" We left.", "We left.\n")
    assert [chunk.start for chunk in result.chunks] == [0]
