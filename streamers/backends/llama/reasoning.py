"""Turning a model's reasoning off, whatever its template offers for that."""

from collections.abc import Callable

from ...filters.reasoning_formats import Dialect, closing
from ...filters.thinking import ThinkingSplitter


def without_reasoning(render: Callable[[bool], str], dialect: Dialect) -> str:
    """The prompt, with an empty reasoning added if the template's own switch does nothing."""
    text = render(False)
    if way_out := ThinkingSplitter(text, dialect).way_out():
        return text + way_out.removeprefix("\n")
    if text.rstrip().endswith(tuple(dialect.spans.values())) or text != render(True):
        return text
    if dialect.span:
        return text + dialect.span[0] + closing(dialect.span[1])
    if headers := dialect.headers:
        ender, _, starter = headers.between.partition(">")
        return text + starter * text.endswith(ender + ">") + headers.answer
    return text
