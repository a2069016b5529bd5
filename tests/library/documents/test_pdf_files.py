"""A PDF says to the model what it says on the page, or is refused."""

import zlib

import pikepdf
import pytest
from pikepdf import Dictionary, Name
from support.documents import text_at, write_pdf

from streamers import StreamersError
from streamers.documents import pdf, pdf_streams
from streamers.documents.pdf import read_pdf

UNCHANGED = {"compress_streams": False, "stream_decode_level": pikepdf.StreamDecodeLevel.none}


@pytest.fixture
def read(tmp_path):
    def read(*pages, edit=None, **saving):
        """`edit` may change the document, and its last page."""
        path = write_pdf(tmp_path / "a.pdf", *pages)
        if edit:
            with pikepdf.open(path, allow_overwriting_input=True) as document:
                edit(document, document.pages[-1])
                document.save(**(saving or UNCHANGED))
        return read_pdf(path, pytest.fail)

    return read


def line(*pieces):
    """A piece is a text, or a text in small type and how far it is raised."""
    commands = (
        f"/F 12 Tf 0 Ts ({each}) Tj"
        if isinstance(each, str)
        else f"/F 8 Tf {each[1]} Ts ({each[0]}) Tj"
        for each in pieces
    )
    return f"BT 50 700 Td {' '.join(commands)} 0 Ts ET\n"


def rule(left, right, y):
    return f"{left} {y} {right - left} 0.5 re f\n"


STACK = text_at(82, 706, "1") + text_at(82, 692, "2") + rule(81, 90, 703)
PAGES = {
    "Count 10^6 cells.": line("Count 10", ("6", 5), " cells."),
    "H₂O and 10^-3": line("H", ("2", -2), "O and 10", ("-3", 4)),
    "^(14)C on the 1st": line(("14", 5), "C on the 1", ("st", 5)),
    "big small": line("big ", ("small", 0)),
    "Add 1 1/2 cups": line("Add 1", ("1", 4), "/", ("2", -1), " cups"),
    "Take 1/2 a day": text_at(50, 700, "Take") + STACK + text_at(94, 700, "a day"),
    "1\n2": STACK,  # as in a column of sums
    "[struck out: 900] 950": line("900 950") + rule(50, 70, 703.5),
    "underlined": line("underlined") + rule(50, 106, 698),
    "on a grid": line("on a grid") + rule(0, 500, 703.5),
}


@pytest.mark.parametrize("text", PAGES)
def test_a_page_keeps_its_meaning(text, read):
    assert read(PAGES[text]) == text


def spelled(letters, font="Helvetica"):
    """An edit after which the codes from `A` on stand for these letters."""

    def edit(document, page):
        pairs = "".join(
            f"<{code:02x}> <{letter.encode('utf-16-be').hex()}>\n"
            for code, letter in enumerate(letters, ord("A"))
        )
        table = f"begincmap {len(letters)} beginbfchar\n{pairs}endbfchar endcmap"
        page.Resources.Font.F.ToUnicode = document.make_stream(table.encode())
        page.Resources.Font.F.BaseFont = Name(f"/{font}")

    return edit


def codes(count):
    return "".join(chr(ord("A") + index) for index in range(count))


def test_the_symbol_font_gives_its_own_letters(read):
    assert read(line("AB"), edit=spelled("\uf0b1\uf06d", "ABCDEF+SymbolMT")) == "±µ"


# Each line's shapes from left to right. A list is a word that has a ligature.
RIGHT_TO_LEFT = {
    "مرحبا بالعالم": ["بالعالم"[::-1], "مرحبا"[::-1]],
    "السعر 1,250 دولار.": [[".", "ر", "لا", "و", "د"], "1,250", "السعر"[::-1]],
    "של Acme Co (היום)": ["(" + "היום"[::-1] + ")", "Acme", "Co", "של"[::-1]],
    "We say שלום עולם too": ["We", "say", "עולם"[::-1], "שלום"[::-1], "too"],
}


@pytest.mark.parametrize("is_written_from_the_right", [False, True])
@pytest.mark.parametrize("text", RIGHT_TO_LEFT)
def test_arabic_and_hebrew_come_in_reading_order(text, is_written_from_the_right, read):
    words = RIGHT_TO_LEFT[text]
    shapes = [shape for word in words for shape in word]

    def edit(document, page):
        spelled(shapes)(document, page)
        font = page.Resources.Font.F
        font.FirstChar, font.LastChar, font.Widths = 65, 90, [1000] * 26

    commands, used = [], 0
    for number, word in enumerate(words):
        commands.append(text_at(50 + 12 * used + 4 * number, 700, codes(used + len(word))[used:]))
        used += len(word)
    if is_written_from_the_right:
        commands.reverse()
    assert read("".join(commands), edit=edit) == text


def test_checkboxes_comments_and_a_readers_strokes_are_read(read):
    def edit(document, page):
        def annotation(kind, **entries):
            whole = Dictionary(Subtype=Name(kind), Rect=[50, 697, 70, 710], **entries)
            return document.make_indirect(whole)

        def checkbox(name, state):
            looks = Dictionary(N=Dictionary(Yes=document.make_stream(b"")))
            return annotation("/Widget", FT=Name.Btn, T=name, V=state, AS=state, AP=looks)

        boxes = [checkbox("Pets", Name.Yes), checkbox("Smoker", Name.Off)]
        corners = [50, 710, 70, 710, 50, 697, 70, 697]
        document.Root.AcroForm.Fields = boxes
        page.Annots = [*boxes, annotation("/StrikeOut", QuadPoints=corners, Contents="Old")]

    text = read(line("900 950"), edit=edit)
    assert text == "[struck out: 900] 950\nPets: ☒\nSmoker: ☐\n[comment] Old"


def packed(data, in_a_form=False):
    def edit(document, page):
        stream = document.make_stream(data, Filter=Name.FlateDecode)
        if in_a_form:
            stream.Subtype, stream.BBox = Name.Form, [0, 0, 595, 842]
            page.Resources.XObject = Dictionary(X=stream)
        else:
            page.Contents = stream

    return edit


TWO = zlib.compress(line("Two").encode(), 0)
DAMAGE = {
    "not packed": packed(b"these are only words"),
    "cut short": packed(TWO[:30]),
    "a changed byte": packed(TWO.replace(b"Two", b"Tso")),
    "in a form": packed(TWO[:30], in_a_form=True),
    "no stream": lambda document, page: setattr(page, "Contents", Dictionary()),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_page_is_an_error_that_names_it(damage, read):
    with pytest.raises(StreamersError, match="damaged PDF: page 2 can't be read"):
        read(line("One"), "/X Do", edit=DAMAGE[damage])


def test_a_missing_checksum_and_a_lock_without_a_password_are_no_damage(read):
    assert read("", edit=packed(TWO[:-4])) == "Two"
    assert read("", edit=packed(TWO), encryption=pikepdf.Encryption(owner="a", user="")) == "Two"


def forms_within_forms(document, page):
    """Ten levels, each of which draws the one below it ten times."""
    form = document.make_stream(b"0 0 1 1 re f", Subtype=Name.Form)
    for _ in range(10):
        resources = Dictionary(XObject=Dictionary(X=form))
        form = document.make_stream(b"/X Do " * 10, Subtype=Name.Form, Resources=resources)
    page.Resources.XObject = Dictionary(X=form)


def packed_twice(document, page):
    data = zlib.compress(zlib.compress(b" " * 4_000_000, 1))
    page.Contents = document.make_stream(data, Filter=[Name.FlateDecode] * 2)


SWELLING = {
    "one stream": packed(zlib.compress(b" " * 4_000_000, 1)),
    "packed twice": packed_twice,
    "text": packed(zlib.compress(line("a" * 2_000_000).encode(), 1)),
    "forms": forms_within_forms,
}


@pytest.mark.parametrize("swelling", SWELLING)
def test_a_file_that_swells_never_reaches_pdfium(swelling, read, monkeypatch):
    monkeypatch.setattr(pdf_streams, "MAX_STREAM_BYTES", 3_000_000)
    monkeypatch.setattr(pdf.pdfium, "PdfDocument", pytest.fail)
    with pytest.raises(StreamersError, match="over the limit"):
        read("/X Do", edit=SWELLING[swelling])
