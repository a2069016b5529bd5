"""Text to measure with: Python's own reference manual, and a few other scripts."""

import random
from pydoc_data.topics import topics

OTHER_SCRIPTS = [
    "灯台守は毎朝階段を上ってガラスを磨きます。",
    "天气变坏的时候，渔船跟着灯光回家。",
    "Зимой дети приносят ему хлеб и яблоки.",
    "Die Boote kehren zurück, bevor der Sturm das Dörfchen erreicht.",
    "เรือประมงกลับถึงฝั่งก่อนพายุ 🦊🌊⛵",
]


def manual(topic):
    return " ".join(topics[topic].split())


def mixed():
    """Prose and code, with a line of another script after every fifth line."""
    lines, choose = [], random.Random(0).choice
    for number, line in enumerate("".join(topics.values()).splitlines()):
        lines += [line, choose(OTHER_SCRIPTS)] if number % 5 == 0 else [line]
    return "\n".join(lines)
