"""Preloaded by cluster.py's workers, which then answer every row at once, with no model."""

from dataclasses import replace

from streamers.events import End, Start, Text
from streamgen.hosting.cluster import tasks

WORDS = ["One", " sentence", " of", " ten", " words", " is", " a", " usual", " short", " answer."]


def pretend(task, requests, parallel):
    return [events_of(request.index) for request in requests]


def events_of(index):
    end = End.empty(answer="".join(WORDS), index=index)
    return [
        Start("pretend", input_tokens=60, cached_input_tokens=40, index=index),
        *(Text(word, (1000,), index=index) for word in WORDS),
        replace(end, input_tokens=60, generated_tokens=len(WORDS)),
    ]


tasks.answer_block = pretend
