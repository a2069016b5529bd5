"""--replace and --rename, which correct events as they pass."""

import random

import pytest
from support.running import HARBOUR, run
from support.transcripts import events_of, of_type, save_json, segment, word_times

from streamers import StreamersError, TranscriptionRequest
from streamers.backends.models.voice_fallback import MISSING_VOICE_MODEL
from streamers.errors import UsageError
from streamers.events import ChunkEnd, ChunkStart, End, Partial, Progress, Text
from streamers.formats import Layout
from streamers.transcripts.corrections import replaced
from streamers.transcripts.glossary import PhraseReplacer, folded, read_glossary
from streamgen.transcribe.audio import RecognitionOptions
from streamgen.transcribe.transcript import CorrectionOptions

PAIRS = {
    "cooper netties": "Kubernetes",
    "cooper": "Kuiper",
    "ana": "Anna",
    "anna": "Hannah",
    "don": "Don",
    "re": "RE",
    "5": "five",
    "gonna": "going to",
    "i phone": "iPhone",
    "see plus plus": r"C++ \1",
    "o'neal": "O'Neill",
    "strasse": "Gasse",
    "café": "Kaffee",
    "um": "",
    "天汽": "天气",
    "कम": "X",
    "you know": "",
    "嗯": "",
    "음": "",
    "쿠버 네티스": "쿠버네티스",
    "파이선": "파이썬",
    "기트": "깃",
    "서우": "서울",
    "도컬": "도커",
    "나": "저",
}
GLOSSARY = {folded(wrong): right for wrong, right in PAIRS.items()}


@pytest.mark.parametrize(
    ("heard", "written"),
    [
        ("Use COOPER  Netties, cooper nets", "Use Kubernetes, Kuiper nets"),
        ("a cooper. Netties", "a Kuiper. Netties"),
        ("banana anagram (ana) ana's l'ana", "banana anagram (Anna) Anna's l'Anna"),
        ("ana anna", "Anna Hannah"),
        ("don, don't, we're, re: 3.5, 5.2, 5.", "Don, don't, we're, RE: 3.5, 5.2, five."),
        ("Gonna go. I phone? A Gonna", "Going to go. iPhone? A going to"),
        ("see plus plus, o’neal", r"C++ \1, O'Neill"),
        ("Straße CAFE\u0301 cafe", "Gasse Kaffee cafe"),
        ("Well, um, I think um. Um. So", "Well, I think. So"),
        ("今天天汽很好", "今天天气很好"),
        ("कमी कम", "कमी X"),
        ("Um, we left. It was late, um. So, um, we slept.", "We left. It was late. So, we slept."),
        ("Um, um, you know, gonna go, um, um!", "Going to go!"),
        ("Yes. Um... well. Um? Um...no. Um, iPads.", "Yes. Well. No. iPads."),
        ("Late, um; we left, um: all of us, um?", "Late; we left: all of us?"),
        ("It was (um) late (um, very) (or so, um).", "It was late (very) (or so)."),
        ('He said, "Um, no, um," and “Go. Um.”', 'He said, "No," and “Go.”'),
        ("I — um — think, I—um—do, um- so", "I — think, I—do, so"),
        ("Pens, etc., um. It is um -6, um .5 at 5:30", "Pens, etc. It is -6, .5 at 5:30"),
        ("Um, ¿vienes? ¿Um? ¡Um, sí!", "¿Vienes? ¡Sí!"),
        ("Um-hum, the um's, a hum-um", "Um-hum, the um's, a hum-um"),
        ("嗯，我觉得，嗯，很好，嗯。", "我觉得，很好。"),
        ("쿠버 네티스를 씁니다.", "쿠버네티스를 씁니다."),
        ("파이선에서는 파이선입니다. cooper를", "파이썬에서는 파이썬입니다. Kuiper를"),
        ("기트를 기트가 기트로 서우로 도컬은 도컬이다", "깃을 깃이 깃으로 서울로 도커는 도커이다"),
        ("음, 기트럭 나이 음이 음악", "기트럭 나이 음이 음악"),
    ],
)
def test_whole_phrases_are_replaced_however_the_text_arrives(heard, written):
    for size in (1, 2, 3, 7, 100):
        replacer = PhraseReplacer(GLOSSARY)
        pieces = [replacer.feed(heard[at:][:size]) for at in range(0, len(heard), size)]
        assert "".join(pieces) + replacer.finish() == written


def test_only_the_start_of_a_phrase_is_held_and_only_so_much():
    replacer = PhraseReplacer(GLOSSARY)
    replacer.feed(" we like")
    assert replacer.held == ""
    replacer.feed(" cooper net")
    assert replacer.held == " cooper net"
    replacer.feed("s and cooper" + " " * 2000)
    assert len(replacer.held) < 10


def corrected(tmp_path, *segments):
    talk = save_json(tmp_path / "talk.json", [segment(*each) for each in segments])
    return list(replaced(events_of(talk), GLOSSARY, live=False))


def test_a_phrase_runs_across_chunks_and_keeps_its_time(tmp_path):
    events = corrected(tmp_path, (0, "We use cooper"), (3, "netties, ana."), (5, "It works."))
    assert Layout().render("text", events) == "We use Kubernetes, Anna.\nIt works.\n"
    assert word_times(events)[1:4] == [
        ("use", 0.4, 0.7),
        ("Kubernetes,", 0.8, 3.3),
        ("Anna.", 3.4, 3.7),
    ]


@pytest.mark.parametrize("second", [(3, "netties", "Bob"), (60, "netties", "Anna")])
def test_no_phrase_runs_across_speakers_or_a_long_silence(tmp_path, second):
    events = corrected(tmp_path, (0, "cooper", "Anna"), second)
    assert [chunk.text for chunk in of_type(events, "chunk_end")] == [" Kuiper", " netties"]


def test_texts_chunks_and_words_agree_wherever_the_chunks_end(tmp_path):
    chance = random.Random(0)
    words = [
        "cooper",
        "netties",
        "see",
        "plus",
        "plus,",
        "um",
        "um,",
        "Um.",
        "um.",
        "the",
        "ana.",
        "i",
        "phone",
    ]
    words += ["you", "know,", "so,", "(um)", "기트를"]
    said = [" ".join(chance.choices(words, k=chance.randint(1, 3))) for _ in range(300)]
    events = corrected(tmp_path, *((2 * at, text) for at, text in enumerate(said)))
    open_text = None
    for event in events:
        if isinstance(event, ChunkStart):
            assert open_text is None
            open_text = ""
        elif isinstance(event, Text):
            open_text += event.text
        elif isinstance(event, ChunkEnd):
            assert open_text == event.text == "".join(word.word for word in event.words)
            open_text = None
    whole = PhraseReplacer(GLOSSARY).preview(" " + " ".join(said))
    assert "".join(text.text for text in of_type(events, "text")) == whole


def test_a_deletion_is_mended_across_chunks(tmp_path):
    said = ["Um,", "we left,", "um.", "So, you", "know, no."]
    events = corrected(tmp_path, *((2 * at, text) for at, text in enumerate(said)))
    assert Layout().render("text", events) == "We left.\nSo, no.\n"


def test_a_deletion_takes_nothing_from_another_speaker(tmp_path):
    events = corrected(tmp_path, (0, "So,", "Anna"), (1, "Um. Um, no.", "Bob"))
    assert Layout().render("text", events) == "Anna: So,\n\nBob: No.\n"


def test_a_paragraph_outlives_its_first_sentence(tmp_path):
    (tmp_path / "a.md").write_text("[00:01] One.\n\n[00:02] Um. Two.\n")
    events = replaced(events_of(tmp_path / "a.md"), GLOSSARY, live=False)
    assert Layout().render("md", events) == "[00:01] One.\n\n[00:02] Two.\n"


LIVE_START = [ChunkStart(0), Text(" a cooper", (1, 2)), ChunkEnd(0, 1, " a cooper")]


@pytest.mark.parametrize("heard", [[1, 2, 3, 4, 5], [1] * 7], ids=["silence", "a stalled pipe"])
def test_live_text_does_not_wait_for_ever(heard):
    steps = [Progress(seconds, None) for seconds in heard]
    events = list(replaced([*LIVE_START, *steps], GLOSSARY, live=True))
    assert of_type(events, "chunk_end")[0].text == " a Kuiper"
    assert events[-1] == steps[-1]
    assert not of_type(replaced([*LIVE_START, *steps[:2]], GLOSSARY, live=True), "chunk_end")


def test_a_large_step_of_live_audio_does_not_part_a_phrase():
    rest = [ChunkStart(2), Text(" netties"), ChunkEnd(2, 3, " netties"), End.empty()]
    events = replaced([*LIVE_START, Progress(2, None), Progress(9, None), *rest], GLOSSARY, True)
    assert [chunk.text for chunk in of_type(events, "chunk_end")] == [" a Kubernetes"]


def test_held_words_show_as_partial_and_no_id_is_lost():
    given = [*LIVE_START, Partial(" netties and ana"), ChunkStart(1), Text(" um", (3,))]
    events = list(replaced([*given, ChunkEnd(1, 2, " um"), End.empty()], GLOSSARY, live=True))
    assert of_type(events, "partial") == [Partial(" Kubernetes and Anna")]
    assert [id for event in of_type(events, "text", "end") for id in event.tokens] == [1, 2, 3]


@pytest.mark.parametrize("live", [False, True])
def test_a_real_models_words_are_replaced(transcriber, live):
    request = TranscriptionRequest(HARBOUR, live=live, end=4, language="en", word_timestamps=True)
    glossary = {"old lighthouse": "new tower"}
    heard = list(transcriber.events(request))
    events = list(replaced(heard, glossary, live))
    assert Layout().render("text", events).startswith("The new tower stands")
    assert [word[1:] for word in word_times(events)] == [word[1:] for word in word_times(heard)]


def test_a_glossary_as_it_is_saved(tmp_path):
    path = tmp_path / "glossary.txt"
    text = "# names\r\n\r\n  Cooper\tNetties=>Kubernetes \r\nana ⇒ Anna\r\nANA => Anna\r\num =>"
    path.write_text(text, "utf-16")
    assert read_glossary(path) == {"cooper netties": "Kubernetes", "ana": "Anna", "um": ""}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("ana -> Anna", "line 2: 'ana -> Anna' is not of the form"),
        ("=> Anna", "not of the form"),
        ("a => b => c", "not of the form"),
        ("BOB => Robert", "'Rob' on line 1, and 'Robert' here"),
        ("a" * 201 + " => b", "limit of 200"),
    ],
)
def test_a_faulty_line_is_named(tmp_path, line, message):
    path = tmp_path / "glossary.txt"
    path.write_text(f"bob => Rob\n{line}\n")
    with pytest.raises(StreamersError, match=message):
        read_glossary(path)


@pytest.fixture
def talk(tmp_path):
    segments = [segment(at, f"Part {at}.", f"Speaker {at}") for at in (1, 2, 3)]
    return save_json(tmp_path / "talk.json", segments)


def renamed(talk, *renamings):
    corrections = CorrectionOptions(rename=list(renamings)).corrections([])
    return list(corrections.applied_to(events_of(talk), "talk"))


def test_two_labels_with_one_name_are_merged(talk):
    events = renamed(talk, "Speaker 2=Bob", "speaker  3 = Bob")
    assert Layout().render("text", events) == "Speaker 1: Part 1.\n\nBob: Part 2. Part 3.\n"
    assert {word.speaker for word in of_type(events, "chunk_end")[2].words} == {"Bob"}


def test_labels_can_be_swapped_and_an_unknown_one_gets_a_warning(talk):
    events = renamed(talk, "Speaker 1=Speaker 2", "Speaker 2=Speaker 1", "Speaker 9=Bob")
    assert [chunk.speaker[-1] for chunk in of_type(events, "chunk_end")] == ["2", "1", "3"]
    (warning,) = of_type(events, "warning")
    assert "no 'Speaker 9'. The speakers are Speaker 1, Speaker 2, Speaker 3" in warning.message


@pytest.mark.parametrize("renamings", [["Bob"], ["=Bob"], ["Bob= "], ["A=B", "a=C"]])
def test_a_faulty_renaming_is_wrong_usage(talk, renamings):
    with pytest.raises(UsageError, match="--rename"):
        renamed(talk, *renamings)


def test_a_renaming_among_the_speakers_names_is_taken_as_one(talk):
    done = run("transcribe", "--speaker-names", "Speaker 2=Bob", talk)
    assert done.out == "Speaker 1: Part 1.\n\nBob: Part 2.\n\nSpeaker 3: Part 3.\n"
    assert '--rename "Speaker 2=Bob"' in done.err
    other = RecognitionOptions(speaker_names="Ann=Bo")
    assert other.applied_to(TranscriptionRequest(talk)).speaker_names == ("Ann=Bo",)
    assert "--rename" in other.warnings[0]


def test_renaming_finds_a_recordings_speakers(whisper_folder):
    done = run("transcribe", "-m", "tiny", "--end", 4, "--rename", "Speaker 1=Ann", HARBOUR)
    assert done.out[:12] == "Ann: The old"
    assert done.err == f"streamgen: warning: {MISSING_VOICE_MODEL}\n"
