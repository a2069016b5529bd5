"""Makes the files of a question into the start of its message: texts, pictures and scans."""

from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

from ..chat.messages import Part, Picture
from ..errors import StreamersError
from ..text_files import MAX_CHARACTERS, Warn, checked, read_text, starts_a_picture
from .reading import check_size, kind_of, name_of, stands_for_many, text_of

MAX_PICTURES = 20
"""In one message, where a scanned page counts as one."""


class Reader(Protocol):
    """The model that the files are for."""

    def will_see(self, is_worth_a_change: bool) -> bool:
        """Whether it can see, or if that `is_worth_a_change`, will give way to one that can."""


def attached(paths: list[Path], warn: Warn, reader: Reader | None = None) -> list[Part]:
    """Each file under its name. Without a `reader` all is text, and a picture is an error."""
    parts: list[Part] = []
    length = pictures = 0
    has_words = False
    for path, content in _contents(paths, warn, reader):
        parts += [f"File: {name_of(path)}\n\n", *content]
        text = "".join(part for part in content if isinstance(part, str))
        has_words = has_words or bool(text.strip())
        length += len(text)
        pictures += count_pictures(content)
        check_picture_count(pictures)
        if length > MAX_CHARACTERS:
            break
    if paths and not (has_words or pictures):
        raise StreamersError(f"{paths[0]} is empty, so there is nothing to ask about.")
    checked("".join(part for part in parts if isinstance(part, str)), "the files' text")
    if len(parts) == 2 and pictures == 1:
        return parts[1:]  # a lone picture needs no name, which would only sway the answer
    return parts


def count_pictures(parts: list[Part]) -> int:
    return sum(isinstance(part, Picture) for part in parts)


def check_picture_count(count: int) -> None:
    if count > MAX_PICTURES:
        raise StreamersError(
            f"a message may have {MAX_PICTURES} pictures and scanned pages. Give fewer at a time."
        )


def _contents(
    paths: list[Path], warn: Warn, reader: Reader | None
) -> Iterator[tuple[Path, list[Part]]]:
    for path in paths:
        if stands_for_many(path):
            yield from _contents_of_many(path, warn, reader)
        elif reader:
            yield path, _content(path, warn, reader)
        else:
            yield path, _paragraphs(text_of(path, warn))


def _contents_of_many(
    many: Path, warn: Warn, reader: Reader | None
) -> Iterator[tuple[Path, list[Part]]]:
    """Among documents, a picture is more likely a logo than what the question is about."""
    from .selection import Selection

    selection = Selection(many)
    if selection.files or not (reader and selection.pictures):
        for file, text in selection.documents(warn):
            yield file, _paragraphs(text)
        return
    if len(selection.pictures) > MAX_PICTURES:
        raise StreamersError(
            f"{many} has {len(selection.pictures):,} pictures, over the limit of {MAX_PICTURES}. "
            "Give fewer at a time."
        )
    selection.take_pictures()
    for file in selection.checked_files(warn):
        yield file, _content(file, warn, reader)


def _content(path: Path, warn: Warn, reader: Reader) -> list[Part]:
    kind = kind_of(path) if path.is_file() else "pipe"
    if kind == "pdf":
        return _pages(path, warn, reader)
    if kind not in ("picture", "pipe"):
        return _paragraphs(text_of(path, warn))
    with path.open("rb") as file:  # a pipe can be read only once
        if kind == "pipe" and not starts_a_picture(file.peek()):
            return _paragraphs(read_text(file, str(path)))
        from ..pictures import picture_in

        return [picture_in(file, str(path))]


def _paragraphs(text: str) -> list[Part]:
    return [text.strip("\n") + "\n\n"]


def _pages(path: Path, warn: Warn, reader: Reader) -> list[Part]:
    """A PDF that has text can do without its scans, so it is no error if they go unread."""
    from .pdf import joined, read_pages, scans_of

    check_size(path)
    pages = read_pages(path)
    scanned = [number for number, page in enumerate(pages, 1) if page.is_scan]
    with_text = sum(bool(page.text) and not page.is_scan for page in pages)
    if not scanned:
        return _paragraphs(joined(pages, path, warn))
    if len(scanned) > MAX_PICTURES:
        problem = f"has {len(scanned):,} scanned pages, over the limit of {MAX_PICTURES}"
        advice = "Cut it up, or add its words with OCR, for example with ocrmypdf."
        if not any(page.text for page in pages):
            raise StreamersError(f"{path} {problem}. {advice}")
        return _paragraphs(joined(pages, path, lambda said: warn(f"{said}. It {problem}.")))
    if with_text and not reader.will_see(is_worth_a_change=len(scanned) >= with_text):
        advice = "A model that can see, named with -m and run on this machine, would read them."
        return _paragraphs(joined(pages, path, lambda said: warn(f"{said}. {advice}")))

    scans = scans_of(path, scanned)
    parts: list[Part] = []
    for number, page in enumerate(pages, 1):
        if number in scans:
            parts += [f"[page {number}]\n\n", scans[number]] if pages[1:] else [scans[number]]
        if page.text:
            parts += _paragraphs(page.text)
    return parts
