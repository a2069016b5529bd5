"""A Word file says to the model what it says on the page."""

import io
import zipfile

import pytest
from support.documents import word_run as run

from streamers import StreamersError
from streamers.documents import word_package
from streamers.documents.word import read_word

SCHEMAS = "http://schemas.openxmlformats.org"
NAMESPACES = (
    f'xmlns:w="{SCHEMAS}/wordprocessingml/2006/main" xmlns:m="{SCHEMAS}/officeDocument/2006/math" '
    f'xmlns:r="{SCHEMAS}/officeDocument/2006/relationships" xmlns:a="{SCHEMAS}/drawingml/2006/main"'
)


def part(inner):
    return f"<w:part {NAMESPACES}>{inner}</w:part>"


def relationships(targets):
    links = "".join(
        f'<Relationship Id="{kind}" Type="{SCHEMAS}/{kind}" Target="{target}"/>'
        for kind, target in targets.items()
    )
    return f"<Relationships>{links}</Relationships>"


def package(body, **parts):
    """Each of the parts is a name and its content, under the kind of its relationship."""
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("_rels/.rels", relationships({"officeDocument": "/word/document.xml"}))
        archive.writestr("word/document.xml", part(body))
        targets = {kind: name for kind, (name, _) in parts.items()}
        archive.writestr("word/_rels/document.xml.rels", relationships(targets))
        for name, content in parts.values():
            if content is not None:
                archive.writestr(f"word/{name}", content)
    return data.getvalue()


@pytest.fixture
def read(tmp_path):
    def read(body, **parts):
        (tmp_path / "a.docx").write_bytes(package(body, **parts))
        return read_word(tmp_path / "a.docx")

    return read


def p(*pieces):
    return f"<w:p>{''.join(each if '<' in each else run(each) for each in pieces)}</w:p>"


def styled(text, properties):
    return f"<w:r><w:rPr>{properties}</w:rPr><w:t>{text}</w:t></w:r>"


def up(text):
    return styled(text, '<w:vertAlign w:val="superscript"/>')


def down(text):
    return styled(text, '<w:vertAlign w:val="subscript"/>')


def maths(name, settings="", **arguments):
    inner = "".join(
        f"<m:{tag}>{text if '<' in text else f'<m:r><m:t>{text}</m:t></m:r>'}</m:{tag}>"
        for tag, text in arguments.items()
    )
    return f"<m:{name}><m:{name}Pr>{settings}</m:{name}Pr>{inner}</m:{name}>"


def field(code, result="", data=""):
    def mark(step, inner=""):
        return f'<w:r><w:fldChar w:fldCharType="{step}">{inner}</w:fldChar></w:r>'

    start = mark("begin", f"<w:ffData>{data}</w:ffData>")
    code = f"<w:r><w:instrText> {code} </w:instrText></w:r>"
    return start + code + mark("separate") + run(result) + mark("end")


def box(state):
    return field("FORMCHECKBOX", data=f"<w:checkBox>{state}</w:checkBox>")


def cell(text, properties=""):
    return f"<w:tc><w:tcPr>{properties}</w:tcPr>{p(text)}</w:tc>"


MENU = '<w:ddList><w:result w:val="1"/><w:listEntry w:val="S"/><w:listEntry w:val="M"/></w:ddList>'
PARAGRAPHS = {
    "10^6 or 10^-12": p("10", up("6"), " or 10", up("-1"), up("2")),
    "2^8 bytes": p("2", styled("8", '<w:position w:val="6"/>'), " bytes"),
    "x^(n+1), H₂O, ^(14)C": p("x", up("n+1"), ", H", down("2"), "O, ", up("14"), "C"),
    "the 1st": p("the 1", up("st")),
    "1 1/2 cups": p("1", up("1"), "/", down("2"), " cups"),
    "2 3/4": p("2", maths("f", num="3", den="4")),
    "((a+b)/2)c": p(maths("f", num="a+b", den="2"), "c"),
    "√(49), (8)^(1/3)": p(maths("rad", deg="", e="49"), ", ", maths("rad", deg="3", e="8")),
    "(a+b)^2": p(maths("sSup", e=maths("d", e="a+b"), sup="2")),
    "∑_(i=1)^n i": p(maths("nary", '<m:chr m:val="∑"/>', sub="i=1", sup="n", e="i")),
    "kept": p(maths("f", "<m:ctrlPr><w:del/></m:ctrlPr>", num="<w:del/>", den="kept")),
    "sin(x)": p(maths("func", fName="sin", e="x")),
    "5 µg": p("5 ", '<w:r><w:sym w:font="Symbol" w:char="F06D"/></w:r>', "g"),
    "≥ 3 µm": p(styled("\uf0b3 3 m", '<w:rFonts w:ascii="Symbol"/>'), "m"),
    "±1": p(field('SYMBOL 177 \\f "Symbol" \\s 10'), "1"),
    "☑ Paid": p('<w:r><w:sym w:font="Wingdings" w:char="F0FE"/></w:r>', " Paid"),
    "☒☐☒": p(box("<w:checked/>"), box('<w:default/><w:checked w:val="0"/>'), box("<w:default/>")),
    "Size M": p("Size ", field("FORMDROPDOWN", data=MENU)),
    "See 4": p("See ", field("PAGEREF a", "4")),
    "950": p(styled("900 ", "<w:dstrike/>"), styled("950", '<w:strike w:val="false"/>')),
    "Shown.": p("Shown.", styled(" Not this.", "<w:vanish/>")),
    "[picture: A map]": p('<w:r><w:drawing><a:docPr descr="A map"/></w:drawing></w:r>'),
}


@pytest.mark.parametrize("text", PARAGRAPHS)
def test_a_paragraph_keeps_its_meaning(text, read):
    assert read(PARAGRAPHS[text]) == text


def test_a_style_may_hide_or_raise_text(read):
    styles = part(
        '<w:style w:styleId="Secret"><w:rPr><w:vanish/></w:rPr></w:style>'
        '<w:style w:styleId="Note"><w:basedOn w:val="Secret"/></w:style>'
        '<w:style w:styleId="Up"><w:rPr><w:vertAlign w:val="superscript"/></w:rPr></w:style>'
    )
    note = '<w:pPr><w:pStyle w:val="Note"/></w:pPr>'
    body = p(note, "No") + p("m", styled("2", '<w:rStyle w:val="Up"/>'))
    body += p(note, styled("Yes", '<w:vanish w:val="0"/>'))
    assert read(body, styles=("styles.xml", styles)) == "m^2\nYes"


def test_merged_cells_keep_the_columns_in_line(read):
    rows = [
        cell("Item") + cell("Net") + cell("Gross"),
        cell("Tea", '<w:vMerge w:val="restart"/>') + cell("1|2") + cell("3"),
        cell("", "<w:vMerge/>") + cell("4") + cell("5"),
        "<w:trPr><w:del/></w:trPr>" + cell("Gone"),
        '<w:trPr><w:gridBefore w:val="2"/></w:trPr>' + cell("6"),
        cell("Total", '<w:gridSpan w:val="2"/>') + cell("120"),
    ]
    assert read(f"<w:tbl>{''.join(f'<w:tr>{row}</w:tr>' for row in rows)}</w:tbl>").split("\n") == [
        "Item | Net | Gross", "Tea | 1\\|2 | 3", "Tea | 4 | 5", " |  | 6", "Total |  | 120",
    ]  # fmt: skip


def test_a_page_number_is_not_text(read):
    simple = f'<w:fldSimple w:instr="PAGE \\* MERGEFORMAT">{run("7")}</w:fldSimple>'
    footer = part(p("- ", simple, " -") + p("Lease, page ", field("PAGE", "7")))
    assert read(p("Rent"), footer=("f.xml", footer)) == "Rent\nLease, page [page number]"


def test_a_comment_is_read_unless_its_text_was_deleted(read):
    mark = '<w:r><w:commentReference w:id="{}"/></w:r>'.format
    comment = f'<w:comment w:id="{{}}" w:author="Clerk">{p("Too high")}</w:comment>'.format
    body = p("950", mark(1), f"<w:del>{mark(2)}</w:del>")
    text = read(body, comments=("c.xml", part(comment(1) + comment(2))))
    assert text == "950 [comment 1]\n[comment 1] Clerk: Too high"


def test_a_link_to_a_missing_part_is_harmless(read):
    assert read(p("Top"), hyperlink=("#_top", None), image=("NULL", None)) == "Top"


PAGE = "<style>p {}</style><p>Café\n m<sup>2</sup><span hidden>No</span></p>"
MIME = "MIME-Version: 1.0\nContent-Type: text/html; charset=latin-1\n\n"
EMBEDDED = {
    "a.docx": package(p("Café m", up("2"))),
    "a.html": PAGE,
    "b.html": f'<meta charset="windows-1252">{PAGE}'.encode("cp1252"),
    "a.mht": (MIME + PAGE).encode("latin-1"),
    "a.txt": "Café m^2".encode("utf-16"),
}
CHUNK = '<w:altChunk r:id="aFChunk"/>'


@pytest.mark.parametrize("name", EMBEDDED)
def test_an_embedded_part_is_read_in_its_place(name, read):
    assert read(p("A") + CHUNK + p("Z"), aFChunk=(name, EMBEDDED[name])) == "A\nCafé m^2\nZ"


def test_an_embedded_table_keeps_its_columns(read):
    table = "<table><tr><td rowspan=2>a<td>b<td>c<tr><td>d<td><s>e</s><tr><td colspan=2>f<td>g"
    text = read(CHUNK, aFChunk=("a.htm", table))
    assert text == "a | b | c\na | d |\nf |  | g"


def test_an_embedded_part_that_cannot_be_read_is_an_error(read):
    with pytest.raises(StreamersError, match=r"only Word can convert, word/a\.rtf"):
        read(p("A") + CHUNK, aFChunk=("a.rtf", r"{\rtf1 B}"))


@pytest.mark.parametrize(
    ("limit", "named"),
    [("MAX_XML_BYTES", "MB"), ("MAX_NODES", "tags"), ("MAX_CHARACTERS", "characters")],
)
def test_a_part_counts_towards_the_limits_each_time_it_is_embedded(limit, named, read, monkeypatch):
    monkeypatch.setattr(word_package, limit, 5000)
    inner = ("a.docx", package(p("a") * 50))
    assert read(CHUNK, aFChunk=inner).count("a") == 50
    with pytest.raises(StreamersError, match=f"over the limit of .* {named}"):
        read(CHUNK * 110, aFChunk=inner)


def test_markup_that_would_swell_is_refused_unparsed(read):
    with pytest.raises(StreamersError, match="over the limit of 2,000,000 tags"):
        read("<w:p>" * 2_000_001)  # which a parser would call damaged
