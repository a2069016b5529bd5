"""What `--file` makes of PDF and Word files, folders and patterns."""

import json
import os
import re
import zipfile
from pathlib import Path

import docx
import pytest
from docx.opc.constants import RELATIONSHIP_TYPE
from docx.opc.packuri import PackURI
from docx.opc.part import Part
from docx.oxml.ns import nsdecls
from docx.oxml.parser import parse_xml
from support.documents import PICTURE, text_at, word_run, write_pdf, write_word
from support.running import CHAT, refusal, run

from streamers import StreamersError
from streamers.documents import (
    pdf_streams,
    read_document,
    read_documents,
    selection,
    word_package,
)
from streamers.documents.attachments import attached

COMPOUND_FILE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(504)


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def text_of(path):
    return read_document(path, pytest.fail)


def make(files):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())


def chosen(given):
    """The names of the files that are read, and the notes."""
    notes = []
    return re.findall(r"(?m)^File: (.*)", "".join(attached([Path(given)], notes.append))), notes


def test_a_pdf_gives_its_pages_and_a_tables_rows():
    rows = [("Item", "Price"), ("Crème brûlée", "12 340 €")]
    table = "".join(
        text_at(50, 700 - 20 * line, left) + text_at(300, 700 - 20 * line, right)
        for line, (left, right) in enumerate(rows)
    )
    path = write_pdf(Path("menu"), text_at(50, 800, "The menu") + table, text_at(50, 800, "End"))
    assert text_of(path) == "The menu\nItem Price\nCrème brûlée 12 340 €\n\nEnd"


def test_a_pdfs_columns_are_not_mixed():
    lines = [(50, 800, "one"), (50, 785, "two"), (300, 800, "three"), (300, 785, "four")]
    path = write_pdf(Path("a.pdf"), "".join(text_at(*each) for each in lines))
    assert text_of(path).split() == ["one", "two", "three", "four"]


def test_a_pdf_keeps_a_hyphen_and_what_was_typed_into_its_form():
    page = text_at(50, 800, "a well-") + text_at(50, 785, "known form")
    path = write_pdf(Path("a.pdf"), page, field=("Town", "Oslo"))
    assert text_of(path) == "a well-\nknown form\nTown: Oslo"


def test_a_scanned_page_among_others_is_named():
    warnings = []
    path = write_pdf(Path("a.pdf"), text_at(50, 800, "Cover"), PICTURE, "", PICTURE)
    marks = [f"[page {number} is a picture with no text]" for number in (2, 4)]
    assert read_document(path, warnings.append).split("\n\n") == ["Cover", *marks]
    assert warnings == ["a.pdf: these pages are pictures with no text, and are left out: 2, 4"]


def test_a_word_file_is_read_in_order():
    document = docx.Document()
    document.sections[0].header.paragraphs[0].text = "Draft"
    document.add_paragraph("Before")
    table = document.add_table(2, 3)
    table.cell(0, 0).merge(table.cell(0, 1)).text = "Wide"
    table.cell(0, 2).text = "Two\nlines"
    table.cell(1, 1).add_table(1, 1).cell(0, 0).text = "Inner"
    for text, style in (("One", "List Number"), ("Two", "List Number"), ("Dot", "List Bullet")):
        document.add_paragraph(text, style)
    document.save("a.docx")
    assert text_of(Path("a.docx")).splitlines() == [
        "Draft", "Before", "Wide |  | Two lines", " | Inner | ", "1. One", "2. Two", "- Dot",
    ]  # fmt: skip


def test_a_word_file_is_read_with_its_changes_accepted_and_its_notes():
    changed = f"<w:del>{word_run('old')}</w:del><w:ins>{word_run('new')}</w:ins>"
    control = f"<w:sdt><w:sdtContent>{word_run('Oslo')}</w:sdtContent></w:sdt>"
    box = f"<w:r><w:pict><w:txbxContent><w:p>{word_run('Box')}</w:p></w:txbxContent></w:pict></w:r>"
    mark = '<w:r><w:footnoteReference w:id="2"/></w:r>'
    document = docx.Document(write_word(Path("a.docx"), changed, control + mark, box))
    note = f'<w:footnote w:id="2"><w:p>{word_run("Norway")}</w:p></w:footnote>'
    xml = f"<w:footnotes {nsdecls('w')}>{note}</w:footnotes>".encode()
    part = Part(PackURI("/word/footnotes.xml"), "application/xml", xml)
    document.part.relate_to(part, RELATIONSHIP_TYPE.FOOTNOTES)
    document.save("a.docx")
    assert text_of(Path("a.docx")) == "new\nOslo [footnote 2]\n\nBox\n\n[footnote 2] Norway"


def test_clauses_get_the_numbers_that_word_shows():
    def clause(level, list_id=90):
        numbers = f'<w:ilvl w:val="{level}"/><w:numId w:val="{list_id}"/>'
        return f"<w:pPr><w:numPr>{numbers}</w:numPr></w:pPr>"

    levels = "".join(
        f'<w:lvl w:ilvl="{level}"><w:numFmt w:val="{form}"/><w:lvlText w:val="{text}"/></w:lvl>'
        for level, (form, text) in enumerate([("upperRoman", "%1."), ("lowerLetter", "%1(%2)")])
    )
    rule = '<w:abstractNumId w:val="90"/>'
    restart = '<w:lvlOverride w:ilvl="0"><w:startOverride w:val="9"/></w:lvlOverride>'
    clauses = [clause(0), clause(1), clause(1), clause(0), clause(1), clause(0, 91), clause(0, 91)]
    document = docx.Document(write_word(Path("a.docx"), *clauses))
    for xml in (
        f'<w:abstractNum {nsdecls("w")} w:abstractNumId="90">{levels}</w:abstractNum>',
        f'<w:num {nsdecls("w")} w:numId="90">{rule}</w:num>',
        f'<w:num {nsdecls("w")} w:numId="91">{rule}{restart}</w:num>',
    ):
        document.part.numbering_part.element.append(parse_xml(xml))
    document.save("a.docx")
    assert text_of(Path("a.docx")).split() == ["I.", "I(a)", "I(b)", "II.", "II(a)", "IX.", "X."]


def zipped(path, members):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def cut_short(path):
    path.write_bytes(path.read_bytes()[:200])


UNREADABLE = {
    "a PDF with no text, such as a scan": lambda path: write_pdf(path, PICTURE),
    "a PDF that is locked with a password": lambda path: write_pdf(path, "", locked=True),
    "a damaged PDF": lambda path: cut_short(write_pdf(path, "")),
    "a Word file with no text": write_word,
    "a Word file that is damaged": lambda path: zipped(
        path, {"[Content_Types].xml": "<", "word/document.xml": ""}
    ),
    "a damaged Office file": lambda path: cut_short(write_word(path)),
    "locked with a password": lambda path: path.write_bytes(
        COMPOUND_FILE + "EncryptedPackage".encode("utf-16-le")
    ),
    "a document in a format that is not read": lambda path: path.write_bytes(
        COMPOUND_FILE + "WordDocument".encode("utf-16-le")
    ),
    "a picture": lambda path: path.write_bytes(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"),
    "a spreadsheet": lambda path: zipped(path, {"[Content_Types].xml": "", "xl/workbook.xml": ""}),
    "a presentation": lambda path: zipped(
        path, {"mimetype": "application/vnd.oasis.opendocument.presentation"}
    ),
    "a ZIP archive": lambda path: zipped(path, {"word/list.txt": "a"}),
}


@pytest.mark.parametrize("what", UNREADABLE)
def test_a_file_without_text_is_called_what_it_is(what):
    UNREADABLE[what](Path("file.txt"))
    with pytest.raises(StreamersError, match=f"^file.txt is {what}"):
        text_of(Path("file.txt"))


@pytest.mark.parametrize("text", ["ID3 tags", "GIF89a is old", 'magic = "%PDF-1.4"', "BM25"])
def test_text_that_starts_like_something_else_is_text(text):
    make({"a.txt": text, "b.pdf": "plain", "c": text.encode("utf-16")})
    assert [text_of(Path(name)) for name in ("a.txt", "b.pdf", "c")] == [text, "plain", text]


def test_a_folder_is_read_in_order_less_what_is_ignored_hidden_or_binary():
    make({".git/HEAD": "", ".gitignore": "\ufeff*.log\r\nbuild/\r\nbin\\\r\n"})
    make({"p/.gitignore": "!keep.log\n/top.txt\n", "p/z.txt": "z", "p/a/top.txt": "a"})
    make({"p/top.txt": "t", "p/x.log": "x", "p/keep.log": "k", "p/build/out.txt": "o"})
    make({"p/logo.png": b"\x89PNG\0", "p/old.txt": b"caf\xe9"})
    write_pdf(Path("p/m.pdf"), text_at(50, 800, "m"))
    Path("p/loop").symlink_to("..")
    os.mkfifo("p/pipe")
    assert chosen("p") == (
        ["p/a/top.txt", "p/keep.log", "p/m.pdf", "p/z.txt"],
        [
            "left out of p: 1 hidden (.gitignore); 3 in .gitignore (build/, top.txt, x.log); "
            "1 not text (logo.png); 2 linked or special (loop, pipe)",
            "left out: p/old.txt is not UTF-8 text, at character 3. Save it as plain UTF-8.",
        ],
    )
    assert chosen("p/build") == (["p/build/out.txt"], [])


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("src/*.py", "src/a.py"),
        ("src/**/*.py", "src/a.py src/deep/b.py"),
        ("src/**", "src/a.py src/c.md src/deep/b.py"),
        ("*/*/?.py", "src/deep/b.py"),
        ("src/.*.py", "src/.d.py"),
        ("[1].txt", "[1].txt"),
    ],
)
def test_a_pattern_matches_as_in_a_shell(pattern, names):
    everything = "src/a.py src/deep/b.py src/c.md src/.d.py [1].txt 1.txt"
    make(dict.fromkeys(everything.split(), "x"))
    assert chosen(pattern)[0] == names.split()


@pytest.mark.parametrize("given", ["p", "p/*", "p/**/*.txt"])
def test_links_reach_nothing_hidden_ignored_or_outside(given):
    make({"p/a.txt": "a", "p/.env": "x", "p/.git/config": "x", "p/logs/x": "x", "diary": "x"})
    make({"p/.gitignore": "logs/", "p/prod.env": "x"})
    targets = ["a.txt", ".env", ".git/config", "logs/x", "../diary", "4.txt", "6.txt", "prod.env"]
    for number, target in enumerate(targets):
        Path(f"p/{number}.txt").symlink_to(target)
    names, [note] = chosen(given)
    assert names == ["p/0.txt", "p/a.txt"]
    assert "6 linked or special (1.txt, 2.txt, 3.txt, …)" in note
    assert chosen("p/4.txt") == (["p/4.txt"], [])


KEY = "-----BEGIN {0}-----\nbm90IGEga2V5IGF0IGFsbA==\n-----END {0}-----\n".format
UNWANTED = {
    "id_ed25519": (KEY("OPENSSH PRIVATE KEY"), "secret"),
    "both.pem": (KEY("CERTIFICATE") * 200 + KEY("RSA PRIVATE KEY"), "secret"),
    "windows.asc": (KEY("PGP PRIVATE KEY BLOCK").replace("\n", "\r\n").encode("utf-16"), "secret"),
    "account.json": (json.dumps({"private_key": KEY("PRIVATE KEY")}), "secret"),
    "server.ppk": ("PuTTY-User-Key-File-3: ssh-ed25519\n", "secret"),
    "prod.env": ("TOKEN=1", "secret"),
    "Logo.SVG": ("<svg/>", "generated"),
    "uv.lock": ("version = 1", "generated"),
    "package-lock.json": ("{}", "generated"),
    "app.min.js": ("a()", "generated"),
    "bundle.js": ("/* licence */\n" + "a();" * 999, "generated"),
}


@pytest.mark.parametrize("name", UNWANTED)
def test_secrets_and_generated_files_are_read_only_when_named(name):
    content, reason = UNWANTED[name]
    make({"p/main.py": "x", f"p/{name}": content})
    for given in ("p", "p/*"):
        assert chosen(given) == (["p/main.py"], [f"left out of {given}: 1 {reason} ({name})"])
    assert chosen(f"p/{name}") == ([f"p/{name}"], [])


def test_files_that_only_look_unwanted_are_read():
    files = {
        "p/cert.pem": KEY("CERTIFICATE"),
        "p/essay.md": "word " * 999,
        "p/lock.py": 'HEADER = "-----BEGIN PRIVATE KEY-----"\nother = 1',
        "p/secrets.py": "import os",
    }
    make({**files, "p/node_modules/a.js": "a", "p/venv/pyvenv.cfg": "a"})
    assert chosen("p") == (list(files), ["left out of p: 2 generated (node_modules/, venv/)"])


def test_a_folder_may_be_600_levels_deep():
    folder = Path()
    for _ in range(600):
        folder /= "d"
        folder.mkdir()
    (folder / "a.txt").write_text("x")
    try:
        assert chosen("d") == ([str(folder / "a.txt")], [])
    finally:  # pytest's own cleaning up recurses
        (folder / "a.txt").unlink()
        for each in [folder, *folder.parents[:-1]]:
            each.rmdir()


def test_a_pattern_may_start_at_home(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    make({"a.md": "x"})
    assert chosen("~/*.md")[0] == [str(tmp_path / "a.md")]


@pytest.mark.parametrize(
    ("given", "message"),
    [("none/*.py", "matches no text"), ("p", r"has no text.*1 hidden"), ("q", "could be read")],
)
def test_finding_nothing_is_an_error(given, message):
    make({"p/.env": "x", "q/old.txt": b"caf\xe9"})
    with pytest.raises(StreamersError, match=message):
        chosen(given)


@pytest.mark.parametrize(
    ("module", "limit", "given"),
    [
        (selection, "MAX_FILES", "."),
        (selection, "MAX_NAMES", "."),
        (selection, "_MAX_TEXT_BYTES", "."),
        (pdf_streams, "MAX_PAGES", "a.pdf"),
        (word_package, "MAX_XML_BYTES", "a.docx"),
    ],
)
def test_a_limit_is_checked_before_reading(module, limit, given, monkeypatch):
    make({"a.txt": "words"})
    write_pdf(Path("a.pdf"), PICTURE, PICTURE)
    write_word(Path("a.docx"))
    monkeypatch.setattr(module, limit, 1)
    with pytest.raises(StreamersError, match="over the limit"):
        chosen(given)


def test_a_real_model_answers_from_a_pdf(gguf):
    write_pdf(Path("a.pdf"), text_at(50, 800, "The boat is called Marigold."))
    asking = ("generate", "-m", CHAT, "--temp", 0, "-n", 20)
    assert "Marigold" in run(*asking, "--file", "a.pdf", "What is the boat called?").out


def test_documents_that_do_not_fit_can_be_merged(toy):
    write_word(Path("a.docx"), *[word_run("One more line of the report.")] * 40)
    asking = ("generate", "-m", toy, "-c", 768, "-n", 4, "--file", ".", "Why?")
    assert "--merge" in run(*asking, status=1).err
    assert "round 1, piece 2" in run(*asking, "--merge", "--stats").err


def test_a_second_name_that_became_the_prompt_is_pointed_out(toy):
    make({"a.py": "a", "b.py": "b"})
    assert "in quotes" in run("generate", "-m", toy, "-n", 1, "--file", "a.py", "b.py").err


def test_a_piped_document_gets_the_advice_to_name_it():
    assert "--file" in refusal("generate", "Why?", stdin=b"%PDF-1.7\n%\xe2\xe3")


def test_a_program_reads_a_folder_and_is_warned_of_the_rest():
    make({"notes/a.txt": "Plain words", "notes/.env": "x"})
    write_pdf(Path("notes/b.pdf"), text_at(50, 700, "On a page"))
    assert read_document("notes/b.pdf") == "On a page"
    with pytest.warns(UserWarning, match="1 hidden"):
        found = dict(read_documents("notes"))
    assert found == {Path("notes/a.txt"): "Plain words", Path("notes/b.pdf"): "On a page"}
