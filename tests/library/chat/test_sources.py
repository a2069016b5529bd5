"""Answers with sources, and summaries with times, from a model that says what it is told to."""

import json
import re

import pytest
from support.scripted import ScriptedModel

from streamers import GenerationRequest, Interrupt
from streamers.chat import Conversation, ask_about, ask_with_sources
from streamers.chat.question import Question
from streamers.chat.sources import NOT_ANSWERED, NOTHING_FOUND, UNFOUNDED, with_sources
from streamers.documents.search import SearchIndex
from streamers.events import End, Event, Passage, Text

RENT = "The rent is 1,250 pounds a month, and the tenant pays it to Dr. Okafor on the first day."
PETS = "The tenant may keep one cat in the flat. Dogs need the landlord's written consent."
BOILER = "The boiler was serviced in March by Halvorsen Heating, whose engineer found a leak."
LEAK = "Halvorsen Heating charged 340 pounds for mending that leak."
GERMAN = "Die Kündigungsfrist beträgt drei Monate zum Quartalsende."
CHINESE = "灯塔建于一八七四年。守塔人每天清晨擦洗玻璃。"


@pytest.fixture
def index():
    new = SearchIndex()
    texts = [RENT, PETS, BOILER, LEAK, GERMAN, CHINESE]
    new.add_passages(Passage("lease.txt", text, line=n) for n, text in enumerate(texts, 1))
    return new


@pytest.mark.parametrize(
    ("question", "written", "shown", "lines"),
    [
        ("What is the rent?", "It is 1250 pounds.", "It is 1250 pounds. [1]", [1]),
        ("Who gets the rent?", "Dr. Okafor does", "Dr. Okafor does [1]", [1]),
        ("May I keep a cat?", "Yes, you may keep one cat.", "Yes, you may keep one cat. [1]", [2]),
        ("May the tenant keep a cat?", "Yes.", "Yes. [1]", [2]),
        ("What is the rent?", "The rent [7] is 1,250 [2].", "The rent is 1,250. [1]", [1]),
        (
            "What may the tenant keep, and pay?",
            "Two things:\n1. One cat in the flat.\n2. Rent of 1,250 a month. Dogs need consent.",
            "Two things:\n1. One cat in the flat. [1]\n2. Rent of 1,250 a month. [2] "
            "Dogs need consent. [1]",
            [2, 1],
        ),
        (
            "Who mended the boiler's leak?",
            "It was serviced in March, and they charged 340 pounds.",
            "It was serviced in March, and they charged 340 pounds. [1][2]",
            [4, 3],
        ),
        (
            "What is the rent?",
            "```\nrent [1] = 1,250\n```\nThe rent is 1,250 (a month), not `x [2]`.",
            "```\nrent [1] = 1,250\n```\nThe rent is 1,250 (a month), not `x [2]`. [1]",
            [1],
        ),
        ("Wie lang ist die Kündigungsfrist?", "Drei Monate.", "Drei Monate. [1]", [5]),
        (
            "灯塔是何时建的？",
            "建于一八七四年。守塔人擦洗玻璃。",
            "建于一八七四年。 [1]守塔人擦洗玻璃。 [1]",
            [6],
        ),
    ],
)
@pytest.mark.parametrize("size", [1, 1000])
def test_each_sentence_cites_the_passages_that_have_its_words(
    index, question, written, shown, lines, size
):
    model, events = ScriptedModel(written, size=size), []
    answer = ask_with_sources(model, index, question, events.append)
    assert answer.text == shown == "".join(e.text for e in events if isinstance(e, Text))
    assert [(each.number, each.line) for each in answer.sources] == list(enumerate(lines, 1))
    assert all(each.text in model.read[0] for each in answer.sources)
    assert Event.from_json(events[-1].to_json()).sources == answer.sources
    ids = [token for e in events if isinstance(e, Text | End) for token in e.tokens]
    assert ids == list(map(ord, written))


@pytest.mark.parametrize(
    ("question", "written", "shown"),
    [
        ("When is the rent raised?", "NONE FOUND\n\nBut as a rule in May.", NOT_ANSWERED),
        ("What is the rent?", "The rent is 900 euros.", "The rent is 900 euros." + UNFOUNDED),
        ("Is the rent raised?", "Nothing mentions raises.", "Nothing mentions raises." + UNFOUNDED),
        ("Is the rent raised every January?", "No.", "No." + UNFOUNDED),
        ("Where is Timbuktu?", "In Mali.", NOTHING_FOUND),
    ],
)
def test_without_an_answer_in_the_passages_nothing_is_cited(index, question, written, shown):
    answer = ask_with_sources(ScriptedModel(written), index, question)
    assert (answer.text, answer.sources) == (shown, ())


def test_text_is_passed_on_before_its_sentence_ends(index):
    question = Question(GenerationRequest(""), [], "", "What is the rent?")
    events = with_sources(ScriptedModel("The rent is 1,250.", size=3), index, question, Interrupt())
    assert next(event for event in events if isinstance(event, Text)).text == "The"


def test_a_passage_that_does_not_fit_is_neither_read_nor_cited(index):
    question, written = "Who serviced the boiler and found a leak?", "They charged 340 pounds."
    assert ask_with_sources(ScriptedModel(written), index, question).sources
    small = ScriptedModel(written, limit=480)
    assert ask_with_sources(small, index, question).sources == ()
    assert BOILER in small.read[0] and LEAK not in small.read[0]


def test_a_follow_up_finds_its_subject_and_old_passages_are_not_read_again(index, tmp_path):
    model = ScriptedModel("Halvorsen Heating did.", "In March.", "NONE FOUND", "One cat.")
    file = tmp_path / "talk.jsonl"
    questions = ["Who serviced the boiler?", "When?", "Why is the rent high?", "May I keep a cat?"]
    answers = [
        ask_with_sources(model, index, q, conversation=Conversation(file)) for q in questions
    ]
    assert [[each.line for each in a.sources] for a in answers] == [[3], [3], [], [2]]
    *history, last = [message.content for message in model.requests[-1].messages]
    assert history[::2] == questions[:3] and BOILER not in last
    assert history[1::2] == ["Halvorsen Heating did.", "In March.", "NONE FOUND"]
    assert Conversation(file).messages[1].extra["sources"][0]["text"] == BOILER


@pytest.mark.parametrize(
    ("question", "language"),
    [
        ("灯塔是何时建的？", "Chinese"),
        ("灯塔はいつ建てられましたか？", "Japanese"),
        ("When was the 灯塔 built?", "the language of the question"),
    ],
)
def test_a_language_that_its_script_tells_is_named(index, question, language):
    model = ScriptedModel("1874")
    ask_with_sources(model, index, question)
    assert f"briefly and in {language}." in model.read[0]


def test_the_answer_is_steady_unless_sampling_is_asked_for(index):
    model = ScriptedModel("1,250.")
    ask_with_sources(model, index, "Rent?")
    ask_with_sources(model, index, "Rent?", temperature=0.7)
    assert [request.temperature for request in model.requests] == [0, 0.7]
    with pytest.raises(ValueError, match="no fixed form"):
        ask_with_sources(model, index, "Rent?", choices=["yes", "no"])


SAID = [(0, "Anna", RENT), (65, "Bob", PETS), (3700, "Anna", BOILER)]
TRANSCRIPTS = {
    "md": f"**Anna** [00:00] {RENT}\n\n**Bob** [01:05] {PETS}\n\n**Anna** [1:01:40] {BOILER}\n",
    "timestamps": f"[00:00.000 --> 00:09.000] {RENT}\n[01:05.000 --> 01:12.000] {PETS}\n"
    f"[01:01:40.000 --> 01:01:49.000] {BOILER}\n",
    "json": json.dumps(
        {"segments": [{"start": s, "end": s + 9, "speaker": w, "text": t} for s, w, t in SAID]}
    ),
}
SUMMARY = "- The boiler had a leak [12:34].\n- A cat is allowed in the flat.\n- Everyone was glad."
TIMED = "- The boiler had a leak. [1:01:40]\n- A cat is allowed in the flat. [01:05]\n"


@pytest.mark.parametrize("format", TRANSCRIPTS)
def test_a_summary_of_a_transcript_has_its_true_times(format):
    model = ScriptedModel(SUMMARY)
    assert ask_about(model, TRANSCRIPTS[format], "Sum up.") == TIMED + "- Everyone was glad."
    assert re.search(rf"\[01:05\] (Bob: )?{PETS}", model.read[0])


def test_the_times_outlast_rounds_of_merging_and_other_texts_get_none():
    filler = "".join(f"\n**Bob** [1:{minute:02}:50] Well, so much.\n" for minute in range(2, 59))
    model = ScriptedModel(SUMMARY, limit=900)
    assert ask_about(model, TRANSCRIPTS["md"] + filler, "Sum up.").startswith(TIMED)
    assert len(model.requests) > 2 and BOILER not in model.read[-1]
    assert ask_about(ScriptedModel(SUMMARY), f"{BOILER}\n\n{PETS}", "Sum up.") == SUMMARY
