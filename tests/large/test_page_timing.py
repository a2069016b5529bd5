"""The page's script gives corrected words the times that `--times-from` gives them."""

import math
import random

import pytest

from streamers import Word
from streamers.events import Gap
from streamers.formats.page import joined_script
from streamers.transcripts.alignment import Alignment, separate_words
from streamers.transcripts.words import split_words

BEFORE = "Ferries leave early here. "
AFTER = " Nobody sails after dark."
TEXTS = {
    "english": "Every morning the keeper climbs the stairs, and he cleans the glass. Then he writes"
    ' to Dr. Lind about the weather. "Is it cold?" she asks. It is, and the wind is strong. Then'
    " he writes the day in the book, and he goes down the stairs again. It is a long way.",
    "french": "Il monte « très vite » à la tour ! L'été, c'est facile — dit-il. Et l'hiver ? Non.",
    "japanese": "毎朝、灯台守は階段を上ります。「寒いですか」と LED を見て聞きます。風が強いです。",
}
RETIME = """
return arguments[0].map(([blocks, at, text]) =>
  withText(blocks, at, text)[at].words.map((word) => [word.text, word.start, word.end]));
"""


def heard(text, start, chance):
    """Words of uneven lengths, with a pause here and there."""
    words = []
    for each in split_words(text):
        end = round(start + chance.uniform(0.1, 0.6), 2)
        words.append(Word(each, start, end, 0.9))
        start = round(end + chance.choice([0, 0, 0, 0, 0.3, 2.5]), 2)
    return words


def corrected(text, chance):
    """`text` with a few passages replaced, cut, added or written in capitals."""
    words = split_words(text)
    for _ in range(chance.randint(1, 3)):
        at, source = chance.randint(0, len(words)), chance.randrange(len(words) or 1)
        end = at + chance.choice([0, 0, 1, 1, 2, 4, 14])
        new = [" lamp", " oil.", " Yes,", " lighthouses", " a", " Good."] * 4
        words[at:end] = chance.choice(
            [
                chance.sample(new, chance.choice([0, 1, 1, 2, 5, 24])),
                words[source : source + 2],
                [word.upper() for word in words[at:end]],
            ]
        )
    return "".join(words).strip()


def block(words, gap=None):
    timed = [{"text": word.word, "start": word.start, "end": word.end} for word in words]
    return {"words": timed, "heard": timed, "gap": gap and {"start": gap.start, "end": gap.end}}


def one_case(text, chance):
    """The arguments for the script, and the words that the whole text's alignment gives."""
    space = "" if text == TEXTS["japanese"] else " "
    before = heard(f" {BEFORE}", 1, chance)
    middle = heard(space + text, before[-1].end + chance.choice([0, 3]), chance)
    gap = Gap(middle[-1].end + 1, middle[-1].end + 9)
    after = heard(AFTER, gap.end + 1, chance)
    gaps = chance.choice([[], [gap]])
    blocks = [block(before), block(middle), *(block([], each) for each in gaps), block(after)]
    at, typed = 1, corrected(text, chance)
    if gaps and chance.random() < 0.2:
        at, typed = 2, "Words from the gap."
    kept = [word.word for word in (before if at == 1 else before + middle)]
    own = split_words(typed if typed[:1] >= "\u2e80" else f" {typed}")
    old, new = separate_words(before + middle + after), kept + own + split_words(AFTER)
    aligned = Alignment(old, new, 0, math.inf, gaps).words()[len(kept) : len(kept) + len(own)]
    return [blocks, at, typed], [each.word for each in aligned]


@pytest.mark.parametrize("language", TEXTS)
def test_the_script_and_the_library_agree(shared_chromium, language):
    chance = random.Random(0)
    cases = [one_case(TEXTS[language], chance) for _ in range(300)]
    script = joined_script("edits.js") + RETIME
    results = shared_chromium.execute_script(script, [arguments for arguments, _ in cases])
    for (arguments, expected), words in zip(cases, results, strict=True):
        assert [text for text, _, _ in words] == [word.word for word in expected]
        times = [time for word in expected for time in (word.start, word.end)]
        # The two languages round an exact half of a hundredth differently.
        close = pytest.approx(times, abs=0.0101)
        assert [time for word in words for time in word[1:]] == close, arguments[2]
