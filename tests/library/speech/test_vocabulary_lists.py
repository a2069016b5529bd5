"""Lists of terms, as people type and save them."""

import docx
import pytest
from support.running import ROOT

from streamers import RequestError, StreamersError, TranscriptionRequest
from streamers.requests.vocabulary import MAX_TERMS, read_vocabulary, terms_given

TERMS = ("Zoë Okafor", "C#", "Node.js")


@pytest.mark.parametrize(
    "text",
    [
        "Zoë Okafor\nC#\nNode.js",
        "Zoë Okafor, C#, Node.js,\n",
        "sep=;\r\nZoë Okafor;;\r\n;;\r\nC#;Node.js;\r\n",
        'Zoe\u0308\u00a0 Okafor\t"C#"\t“Node.js”\nC#\n',
        "# People\n- Zoë Okafor (host)\n\n1. C#  # not C\n• Node.js - a runtime\n",
        "a) Zoë Okafor\n(iv) C#\n2.1 Node.js",
        '["Zoë Okafor", "C#",\n "Node.js"]',
        "zoe oak a four => Zoë Okafor\num =>\nsee sharp => C#\nnode js ⇒ Node.js",
        "Zoë Okafor、C#，Node.js",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_every_way_of_saving_a_list_gives_the_same_terms(tmp_path, text, encoding):
    (tmp_path / "list").write_bytes(text.encode(encoding))
    assert read_vocabulary(tmp_path / "list") == TERMS


def test_a_word_file_gives_its_lists_and_tables_but_no_picture_or_comment(tmp_path):
    document = docx.Document()
    name = document.add_paragraph("Zoë Okafor", style="List Bullet")
    document.add_comment(name.runs, "Is this right?", author="Tom")
    document.add_paragraph("J. Smith", style="List Number")
    document.add_picture(str(ROOT / "docs/page.png"))
    left, right = document.add_table(1, 2).rows[0].cells
    left.text, right.text = "C#", "Node.js"
    document.save(tmp_path / "list.docx")
    assert read_vocabulary(tmp_path / "list.docx") == ("Zoë Okafor", "J. Smith", "C#", "Node.js")


def test_a_value_is_a_file_or_a_list(tmp_path):
    (tmp_path / "names").write_text("C#\n")
    assert terms_given(["Zoë Okafor", str(tmp_path / "names"), "Node.js,C#"]) == TERMS
    assert terms_given(['"Crosby, Stills", TCP/IP']) == ("Crosby, Stills", "TCP/IP")


def test_a_mistyped_file_is_not_taken_for_a_term(tmp_path):
    with pytest.raises(FileNotFoundError):
        terms_given([str(tmp_path / "nmaes.txt")])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# nothing\n", "has no terms"),
        ("{\\rtf1 Ann}", "is rich text"),
        ("word " * 30, "over the limit of 100 characters"),
        ("\n".join(f"t{number}" for number in range(MAX_TERMS + 1)), "The limit is 5,000"),
    ],
    ids=["empty", "rich text", "prose", "too many"],
)
def test_a_file_that_is_no_list_is_refused_by_name(tmp_path, text, message):
    (tmp_path / "list.txt").write_text(text)
    with pytest.raises(StreamersError, match=rf"list\.txt.*{message}"):
        terms_given([str(tmp_path / "list.txt")])


def test_a_request_keeps_its_terms_through_json():
    request = TranscriptionRequest("a.wav", vocabulary="Zoë Okafor, C#, Node.js")
    assert TranscriptionRequest.from_json(request.to_json()).vocabulary == TERMS
    with pytest.raises(RequestError):
        TranscriptionRequest("a.wav", vocabulary=["x" * 101])
