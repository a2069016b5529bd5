"""Finding passages in texts, PDFs and saved transcripts."""

import json
from itertools import pairwise

import pytest
from support.documents import text_at, word_run, write_pdf, write_word
from support.running import GARDEN
from support.transcripts import save_json, segment

from streamers import StreamersError
from streamers.documents import pdf
from streamers.documents.passages import passages_of_page, passages_of_text
from streamers.documents.search import SearchIndex, matches
from streamers.events import End, Event, Passage
from streamers.formats import Layout
from streamers.transcripts import read_transcript

TALK = [
    segment(2, "Good morning, and thank you for coming.", "Anna"),
    segment(65, "When does the ferry leave?", "Ben"),
    segment(68, "On Friday at noon.", "Anna"),
    segment(130, "Then we need 15 more lanterns.", "Ben"),
]
FORMATS = ["json", "jsonl", "srt", "vtt", "md", "docx", "html", "tsv"]


def index_of(*texts):
    index = SearchIndex()
    for number, text in enumerate(texts):
        index.add_text(text, str(number))
    return index


def found(query, *texts):
    return [texts[int(each.path)] for each in index_of(*texts).search(query)]


def save_talk(path, segments=TALK):
    source = save_json(path.with_name("source"), segments)
    saved = read_transcript(source)
    source.unlink()
    with path.open("wb") as file:
        saved.write(path.suffix[1:], file)
    return path


@pytest.mark.parametrize(
    ("query", "text", "other"),
    [
        ("terminating leases", "The lease was terminated.", "The term is a year."),
        ("cafe", "Meet at the Café.", "Meet at the cab."),
        ("CAFÉ", "Meet at the cafe\u0301.", "Meet at the cab."),
        ("strasse", "Die Straße ist zu.", "Der Strand ist zu."),
        ("Vertrag", "In den Verträgen steht nichts.", "Das ist ein Vertrauen."),
        ("Kündigungen", "Die Kündigung ist da.", "Der Kunde ist da."),
        ("Frist", "Die Kündigungsfrist ist kurz.", "Die Frisur ist kurz."),
        ("договора", "Мы подписали договор.", "Мы подписали письмо."),
        ("office", "Ask the oﬃce.", "Ask the staff."),
        ("agreement", "Sign the agree-\nment now.", "Sign the letter now."),
        ("agreement", "Sign the agree\xadment now.", "Sign the letter now."),
        ("period", "The notice period12 is short.", "The notice 12 is short."),
        ("mp3", "Send an MP3.", "Send 3 letters."),
        ("租金", "每月的租金是多少", "押金可以退还"),
        ("猫", "我家有一只猫。", "我家有一只狗。"),
        ("猫在哪里？", "猫睡了。", "狗睡了。"),
        ("iPhone", "我的iPhone丢了", "我的手机丢了"),
        ("ホテル", "駅の近くのホテルに泊まる", "駅の近くのホールに行く"),
        ("สัญญา", "เราลงนามในสัญญาแล้ว", "เราได้รับสัมภาระแล้ว"),
        ("계약", "계약서에 서명했다", "편지에 서명했다"),
        ("किताब", "यह किताब नई है", "यह कातिब नया है"),
        ("كتب", "كَتَبَ الرسالة", "قرأ الرسالة"),
        ("عقد", "المدة في العقد", "المدة في الرسالة"),
        ("السيارة", "ذهب بالسياره", "ذهب بالقطار"),
        ("חוזה", "זה כתוב בחוזה", "זה כתוב במכתב"),
        ("\u0131ş\u0131k", "IŞIK yok.", "Aşk yok."),
        ("lodz soren", "Meet in Łódź.", "Meet in Lund."),
        ("coeur", "Le cœur bat.", "Le cour bat."),
        ("1250", "It costs $1,250.50.", "It costs $125."),
        ("1,250.50", "Es kostet 1250,50.", "We sold 250 chairs and 50 tables in 1 day."),
        ("15,000", "租金是15000元", "租金是15元"),
        ("3.14", "See section 3.14.", "See page 14 of book 3."),
        ("345", "12,345,Anna", "12,346,Ben"),
        ("1234", "المبلغ ١٢٣٤", "المبلغ ١٢٣"),
        ("What is the zebra?", "A zebra ran.", "What is the time?"),
        ("to be", "To be honest, yes.", "Honestly, yes."),
    ],
)
def test_a_word_is_found_in_its_forms_and_scripts(query, text, other):
    assert found(query, other, text) == [text]


@pytest.mark.parametrize(
    "query", ['"rent', "rent*", "NOT rent", "rent AND (", "text:rent", "-rent^", "NEAR(rent)'; --"]
)
def test_a_query_is_only_words(query):
    assert found(query, "Pay the rent.", "Pay the rental car.") == ["Pay the rent."]


@pytest.mark.parametrize("query", ["", " ", '"', "*", "\0", "\udc80", "\u0301", "\xad", "🙂"])
def test_a_query_without_words_finds_nothing(query):
    assert found(query, "Pay the rent. * 🙂") == []
    assert matches(query, "Pay the rent.") == []


def test_words_that_stand_together_come_first():
    apart, together = "A period of notice applies.", "A notice period applies here."
    assert found("notice period", apart, together) == [together, apart]


@pytest.mark.parametrize(
    ("query", "text", "marked"),
    [
        ("the leases", "The lease | [Leasing] ends", ["lease", "Leasing"]),
        ("租金", "押金和租金。", ["租", "金"]),
        ("Frist", "Die Kündigungsfrist ist um", ["Kündigungsfrist"]),
        ("mp3", "3 MP3 files", ["MP3"]),
        ("1250", "1 costs 1,250.", ["1,250"]),
        ("عقد", "في العقد مدة", ["العقد"]),
    ],
)
def test_matches_are_places_in_the_text(query, text, marked):
    assert [text[start:end] for start, end in matches(query, text)] == marked


def test_a_paragraph_is_a_passage_with_its_heading_and_first_line():
    rent = "The rent is due on the first working day of each month. " * 2
    pets = "Cats may stay if the neighbours\nagree to that in writing. " * 2
    passages = list(passages_of_text(f"\n# Rent\n\n{rent}\n \n\n{pets}\n", "lease"))
    assert [(each.line, each.text) for each in passages] == [
        (2, f"# Rent\n\n{rent}".strip()),
        (7, pets.strip()),
    ]


@pytest.mark.parametrize(
    "sentence", ["Dr. Lee moved crate {} to the barn.\n", "第{}个箱子在仓库里。"]
)
def test_a_long_paragraph_is_cut_between_sentences_which_overlap(sentence):
    sentences = [sentence.format(f"x{number}x") for number in range(200)]
    text = "".join(sentences)
    passages = list(passages_of_text(text, "log"))
    assert all(len(each.text.encode()) <= 850 for each in passages)
    assert all(each.text.startswith(sentence[:1]) for each in passages)
    for one, following in pairwise(sentences):
        assert any((one + following).strip() in each.text for each in passages)
    for each in passages:
        assert each.line == 1 + text.count("\n", 0, text.index(each.text))


def test_a_sentence_in_two_passages_is_found_once():
    index = index_of(" ".join(f"Crate x{number}x is in the barn." for number in range(60)))
    holders = [sum(f"x{number}x" in each.text for each in index.passages) for number in range(60)]
    assert len(index.search(f"x{holders.index(2)}x")) == 1


@pytest.mark.parametrize("text", ["word " * 900, "x" * 5000, "字" * 2000, "a,b\n" * 900])
def test_a_text_without_sentences_is_cut_too_and_loses_nothing(text):
    passages = [each.text for each in passages_of_text(text, "log")]
    assert max(len(each.encode()) for each in passages) <= 850
    assert "".join("".join(passages).split()) == "".join(text.split())


def test_struck_words_stay_marked_after_a_cut():
    passages = list(passages_of_page(f"[struck out: {'The fee is nine. ' * 80}]", "lease", 1))
    assert [each.text[:13] for each in passages] == ["[struck out: "] * 2


def test_only_the_pages_that_are_found_are_read_with_care(tmp_path, monkeypatch):
    power = "BT /F 12 Tf 50 700 Td (The tank holds 10) Tj /F 8 Tf 5 Ts (6) Tj ET"
    others = [text_at(50, 700, "Nothing to see.")] * 3
    path = write_pdf(tmp_path / "plan.pdf", "", *others, power)
    read = []
    read_page = pdf.SkimmedPdf.read_page
    monkeypatch.setattr(
        pdf.SkimmedPdf, "read_page", lambda self, page: read.append(page) or read_page(self, page)
    )
    index = SearchIndex([path])
    for _ in range(2):
        (passage,) = index.search("tanks")
        assert (passage.place, passage.text) == (f"{path}, page 5", "The tank holds 10^6")
    assert read == [5]
    write_pdf(path, power)
    with pytest.raises(StreamersError, match="has changed"):
        index.search("nothing")


def test_what_was_typed_into_a_form_is_found(tmp_path):
    path = write_pdf(tmp_path / "form.pdf", text_at(50, 700, "Form"), field=("Town", "Bergen"))
    assert [each.text for each in SearchIndex([path]).search("bergen")] == ["Form\nTown: Bergen"]


def test_a_word_file_has_a_line_for_each_paragraph(tmp_path):
    texts = [
        f"The {name} is described at length in this paragraph. " * 4 for name in ("car", "van")
    ]
    path = write_word(tmp_path / "fleet.docx", *map(word_run, texts))
    assert [each.line for each in SearchIndex([path]).search("van")] == [2]


@pytest.mark.parametrize("others", [0, 11], ids=["alone", "among many"])
@pytest.mark.parametrize("format", FORMATS)
def test_a_remark_has_its_time_and_speaker(tmp_path, format, others):
    path = save_talk(tmp_path / f"talk.{format}")
    for number in range(others):
        (tmp_path / f"{number}.txt").write_text("Nothing.")
    (passage,) = SearchIndex([tmp_path], pytest.fail).search("lantern")
    assert passage.text == "Then we need 15 more lanterns."
    assert passage.place == f"{path}, 02:10, Ben"
    assert passage.start == 130 < passage.end < 135


@pytest.mark.parametrize("format", ["text", "md", "vtt", "jsonl"])
def test_a_transcript_may_be_given_as_text(tmp_path, format):
    saved = read_transcript(save_json(tmp_path / "talk.json", TALK))
    (passage,) = index_of(saved.format(format, Layout(timestamps=True))).search("lanterns")
    assert (passage.start, passage.speaker) == (130, "Ben")


def test_a_question_can_bring_its_reply(tmp_path):
    index = SearchIndex([save_talk(tmp_path / "talk.json")])
    assert [each.speaker for each in index.search("ferry")] == ["Ben"]
    assert index.search("ferry", with_replies=True)[1].text == "On Friday at noon."


@pytest.mark.parametrize("others", [0, 11], ids=["alone", "among many"])
def test_a_recording_in_several_formats_is_found_once_unless_one_differs(tmp_path, others):
    for format in [*FORMATS, "txt"]:
        save_talk(tmp_path / f"talk.{format}")
    for name in ("talk.ogg", "new.ogg"):
        (tmp_path / name).write_bytes(GARDEN.read_bytes())
    for number in range(others):
        (tmp_path / f"{number}.txt").write_text("Nothing.")
    corrected = tmp_path / "talk.md"
    corrected.write_text("Held in Bergen\n\n" + corrected.read_text().replace("15", "50"))
    notes = []

    def places(query):
        index = SearchIndex([tmp_path, tmp_path / "talk.srt", tmp_path / "talk.ogg"], notes.append)
        return [each.place.removeprefix(f"{tmp_path}/") for each in index.search(query)]

    assert places("ferry") == ["talk.json, 01:05, Ben"]
    assert places("50") == ["talk.md, 02:10, Ben"]
    assert places("Bergen") == ["talk.md:1"]
    assert set(notes) == {f"left out of {tmp_path}: 1 not yet transcribed (new.ogg)"}


@pytest.mark.parametrize("others", [0, 11], ids=["alone", "among many"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.json", '{"segments": 3, "ferry": 1}'),
        ("a.jsonl", '{"ferry": 1}\n{"ferry": 2}'),
        ("a.html", "<html><p>ferry</p></html>"),
        ("a.srt", "1\n00:09,000 --> 00:01,000\nferry"),
        ("a.md", "[10:30] ferry\n\nBuy milk.\n\nCall home."),
        ("a.txt", "[10:30:01] ferry\n[10:30:02] left\n[10:30:03] port"),
    ],
)
def test_what_only_looks_like_a_transcript_is_text(tmp_path, name, text, others):
    (tmp_path / name).write_text(text)
    for number in range(others):
        (tmp_path / f"{number}.txt").write_text("Nothing.")
    (passage,) = SearchIndex([tmp_path]).search("ferry")
    assert (passage.line, passage.text) == (1, text)


def test_a_recording_has_a_transcript_with_a_suffix_and_a_copy_for_its_page(tmp_path):
    save_talk(tmp_path / "talk.de.srt")
    for name in ("talk.ogg", "talk.page-1a2b3c4d.m4a"):
        (tmp_path / name).write_bytes(GARDEN.read_bytes())
    for paths in ([tmp_path], list(tmp_path.iterdir())):
        assert len(SearchIndex(paths, pytest.fail).search("ferry")) == 1


def test_half_a_character_in_json_does_no_harm(tmp_path):
    path = save_json(tmp_path / "talk.json", [segment(0, "The ferry \ud83d left.")])
    assert len(SearchIndex([path]).search("ferry")) == 1


def test_a_folder_keeps_its_secrets_and_a_named_recording_is_refused(tmp_path):
    (tmp_path / "secrets.json").write_text('{"token": "ferry"}')
    (tmp_path / "notes.txt").write_text("Nothing.")
    with pytest.warns(UserWarning, match="1 secret"):
        assert SearchIndex([tmp_path]).search("ferry") == []
    with pytest.raises(StreamersError, match=r"is a recording.*transcribe"):
        SearchIndex([GARDEN])


def test_passages_and_sources_survive_json():
    source = Passage("a.pdf", "Words.", 1.5, page=3, number=1)
    end = End((), "stop", 1, 0, 1, 0, None, 0.0, sources=(source,))
    assert Event.from_json(end.to_json()) == end
    assert json.loads(Passage("a.txt", "Words.", 2.0, line=4).to_json()) == {
        "type": "passage", "path": "a.txt", "text": "Words.", "score": 2.0, "line": 4,
    }  # fmt: skip
